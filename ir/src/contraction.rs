//! What the passes record of a contraction, so that no later one has to work it out again.

use tensmith_arith::{Expr, Sym};

use crate::scalar::{BinaryOp, Inst, InstId};
use crate::{Compute, DType, Reduction, symbols};

/// **Unstable.** Marks a computation as a sum of `left * right`, as a matrix product and a
/// convolution are. The two factors are the operands of its body's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The position of the parallel axis along which only the right factor changes.
    pub column: usize,
    /// How the right factor is stored, once a back end has packed it.
    pub packing: Option<Packing>,
}

/// **Unstable.** A right factor that is stored as panels, in the order in which it is read:
/// `[batch.., panel, depth.., column in panel]`, with zeros past the last column. If a lane takes
/// several terms at once, one more dim at the end holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The columns in a panel.
    pub width: i64,
    /// How many consecutive terms of a column lie together, for a dot-product instruction.
    pub terms_per_lane: i64,
    /// Set if it is block weights. Its codes are then bits of `u32` words, which hold a lane's terms.
    pub codes: Option<PackedCodes>,
    /// Whether the factor stays where it lies, and each task packs what it needs for itself. It is then
    /// one load, perhaps converted.
    pub is_in_place: bool,
}

/// **Unstable.** The codes of block weights. A contraction of them has two reduced axes: the blocks,
/// and the codes of one. If its left factor is codes too, its term is linear in their product and
/// need not be a product itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedCodes {
    /// The bits of one.
    pub bits: i64,
    /// Whether they count from -128.
    pub is_signed: bool,
}

impl Compute {
    /// The left and the right factor, if a [`Contraction`] is recorded.
    pub fn factors(&self) -> Option<(InstId, InstId)> {
        match self.body().insts()[self.body().result()].0 {
            Inst::Binary(BinaryOp::Mul, left, right) => self.contraction().map(|_| (left, right)),
            _ => None,
        }
    }

    /// Whether the right factor is one load, perhaps converted, whose indices count the columns.
    pub fn has_plain_right(&self) -> bool {
        let (Some((_, right)), Some(record)) = (self.factors(), self.contraction()) else {
            return false;
        };
        let (body, column) = (self.body(), symbols::axis(record.column));
        let load = body.converted_load(right);
        load.is_some_and(|load| {
            let is_in_indices = |symbol: &Sym| load.indices.iter().any(|index| index.uses(*symbol));
            let mut in_guard =
                load.guard.symbols().iter().filter(|&&s| symbols::is_kernel_local(s));
            is_in_indices(&column) && in_guard.all(is_in_indices)
        })
    }

    /// Whether what is recorded is true of the body. `dims_of` gives an input's dims.
    pub(crate) fn has_true_record(&self, dims_of: &dyn Fn(usize) -> Vec<Expr>) -> bool {
        let Some(Contraction { column, packing }) = self.contraction() else { return true };
        let (body, axis) = (self.body(), symbols::axis(column));
        let has_codes = packing.is_some_and(|packing| packing.codes.is_some());
        let right = match self.factors() {
            _ if has_codes => body.result(),
            Some((left, right)) if !body.symbols_of(left).contains(&axis) => right,
            _ => return false,
        };
        let is_contraction = self.reduction() == Some(Reduction::Sum)
            && column < self.dims().len()
            && matches!(body.dtype(), DType::F32 | DType::F64 | DType::I32)
            && body.symbols_of(right).contains(&axis)
            && !body.has_data_indices()
            && !body.is_fallible();
        let Some(packing) = packing.filter(|_| is_contraction) else { return is_contraction };
        let mut needed = body.needed_by(right).into_iter().map(|id| &body.insts()[id].0);
        column + 1 == self.dims().len()
            && !self.dims()[column].is(1)
            && packing.width.min(packing.terms_per_lane) >= 1
            && (!packing.is_in_place || (packing.terms_per_lane == 1 && self.has_plain_right()))
            && needed.all(|inst| match inst {
                _ if packing.is_in_place => true,
                _ if !inst.exprs().iter().any(|e| e.uses(axis)) => true,
                Inst::Load { input, indices, guard } => {
                    guard.is_true() && packing.describes(axis, indices, &dims_of(*input))
                }
                _ => false,
            })
    }
}

impl Packing {
    /// Whether a load at `indices` reads such panels, whose columns `column` counts.
    fn describes(self, column: Sym, indices: &[Expr], dims: &[Expr]) -> bool {
        let mut innermost = vec![Expr::from(self.width)];
        let has_dim_of_terms = self.terms_per_lane > 1 && self.codes.is_none();
        innermost.extend(has_dim_of_terms.then_some(Expr::from(self.terms_per_lane)));
        let Some(outer) = dims.strip_suffix(&innermost[..]) else { return false };
        let is_panel = |&index: &Expr| !index.uses(column) || index == column / self.width;
        indices[outer.len()] == column % self.width && indices[..outer.len()].iter().all(is_panel)
    }
}
