//! The distinct slices of a tensor.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Type, Value};

use crate::check::{call, dims_with_axis};
use crate::{Scan, ScatterElements, gather, iota, map, move_axis, nonzero_offsets, removed, sort};

/// **Unstable.** Which slices [`unique`] merges, and the order in which it lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UniqueOrder {
    /// All equal slices, in lexicographic order.
    Sorted,
    /// All equal slices, in the order in which they first occur.
    FirstSeen,
    /// Only equal neighbours.
    Consecutive,
}

/// **Unstable.** What [`unique`] finds. All but the values are `i64` vectors.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct slices.
    pub values: Value,
    /// Where each first occurs in the input.
    pub first: Value,
    /// For each slice of the input, its position among the distinct ones.
    pub inverse: Value,
    /// How often each occurs.
    pub counts: Value,
}

/// **Unstable.** The distinct slices of `x` along `axis`. A NaN differs from everything.
pub fn unique(b: &mut Builder, x: Value, axis: usize, order: UniqueOrder) -> Result<Unique> {
    let dims = dims_with_axis(b, x, axis)?;
    let (length, width): (Expr, Expr) = (dims[axis], removed(&dims, axis).iter().product());
    let rows = move_axis(b, x, axis, 0)?;
    let rows = b.reshape(rows, &[length, width])?;
    let visit = match order {
        UniqueOrder::Consecutive => iota(b, length)?,
        _ => call(b, "order.rows", &[rows], &[], Type::tensor(DType::I64, [length]))?,
    };
    let rows = gather(b, rows, visit, 0)?;
    let differs = b.reduce_unchecked(Reduction::Max, &[length], &[width], |k, i, r| {
        k.load(rows, &[i[0], r[0]]).ne(k.load_or_zero(rows, &[i[0] - 1, r[0]]))
    })?;
    let opens_run = b.compute_unchecked(&[length], |k, i| {
        (k.load(differs, i) | k.condition(i[0].equals(0))).cast(DType::I64)
    })?;
    let starts = nonzero_offsets(b, opens_run)?;
    let mut counts = b.compute_unchecked(&b.dims(starts)?, |k, i| {
        let next = [i[0] + 1];
        let end = k.condition(k.in_bounds(starts, &next));
        end.select(k.load_or_zero(starts, &next), k.index(length)) - k.load(starts, i)
    })?;
    let mut first = gather(b, visit, starts, 0)?;
    let sum = Scan { kind: Reduction::Sum, axis: 0, exclusive: false, reverse: false };
    let runs_so_far = b.op(sum, &[opens_run])?;
    let run = map(b, &[runs_so_far], |_, v| v[0] - 1)?;
    let mut inverse = permuted(b, run, visit)?;
    if order == UniqueOrder::FirstSeen {
        let seen;
        (first, seen) = sort(b, first, 0, false)?;
        counts = gather(b, counts, seen, 0)?;
        let ranks = iota(b, b.dims(seen)?[0])?;
        let ranks = permuted(b, ranks, seen)?;
        inverse = gather(b, ranks, inverse, 0)?;
    }
    Ok(Unique { values: gather(b, x, first, axis)?, first, inverse, counts })
}

/// The vector that has each of `values` at its entry of the permutation `places`.
fn permuted(b: &mut Builder, values: Value, places: Value) -> Result<Value> {
    b.op(ScatterElements { axis: 0, combine: None }, &[values, places, values])
}
