//! Recognises the weights of a softmax in a formula, however its steps were divided between nodes.

use tensmith_ir::scalar::{BinaryOp, Inst, InstId, UnaryOp};
use tensmith_ir::{DType, Expr, Reduction, Scope, Value};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::formulas::Formulas;

/// Which rows of weights are zeros where a plain softmax would give NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Zeros {
    Never,
    /// Those whose scores are all minus infinity.
    IfAllHidden,
    Always,
}

/// An element of a reduction's result.
#[derive(Clone, PartialEq)]
pub(super) struct Reduced {
    /// The position of its node.
    pub at: usize,
    pub indices: Vec<Expr>,
    /// The extent of its one reduced axis.
    pub extent: Expr,
}

/// `exp(score - largest) / sum`, where the largest and the sum are over one axis.
pub(super) struct Softmax {
    pub score: InstId,
    /// The maximum, whose term is the score.
    pub largest: Reduced,
    pub zeros: Zeros,
}

/// A scope of formulas, with what its loads stand for.
pub(super) struct Reader<'a, 's> {
    pub flow: &'a Dataflow<'a>,
    /// By [`Value::index`].
    pub values: &'a [Value],
    pub scope: &'s Scope<'s>,
}

impl Reader<'_, '_> {
    pub fn binary(&self, id: InstId, wanted: BinaryOp) -> Option<[InstId; 2]> {
        match self.scope.inst(id).0 {
            Inst::Binary(op, a, b) if op == wanted => Some([a, b]),
            _ => None,
        }
    }

    fn is_number(&self, id: InstId, number: f64) -> bool {
        self.scope.scalar(id).const_bits() == Some(DType::F32.encode(number))
    }

    /// What `id` loads, if that is a reduction of this kind along one axis, in `f32`.
    pub fn reduced(&self, id: InstId, kind: Reduction) -> Option<Reduced> {
        let (Inst::Load { input, indices, guard }, DType::F32) = self.scope.inst(id) else {
            return None;
        };
        let at = self.flow.producer(*self.values.get(input)?).filter(|_| guard.is_true())?;
        Some(Reduced { at, indices, extent: only_reduced_extent(self.flow, at, kind)? })
    }

    /// The softmax whose weight `id` is, along the axis `key` of this extent.
    pub fn softmax(
        &self,
        formulas: &Formulas<'_, '_>,
        id: InstId,
        key: Expr,
        extent: Expr,
    ) -> Option<Softmax> {
        let (weight, test) = self.without_zeroing(id);
        let (exponential, sum) = self.quotient(weight)?;
        let Inst::Unary(UnaryOp::Exp, distance) = self.scope.inst(exponential).0 else {
            return None;
        };
        let [score, largest] = self.binary(distance, BinaryOp::Sub)?;
        let reduction_of = |id: InstId, kind: Reduction, term: InstId| {
            self.reduced(id, kind).filter(|own| {
                own.extent == extent
                    && formulas.term(own.at, &own.indices, key).is_some_and(|own| own.id() == term)
            })
        };
        reduction_of(sum, Reduction::Sum, exponential)?;
        let zeros = match test {
            None => Zeros::Never,
            Some([a, b]) if a == weight && b == weight => Zeros::Always,
            Some([a, b]) if self.is_number(b, f64::NEG_INFINITY) => {
                reduction_of(a, Reduction::Max, score).map(|_| Zeros::IfAllHidden)?
            }
            Some(_) => return None,
        };
        Some(Softmax { score, largest: reduction_of(largest, Reduction::Max, score)?, zeros })
    }

    /// Of `select(x != x, 0, weight)` or `select(a != b, weight, 0)`: the weight, and what is compared.
    fn without_zeroing(&self, id: InstId) -> (InstId, Option<[InstId; 2]>) {
        let Inst::Select(condition, then, otherwise) = self.scope.inst(id).0 else {
            return (id, None);
        };
        let (differs, equals) =
            (self.binary(condition, BinaryOp::Ne), self.binary(condition, BinaryOp::Eq));
        match (differs, equals) {
            (Some([a, b]), _) if a == b && self.is_number(then, 0.0) => (otherwise, differs),
            (Some([a, b]), _) if a != b && self.is_number(otherwise, 0.0) => (then, differs),
            (_, Some([a, b])) if a != b && self.is_number(then, 0.0) => (otherwise, equals),
            _ => (id, None),
        }
    }

    /// Of `x / y` or `x * (1 / y)`: `x` and `y`.
    fn quotient(&self, id: InstId) -> Option<(InstId, InstId)> {
        if let Some([x, y]) = self.binary(id, BinaryOp::Div) {
            return Some((x, y));
        }
        let [x, reciprocal] = self.binary(id, BinaryOp::Mul)?;
        let [one, y] = self.binary(reciprocal, BinaryOp::Div)?;
        self.is_number(one, 1.0).then_some((x, y))
    }
}

/// The extent of the one axis that the node at `at` reduces, if it is such a reduction of `f32`s.
pub(super) fn only_reduced_extent(flow: &Dataflow<'_>, at: usize, kind: Reduction) -> Option<Expr> {
    let compute = flow.compute(at).filter(|compute| compute.reduction() == Some(kind))?;
    let body = compute.body();
    let mut extents = compute.reduced_extents().iter().copied().filter(|extent| !extent.is(1));
    let is_plain = body.dtype() == DType::F32 && !body.is_fallible() && !compute.is_packed();
    extents.next().filter(|_| is_plain && extents.next().is_none())
}
