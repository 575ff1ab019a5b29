//! Recognises contractions by their structure.

use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::{Compute, DType, Expr, Reduction, Sym};

/// Fewer columns than this leave most of a vector idle.
const MIN_COLUMNS: i64 = 4;

/// A sum of products in which the left factor is the same for every column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contraction {
    pub left: InstId,
    pub right: InstId,
    /// The position of the axis along which only the right factor changes.
    pub column: usize,
}

impl Contraction {
    /// `compute` as a contraction, if it is one and the right factor is worth packing: several
    /// rows share it, or `is_constant` holds for each of its inputs.
    pub fn recognize(compute: &Compute, is_constant: &dyn Fn(usize) -> bool) -> Option<Self> {
        let body = compute.body();
        let (Inst::Binary(BinaryOp::Mul, left, right), dtype) = body.insts()[body.result()] else {
            return None;
        };
        let has_data_index = body.bound_symbols().next().is_some();
        if compute.reduction() != Some(Reduction::Sum)
            || !matches!(dtype, DType::F32 | DType::F64 | DType::I32)
            || has_data_index
            || body.is_fallible()
        {
            return None;
        }
        let axes = compute.axes();
        let parallel = &axes[..compute.dims().len()];
        let (of_left, of_right) = (symbols_of(body, left), symbols_of(body, right));
        let only = |n: usize, one: &[Sym], other: &[Sym], least: i64| {
            let (axis, extent) = parallel[n];
            one.contains(&axis)
                && !other.contains(&axis)
                && extent.as_const().is_none_or(|n| n >= least)
        };
        let column =
            (0..parallel.len()).rev().find(|&n| only(n, &of_right, &of_left, MIN_COLUMNS))?;
        let has_rows = (0..parallel.len()).any(|n| only(n, &of_left, &of_right, 2));
        let is_weight = cone(body, right).into_iter().all(|id| match body.insts()[id].0 {
            Inst::Load { input, .. } => is_constant(input),
            _ => true,
        });
        (has_rows || is_weight).then_some(Self { left, right, column })
    }
}

/// The instructions that `root` needs, itself included, in order.
pub(crate) fn cone(body: &Body, root: InstId) -> Vec<InstId> {
    let mut needed = vec![false; root + 1];
    needed[root] = true;
    for id in (0..=root).rev() {
        if needed[id] {
            body.insts()[id].0.operands().into_iter().for_each(|operand| needed[operand] = true);
        }
    }
    (0..=root).filter(|&id| needed[id]).collect()
}

/// The integer expressions that `root` needs.
pub(crate) fn exprs_of(body: &Body, root: InstId) -> Vec<Expr> {
    cone(body, root).into_iter().flat_map(|id| body.insts()[id].0.exprs()).collect()
}

/// The symbols on which `root` depends.
pub(crate) fn symbols_of(body: &Body, root: InstId) -> Vec<Sym> {
    exprs_of(body, root).iter().flat_map(|expr| expr.symbols()).copied().collect()
}
