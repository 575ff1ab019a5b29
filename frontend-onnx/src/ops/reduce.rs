//! Operators that combine the elements along some axes.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, axis_of, distinct_axes, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("ArgMax", 1, |b, n| {
        let (axis, keep_dims, last) = extreme(b, n)?;
        plain(b, n, ops::ArgMax { axis, keep_dims, last })
    }),
    row("ArgMin", 1, |b, n| {
        let (axis, keep_dims, last) = extreme(b, n)?;
        plain(b, n, ops::ArgMin { axis, keep_dims, last })
    }),
    row("ReduceL1", 1, |b, n| reduce(b, n, ReduceKind::L1)),
    row("ReduceL2", 1, |b, n| reduce(b, n, ReduceKind::L2)),
    row("ReduceLogSum", 1, |b, n| reduce(b, n, ReduceKind::LogSum)),
    row("ReduceLogSumExp", 1, |b, n| reduce(b, n, ReduceKind::LogSumExp)),
    row("ReduceMax", 1, |b, n| reduce(b, n, ReduceKind::Max)),
    row("ReduceMean", 1, |b, n| reduce(b, n, ReduceKind::Mean)),
    row("ReduceMin", 1, |b, n| reduce(b, n, ReduceKind::Min)),
    row("ReduceProd", 1, |b, n| reduce(b, n, ReduceKind::Product)),
    row("ReduceSum", 1, |b, n| reduce(b, n, ReduceKind::Sum)),
    row("ReduceSumSquare", 1, |b, n| reduce(b, n, ReduceKind::SumSquares)),
];

/// The axis, whether it stays, and whether the last of equal extremes is taken.
fn extreme(b: &Builder, n: &Node<'_>) -> Result<(usize, bool, bool)> {
    let axis = axis_of(b, n, n.input(0)?, 0)?;
    Ok((axis, n.get_or("keepdims", true)?, n.get_or("select_last_index", false)?))
}

fn reduce(b: &mut Builder, n: &Node<'_>, kind: ReduceKind) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let axes_moved = if kind == ReduceKind::Sum { 13 } else { 18 };
    let axes = n.moved_ints(b, "axes", axes_moved, 1)?.unwrap_or_default();
    let mut axes = distinct_axes(axes, b.rank(x)?);
    if !n.get_or("noop_with_empty_axes", false)? && axes.is_empty() {
        axes = (0..b.rank(x)?).map(Expr::from).collect();
    }
    let y = ops::reduce(b, kind, x, &axes, n.get_or("keepdims", true)?)?;
    Ok(vec![if kind == ReduceKind::Mean { zero_if_no_terms(b, y, x, &axes)? } else { y }])
}

/// The standard leaves the mean of nothing open. onnxruntime gives 0, and an exported
/// `EmbeddingBag` counts on that for its empty bags.
fn zero_if_no_terms(b: &mut Builder, mean: Value, x: Value, axes: &[Expr]) -> Result<Value> {
    let dims = b.dims(x)?;
    let reduced = ops::axis_mask(b, axes, dims.len())?;
    let has_terms = Expr::all(dims.iter().zip(reduced).map(|(dim, is)| dim.greater(0).or(!is)));
    if b.holds(has_terms) {
        return Ok(mean);
    }
    ops::map(b, &[mean], |k, mean| k.condition(has_terms).select(mean[0], 0))
}
