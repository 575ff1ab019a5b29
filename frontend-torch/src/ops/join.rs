//! Joining and repeating tensors.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, Pad, PadMode};

use super::view::at_least;
use super::{Output, Row, flat, one, reduce, replaced, views, with_rank};
use crate::node::{self, Node};
use crate::promote::promoted;

pub(super) const ROWS: &[Row] = &[
    one("cat concat concatenate", |b, n| cat(b, &n.at::<Vec<_>>(0)?, n.get("dim")?)),
    one("stack", |b, n| {
        let pieces = promoted(b, &n.at::<Vec<_>>(0)?)?;
        let rank = pieces.first().map_or(Ok(0), |&piece| b.rank(piece))?;
        ops::stack(b, &pieces, node::axis(b, n.get("dim")?, rank + 1)?)
    }),
    one("hstack", |b, n| {
        let pieces = reshaped(b, n, |b, x| at_least(b, x, 1))?;
        let has_rows = pieces.first().is_some_and(|&piece| b.rank(piece) != Ok(1));
        cat(b, &pieces, has_rows.into())
    }),
    one("vstack row_stack", |b, n| {
        reshaped(b, n, |b, x| at_least(b, x, 2)).and_then(|p| cat(b, &p, 0))
    }),
    one("dstack", |b, n| reshaped(b, n, |b, x| at_least(b, x, 3)).and_then(|p| cat(b, &p, 2))),
    one("column_stack", |b, n| {
        let columns = reshaped(b, n, |b, x| match b.rank(x)? {
            0 | 1 => Ok(vec![b.tensor(x)?.elements(), 1.into()]),
            _ => b.dims(x),
        })?;
        cat(b, &columns, 1)
    }),
    one("block_diag", block_diag),
    views("cartesian_prod", |b, n| {
        if let [only] = n.at::<Vec<_>>(0)?[..] {
            return Ok(vec![Output::View(only, Vec::new())]);
        }
        let vectors: Vec<Value> = n.at(0)?;
        let lengths = vectors.iter().map(|&x| Ok(dims_of_ranks(b, x, 1..=1)?[0]));
        let dims = lengths.collect::<Result<Vec<Expr>>>()?;
        let mut columns = Vec::new();
        for (axis, &x) in vectors.iter().enumerate() {
            let grid = b.compute_unchecked(&dims, |k, i| k.load(x, &[i[axis]]))?;
            columns.push(flat(b, grid)?);
        }
        Ok(vec![Output::Fresh(ops::stack(b, &columns, 1)?)])
    }),
    one("repeat tile", |b, n| {
        let mut repeats: Vec<Expr> = n.at(1)?;
        let x = with_rank(b, n.input()?, repeats.len())?;
        repeats.splice(..0, vec![1.into(); b.rank(x)? - repeats.len()]);
        b.op(ops::Tile { repeats }, &[x])
    }),
    one("repeat_interleave", repeat_interleave),
];

/// For old programs' sake, a vector with no elements may be joined with anything.
pub(super) fn cat(b: &mut Builder, pieces: &[Value], axis: i64) -> Result<Value> {
    let all = promoted(b, pieces)?;
    let counts = |&piece: &Value| b.dims(piece).is_ok_and(|dims| dims != [0.into()]);
    match all.iter().copied().filter(counts).collect::<Vec<_>>()[..] {
        [] => Ok(all[0]),
        ref pieces => ops::concat(b, pieces, node::axis(b, axis, b.rank(pieces[0])?)?),
    }
}

fn reshaped(
    b: &mut Builder,
    n: &Node<'_, '_>,
    dims: fn(&Builder, Value) -> Result<Vec<Expr>>,
) -> Result<Vec<Value>> {
    n.at::<Vec<Value>>(0)?.into_iter().map(|x| b.reshape(x, &dims(b, x)?)).collect()
}

fn block_diag(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let blocks = reshaped(b, n, |b, x| at_least(b, x, 2))?;
    let widths = blocks.iter().map(|&x| Ok(b.dims(x)?[1])).collect::<Result<Vec<Expr>>>()?;
    let (mut left, mut right) = (Expr::from(0), widths.iter().sum::<Expr>());
    let mut bands = Vec::new();
    for (block, width) in blocks.into_iter().zip(widths) {
        right -= width;
        let (before, after) = (vec![0.into(), left], vec![0.into(), right]);
        bands.push(b.op(Pad { mode: PadMode::Constant, before, after }, &[block])?);
        left += width;
    }
    cat(b, &bands, 0)
}

fn repeat_interleave(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let total: Option<Expr> = n.get("output_size")?;
    if !n.has("self") {
        let sources = repeated_positions(b, n.input()?, total)?;
        return ops::cast(b, sources, b.dtype(n.input()?)?);
    }
    let (x, axis) = match n.get::<Option<i64>>("dim")? {
        Some(_) => (with_rank(b, n.input()?, 1)?, n.axis(b, "dim", n.input()?)?),
        None => (flat(b, n.input()?)?, 0),
    };
    let dims = b.dims(x)?;
    if let Ok(count) = n.get::<Expr>("repeats") {
        b.require(count.greater_eq(0), "cannot repeat {} times", &[count])?;
        let result = replaced(&dims, axis, dims[axis] * count);
        return b.compute_unchecked(&result, |k, i| k.load(x, &replaced(i, axis, i[axis] / count)));
    }
    let counts = ops::expand(b, n.get("repeats")?, &dims[axis..=axis])?;
    let sources = repeated_positions(b, counts, total)?;
    ops::gather(b, x, sources, axis)
}

/// Each position of the vector `counts`, as often as it says.
fn repeated_positions(b: &mut Builder, counts: Value, total: Option<Expr>) -> Result<Value> {
    if b.rank(counts)? != 1 {
        return Err(Error::invalid("`repeats` must be a vector"));
    }
    let counts = ops::cast(b, counts, DType::I64)?;
    let counts = ops::non_negative_indices(b, counts)?;
    let sum = reduce::all_axes(b, ops::ReduceKind::Sum, counts)?;
    let sum = b.read_int(sum)?;
    let total = total.unwrap_or(sum);
    b.require(
        total.equals(sum),
        "`output_size` is {}, but the repeats add up to {}",
        &[total, sum],
    )?;
    let running = ops::Scan { kind: Reduction::Sum, axis: 0, exclusive: false, reverse: false };
    let (ends, places) = (b.op(running, &[counts])?, ops::iota(b, total)?);
    b.op(ops::SearchSorted { right: true }, &[ends, places])
}
