//! Reductions and running totals.

use tensmith_ir::{Builder, DType, Reduction, Result, Value};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, cast_to, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("All", |b, n| reduce(b, n, ReduceKind::All)),
    row("Any", |b, n| reduce(b, n, ReduceKind::Any)),
    row("EuclideanNorm", |b, n| reduce(b, n, ReduceKind::L2)),
    row("Max", |b, n| reduce(b, n, ReduceKind::Max)),
    row("Mean", |b, n| reduce(b, n, ReduceKind::Mean)),
    row("Min", |b, n| reduce(b, n, ReduceKind::Min)),
    row("Prod", |b, n| reduce(b, n, ReduceKind::Product)),
    row("Sum", |b, n| reduce(b, n, ReduceKind::Sum)),
    row("ArgMax", |b, n| extreme_position(b, n, true)),
    row("ArgMin", |b, n| extreme_position(b, n, false)),
    row("Cumprod", |b, n| scan(b, n, Reduction::Product)),
    row("Cumsum", |b, n| scan(b, n, Reduction::Sum)),
];

fn reduce(b: &mut Builder, n: &Node<'_>, kind: ReduceKind) -> Result<Value> {
    let axes = n.ints(b, 1)?;
    ops::reduce(b, kind, n.input(0)?, &axes, n.flag("keep_dims")?)
}

/// TensorFlow starts from the opposite finite extreme, and so passes over NaN.
fn extreme_position(b: &mut Builder, n: &Node<'_>, largest: bool) -> Result<Value> {
    let mut x = n.input(0)?;
    if b.dtype(x)?.is_float() {
        let end = ops::largest_finite(b.dtype(x)?);
        x = ops::map(b, &[x], |_, v| match largest {
            true => v[0].gt(-end).select(v[0], -end),
            false => v[0].lt(end).select(v[0], end),
        })?;
    }
    let (axis, keep_dims, last) = (n.axis(b, 1, x)?, false, false);
    let position = match largest {
        true => b.op(ops::ArgMax { axis, keep_dims, last }, &[x])?,
        false => b.op(ops::ArgMin { axis, keep_dims, last }, &[x])?,
    };
    cast_to(b, n, position, "output_type", DType::I64)
}

fn scan(b: &mut Builder, n: &Node<'_>, kind: Reduction) -> Result<Value> {
    let x = n.input(0)?;
    let (exclusive, reverse) = (n.flag("exclusive")?, n.flag("reverse")?);
    b.op(ops::Scan { kind, axis: n.axis(b, 1, x)?, exclusive, reverse }, &[x])
}
