//! Operators that sort or select, most with a result whose size depends on the data.

use std::sync::Arc;

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::{self as ops, UniqueOrder, strings};

use super::{Row, axis_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Compress", 9, |b, n| {
        let (x, axis) = along_axis_or_flat(b, n)?;
        Ok(vec![ops::compress(b, x, n.input(1)?, axis)?])
    }),
    row("NonZero", 9, |b, n| {
        let points = b.op(ops::NonZero, &[n.input(0)?])?;
        Ok(vec![ops::swap_axes(b, points, 0, 1)?])
    }),
    row("TopK", 1, top_k),
    row("Unique", 11, unique),
];

/// The first input and the node's axis, or without an axis, that input as a vector.
fn along_axis_or_flat(b: &mut Builder, n: &Node<'_>) -> Result<(Value, usize)> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?)?);
    match n.get("axis")? {
        Some(axis) => Ok((x, ops::normalize_axis(b, axis, rank)?)),
        None => Ok((strings::moved(b, [x], |b, [x]| ops::flatten(b, x, 0..rank))?, 0)),
    }
}

fn top_k(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let k = if n.opset < 10 { n.required::<i64>("k")?.into() } else { b.read_int(n.input(1)?)? };
    // Where no order is asked for, any will do.
    n.ignore("sorted");
    let op = ops::TopK { axis: axis_of(b, n, x, -1)?, k, largest: n.get_or("largest", true)? };
    b.apply(Arc::new(op), &[x])
}

fn unique(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axis) = along_axis_or_flat(b, n)?;
    let order =
        if n.get_or("sorted", true)? { UniqueOrder::Sorted } else { UniqueOrder::FirstSeen };
    let found = strings::unique(b, x, axis, order)?;
    Ok(vec![found.values, found.first, found.inverse, found.counts])
}
