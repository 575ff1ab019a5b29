//! Recognises the weights of a softmax in a formula, however its steps were divided between nodes.

use tensmith_ir::scalar::{BinaryOp, Inst, InstId, UnaryOp};
use tensmith_ir::{DType, Expr, Reduction, Scope, Sym, Value};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::formulas::Formulas;

/// Which rows of weights are zeros where a plain softmax would give NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zeros {
    Never,
    /// Those whose scores are all minus infinity.
    IfAllHidden,
    Always,
}

/// An element of a reduction's result.
#[derive(Clone, PartialEq)]
pub(crate) struct Reduced {
    /// The position of its node.
    pub at: usize,
    pub indices: Vec<Expr>,
    /// The extent of its one reduced axis.
    pub extent: Expr,
}

/// `exp(score - largest) / sum`, where the largest and the sum are over one axis.
pub(crate) struct Softmax {
    pub score: InstId,
    /// The maximum, whose term is the score.
    pub largest: Reduced,
    pub zeros: Zeros,
}

/// A condition, and the value that it must have.
type Test = (InstId, bool);

/// A scope of formulas, with what its loads stand for.
pub(crate) struct Reader<'a, 's> {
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

    /// What `id` loads, if that is a reduction of this kind along one axis.
    pub fn reduced(&self, id: InstId, kind: Reduction) -> Option<Reduced> {
        let Inst::Load { input, indices, guard } = self.scope.inst(id).0 else { return None };
        let at = self.flow.producer(*self.values.get(input)?).filter(|_| guard.is_true())?;
        Some(Reduced { at, indices, extent: only_reduced_extent(self.flow, at, kind)? })
    }

    /// The softmax whose weight `id` is, along the axis `key` of this extent.
    pub fn softmax(
        &self,
        formulas: &Formulas<'_, '_>,
        id: InstId,
        key: Sym,
        extent: Expr,
    ) -> Option<Softmax> {
        let (weight, test) = self.without_zeroing(id);
        let (exponential, sum) = self.quotient(weight)?;
        let Inst::Unary(UnaryOp::Exp, distance) = self.scope.inst(exponential).0 else {
            return None;
        };
        let [score, largest] = self.binary(distance, BinaryOp::Sub)?;
        // A reduction over this row's keys, with its term.
        let of_row = |id: InstId, kind: Reduction| {
            let is_own = |own: &Reduced| {
                own.extent == extent && !own.indices.iter().any(|index| index.uses(key))
            };
            let own = self.reduced(id, kind).filter(is_own)?;
            Some((formulas.term(own.at, &own.indices, key.into())?.id(), own))
        };
        of_row(sum, Reduction::Sum).filter(|(term, _)| *term == exponential)?;
        let (_, own_largest) =
            of_row(largest, Reduction::Max).filter(|(term, _)| *term == score)?;

        let is_above_least = |(id, holds): Test, x: InstId| {
            let op = if holds { BinaryOp::Ne } else { BinaryOp::Eq };
            self.binary(id, op).is_some_and(|[a, b]| {
                self.is_number(b, f64::NEG_INFINITY)
                    && (a == x
                        || x == largest
                            && of_row(a, Reduction::Max).is_some_and(|own| own.0 == score))
            })
        };
        let any_is_above_least = |(id, holds): Test| {
            holds
                && of_row(id, Reduction::Max)
                    .is_some_and(|(term, _)| is_above_least(self.unnegated((term, true)), score))
        };
        let zeros = match test {
            None => Zeros::Never,
            Some((id, false)) if self.binary(id, BinaryOp::Ne) == Some([weight; 2]) => {
                Zeros::Always
            }
            Some(test) if is_above_least(test, largest) || any_is_above_least(test) => {
                Zeros::IfAllHidden
            }
            Some(_) => return None,
        };
        Some(Softmax { score, largest: own_largest, zeros })
    }

    /// Of a choice between a weight and zero: the weight, and when it is chosen.
    fn without_zeroing(&self, id: InstId) -> (InstId, Option<Test>) {
        match self.scope.inst(id).0 {
            Inst::Select(test, weight, zero) if self.is_number(zero, 0.0) => {
                (weight, Some(self.unnegated((test, true))))
            }
            Inst::Select(test, zero, weight) if self.is_number(zero, 0.0) => {
                (weight, Some(self.unnegated((test, false))))
            }
            _ => (id, None),
        }
    }

    fn unnegated(&self, (id, holds): Test) -> Test {
        match self.scope.inst(id).0 {
            Inst::Unary(UnaryOp::Not, inner) => self.unnegated((inner, !holds)),
            _ => (id, holds),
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

/// The extent of the one axis that the node at `at` reduces, if it is such a reduction of `f32`s or
/// booleans.
pub(crate) fn only_reduced_extent(flow: &Dataflow<'_>, at: usize, kind: Reduction) -> Option<Expr> {
    let compute = flow.compute(at).filter(|compute| compute.reduction() == Some(kind))?;
    let body = compute.body();
    let mut extents = compute.reduced_extents().iter().copied().filter(|extent| !extent.is(1));
    let is_plain = matches!(body.dtype(), DType::F32 | DType::Bool)
        && !body.is_fallible()
        && !compute.is_packed();
    extents.next().filter(|_| is_plain && extents.next().is_none())
}
