//! Copies that move elements: flips, rolls, triangles, diagonals, padding and shuffles.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, BlockOrder, PadMode};

use super::{Row, flat, one, replaced, view};
use crate::node::{self, Node};
use crate::number::Number;

pub(super) const PAD_MODES: &[(&str, PadMode)] = &[
    ("constant", PadMode::Constant),
    ("reflect", PadMode::Reflect),
    ("replicate", PadMode::Edge),
    ("circular", PadMode::Wrap),
];

pub(super) const ROWS: &[Row] = &[
    one("flip", |b, n| {
        let (x, rank) = (n.input()?, b.rank(n.input()?)?);
        let axes = ops::normalize_axes(b, &n.get::<Vec<i64>>("dims")?, rank.max(1))?;
        if rank == 0 { Ok(x) } else { ops::flip(b, x, &axes) }
    }),
    one("fliplr", |b, n| ops::flip(b, n.input()?, &[1])),
    one("flipud", |b, n| ops::flip(b, n.input()?, &[0])),
    one("rot90", |b, n| {
        let (x, turns) = (n.input()?, n.get::<i64>("k")?.rem_euclid(4) as usize);
        let axes = ops::normalize_axes(b, &n.list("dims", 2)?, b.rank(x)?)?;
        let flipped = ops::flip(b, x, [&[], &axes[1..], &axes, &axes[..1]][turns])?;
        if turns % 2 == 1 { ops::swap_axes(b, flipped, axes[0], axes[1]) } else { Ok(flipped) }
    }),
    one("roll", |b, n| {
        let (x, shifts) = (n.input()?, n.get::<Vec<Expr>>("shifts")?);
        let axes = ops::normalize_axes(b, &n.get::<Vec<i64>>("dims")?, b.rank(x)?)?;
        if !axes.is_empty() {
            return roll(b, x, &axes, &shifts);
        }
        let vector = flat(b, x)?;
        roll(b, vector, &[0], &shifts).and_then(|rolled| b.reshape(rolled, &b.dims(x)?))
    }),
    one("fft_fftshift fft_ifftshift", |b, n| {
        let dims = b.dims(n.input()?)?;
        let axes = n.get_or("dim", (0..dims.len() as i64).collect::<Vec<_>>())?;
        let axes = ops::normalize_axes(b, &axes, dims.len())?;
        let sign = if n.name == "fft_fftshift" { 1 } else { -1 };
        roll(
            b,
            n.input()?,
            &axes,
            &axes.iter().map(|&axis| dims[axis] / 2 * sign).collect::<Vec<_>>(),
        )
    }),
    one("tril triu", |b, n| {
        b.op(ops::Trilu { upper: n.name == "triu", diagonal: n.get("diagonal")? }, &[n.input()?])
    }),
    one("diag_embed", |b, n| {
        let (x, rank) = (n.input()?, b.rank(n.input()?)? + 1);
        let axes = [node::axis(b, n.get("dim1")?, rank)?, node::axis(b, n.get("dim2")?, rank)?];
        embed_diagonal(b, x, n.get("offset")?, axes)
    }),
    one("diagflat", |b, n| {
        flat(b, n.input()?).and_then(|x| embed_diagonal(b, x, n.at(1)?, [0, 1]))
    }),
    one("diag", |b, n| match (n.input()?, n.get("diagonal")?) {
        (x, offset) if b.rank(x)? == 1 => embed_diagonal(b, x, offset, [0, 1]),
        (x, offset) => view::diagonal(b, x, offset, [0, 1])?.read(b, x),
    }),
    one("pad", |b, n| pad(b, n, n.choice("mode", PAD_MODES)?)),
    one("constant_pad_nd", |b, n| pad(b, n, PadMode::Constant)),
    one("reflection_pad1d reflection_pad2d reflection_pad3d", |b, n| pad(b, n, PadMode::Reflect)),
    one("replication_pad1d replication_pad2d replication_pad3d", |b, n| pad(b, n, PadMode::Edge)),
    one("pixel_shuffle pixel_unshuffle", shuffle_pixels),
    one("channel_shuffle native_channel_shuffle", |b, n| {
        let (dims, groups) = (dims_of_ranks(b, n.input()?, 2..)?, n.get::<Expr>("groups")?);
        let grouped = [&[dims[0], groups, dims[1] / groups], &dims[2..]].concat();
        let grouped = b.reshape(n.input()?, &grouped)?;
        ops::swap_axes(b, grouped, 1, 2).and_then(|shuffled| b.reshape(shuffled, &dims))
    }),
];

fn roll(b: &mut Builder, x: Value, axes: &[usize], shifts: &[Expr]) -> Result<Value> {
    if axes.len() != shifts.len() {
        return Err(Error::invalid("it needs one shift for each axis"));
    }
    axes.iter().zip(shifts).try_fold(x, |x, (&axis, &shift)| {
        let dims = b.dims(x)?;
        b.compute_unchecked(&dims, |k, i| {
            k.load(x, &replaced(i, axis, (i[axis] - shift) % dims[axis]))
        })
    })
}

/// Matrices over `axes` that hold the last axis of `x` on a diagonal, and zeros elsewhere.
fn embed_diagonal(b: &mut Builder, x: Value, offset: Expr, axes: [usize; 2]) -> Result<Value> {
    let mut dims = dims_of_ranks(b, x, 1..)?;
    let side = dims[dims.len() - 1] + offset.abs();
    dims.pop();
    if axes[0] == axes[1] {
        return Err(Error::invalid("a diagonal needs two different axes"));
    }
    dims.insert(axes[0].min(axes[1]), side);
    dims.insert(axes[0].max(axes[1]), side);
    b.compute_unchecked(&dims, |k, i| {
        let (row, column) = (i[axes[0]], i[axes[1]]);
        let others = (0..i.len()).filter(|axis| !axes.contains(axis)).map(|axis| i[axis]);
        let at: Vec<Expr> = others.chain([row - (-offset).maximum(0)]).collect();
        k.load_if(x, &at, (column - row).equals(offset).and(k.in_bounds(x, &at)))
    })
}

/// The amounts come in pairs, from the last axis backwards.
fn pad(b: &mut Builder, n: &Node<'_, '_>, mode: PadMode) -> Result<Value> {
    let (x, amounts) = (n.input()?, n.at::<Vec<Expr>>(1)?);
    let dims = dims_of_ranks(b, x, amounts.len() / 2..)?;
    let side = |first: usize| -> Vec<Expr> {
        (0..dims.len())
            .rev()
            .map(|n| amounts.get(2 * n + first).copied().unwrap_or(0.into()))
            .collect()
    };
    let (before, after) = (side(0), side(1));
    let value = n.get::<Option<Number>>("value")?.filter(|_| mode == PadMode::Constant);
    let value = value.map(|value| value.tensor(b, b.dtype(x)?)).transpose()?;
    let crops = amounts.iter().any(|amount| !b.holds(amount.greater_eq(0)));
    if !crops || matches!(mode, PadMode::Constant | PadMode::Wrap) {
        return b.op(
            ops::Pad { mode, before, after },
            &[x].into_iter().chain(value).collect::<Vec<_>>(),
        );
    }
    // PyTorch mirrors or repeats the whole axis, and only then cuts the other end.
    let bounded = |bound: fn(Expr, i64) -> Expr| {
        let [before, after] =
            [&before, &after].map(|side| side.iter().map(|&n| bound(n, 0)).collect());
        ops::Pad { mode, before, after }
    };
    let grown = b.op(bounded(Expr::maximum), &[x])?;
    b.op(ops::Pad { mode: PadMode::Constant, ..bounded(Expr::minimum) }, &[grown])
}

fn shuffle_pixels(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (x, block, order) = (n.input()?, n.at(1)?, BlockOrder::ChannelFirst);
    let dims = dims_of_ranks(b, x, 3..)?;
    let batch = &dims[..dims.len() - 3];
    let images = ops::flatten(b, x, 0..batch.len())?;
    let shuffled = match n.name {
        "pixel_shuffle" => b.op(ops::DepthToSpace { block, order }, &[images])?,
        _ => b.op(ops::SpaceToDepth { block, order }, &[images])?,
    };
    b.reshape(shuffled, &[batch, &b.dims(shuffled)?[1..]].concat())
}
