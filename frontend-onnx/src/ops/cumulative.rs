//! Running sums and products.

use tensmith_ir::{Builder, Expr, LoopStep, Reduction, Result, Type, Value};
use tensmith_ops as ops;

use super::{Row, axis_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("CumProd", 26, |b, n| running(b, n, Reduction::Product)),
    row("CumSum", 11, |b, n| running(b, n, Reduction::Sum)),
    row("LogCumSumExp", 29, log_cum_sum_exp),
];

fn running(b: &mut Builder, n: &Node<'_>, kind: Reduction) -> Result<Vec<Value>> {
    let (x, axis) = (n.input(0)?, b.read_int(n.input(1)?)?);
    let (exclusive, reverse) = (n.get_or("exclusive", false)?, n.get_or("reverse", false)?);
    let dims = b.dims(x)?;
    let is_axis = ops::axis_mask(b, &[axis], dims.len())?;
    if let Some(axis) = is_axis.iter().position(|condition| condition.is_true()) {
        return Ok(vec![b.op(ops::Scan { kind, axis, exclusive, reverse }, &[x])?]);
    }
    // Wherever an axis from data lies, it is the middle one of three.
    let size = |part: fn(&[Expr], usize) -> &[Expr]| {
        let choose = |other: Expr, axis: usize| {
            is_axis[axis].select(part(&dims, axis).iter().product::<Expr>(), other)
        };
        (0..dims.len()).fold(0.into(), choose)
    };
    let parts = [size(|d, n| &d[..n]), size(|d, n| &d[n..=n]), size(|d, n| &d[n + 1..])];
    let x = b.reinterpret(x, &parts)?;
    let totals = b.op(ops::Scan { kind, axis: 1, exclusive, reverse }, &[x])?;
    Ok(vec![b.reinterpret(totals, &dims)?])
}

/// Each trip doubles the span that every element sums. No one shift suits all of a row's prefixes.
fn log_cum_sum_exp(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, dims) = (axis_of(b, n, x, 0)?, b.dims(x)?);
    let initial = [ops::widen(b, x)?, b.sizes(Type::Scalar(1.into()))?];
    let results = b.repeat(dims[axis], &initial, &mut |b, _, carried| {
        let (totals, span) = (carried[0], b.read_int(carried[1])?.clamped(0, dims[axis]));
        let totals = b.compute_unchecked(&dims, |k, i| {
            let earlier = [&i[..axis], &[i[axis] - span], &i[axis + 1..]].concat();
            let (own, other) = (k.load(totals, i), k.load_or_zero(totals, &earlier));
            // Equal infinities have no difference.
            let gap = own.eq(other).select(own.like(0), (own - other).abs());
            let sum = own.max(other) + (-gap).exp().log1p();
            k.condition(i[axis].greater_eq(span)).select(sum, own)
        })?;
        let carried = vec![totals, b.sizes(Type::Scalar(span * 2))?];
        Ok(LoopStep { again: (span * 2).less(dims[axis]), carried })
    })?;
    Ok(vec![ops::cast(b, results[0], b.dtype(x)?)?])
}
