//! Reading shapes, and changing them without slicing.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops::{self as ops, PadMode};

use super::{Row, pairs, replaced, require_dims, row, several};
use crate::item::Item;
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Shape", |b, n| shape(b, n, n.item(0)?)),
    row("VariableShape", |b, n| shape(b, n, n.item(0)?)),
    several("ShapeN", |b, n| n.items.iter().map(|item| shape(b, n, item)).collect()),
    row("Size", |b, n| {
        let size = item_dims(b, n.item(0)?)?.iter().product();
        b.ints(n.get_or("out_type", DType::I32)?, &[], &[size])
    }),
    row("Rank", |b, n| b.ints(DType::I32, &[], &[item_dims(b, n.item(0)?)?.len().into()])),
    row("Reshape", reshape),
    row("Squeeze", |b, n| match n.get_or::<&[i64]>("squeeze_dims", &[])? {
        [] => ops::squeeze_all(b, n.input(0)?),
        axes => ops::squeeze(b, n.input(0)?, axes),
    }),
    row("ExpandDims", |b, n| {
        let axis = n.int(b, 1)?;
        ops::unsqueeze(b, n.input(0)?, &[axis])
    }),
    row("Transpose", |b, n| {
        let x = n.input(0)?;
        ops::transpose(b, x, &ops::normalize_axes(b, &n.constants(b, 1)?, b.rank(x)?)?)
    }),
    row("Concat", |b, n| concat(b, n, 0)),
    row("ConcatV2", |b, n| concat(b, n, n.items.len().saturating_sub(1))),
    row("Pack", |b, n| {
        let axis = ops::normalize_axis(b, n.get_or("axis", 0)?, b.rank(n.input(0)?)? + 1)?;
        ops::stack(b, &n.all_inputs()?, axis)
    }),
    row("Tile", |b, n| {
        let repeats = n.ints(b, 1)?;
        b.op(ops::Tile { repeats }, &[n.input(0)?])
    }),
    row("BroadcastTo", |b, n| {
        let dims = n.ints(b, 1)?;
        ops::expand(b, n.input(0)?, &dims)
    }),
    row("BroadcastArgs", |b, n| {
        let (first, second) = (n.ints(b, 0)?, n.ints(b, 1)?);
        let dims = ops::broadcast_dims(b, &first, &second)?;
        b.ints(b.dtype(n.input(0)?)?, &[dims.len()], &dims)
    }),
    row("Pad", |b, n| pad(b, n, PadMode::Constant)),
    row("PadV2", |b, n| pad(b, n, PadMode::Constant)),
    row("MirrorPad", |b, n| {
        pad(
            b,
            n,
            n.choice("mode", &[("REFLECT", PadMode::Reflect), ("SYMMETRIC", PadMode::Symmetric)])?,
        )
    }),
    row("ReverseV2", |b, n| {
        let x = n.input(0)?;
        ops::flip(b, x, &ops::normalize_axes(b, &n.constants(b, 1)?, b.rank(x)?)?)
    }),
    row("ReverseSequence", reverse_sequence),
    row("Roll", roll),
];

fn item_dims(b: &Builder, item: &Item) -> Result<Vec<Expr>> {
    match item.read() {
        Item::Complex(parts) => Ok(b.dims(parts)?[..b.rank(parts)? - 1].to_vec()),
        _ => b.dims(item.tensor()?),
    }
}

fn shape(b: &mut Builder, n: &Node<'_>, item: &Item) -> Result<Value> {
    let dims = item_dims(b, item)?;
    b.ints(n.get_or("out_type", DType::I32)?, &[dims.len()], &dims)
}

/// Beside a dim of 0, a -1 takes what is left when the dims of 0 are struck from both shapes.
fn reshape(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, mut dims) = (n.input(0)?, n.ints(b, 1)?);
    let own = b.dims(x)?;
    let given: Expr = dims.iter().map(|dim| b.simplify(dim.less(0)).select(1, dim)).product();
    let total: Expr = own.iter().product();
    let open: Expr = dims.iter().map(|dim| dim.equals(-1)).sum();
    if let Some(rest) = total.exact_div(given) {
        // An exact quotient keeps the dim simple, and is TensorFlow's unless it is 0 as well.
        let is_plain = Expr::any([open.equals(0), given.differs(0), rest.differs(0)]);
        b.require(is_plain, "a dim of -1 beside several dims of 0 is not supported", &[])?;
    } else if !b.holds(given.differs(0)) {
        let without_zeros = |dims: &[Expr]| dims.iter().map(|dim| dim.maximum(1)).product::<Expr>();
        let rest = given.equals(0).select(without_zeros(&own), total) / without_zeros(&dims);
        b.require(open.less_eq(1), "more than one dim is -1", &[])?;
        for dim in &mut dims {
            *dim = b.simplify(dim.equals(-1).select(rest, *dim));
        }
    }
    ops::reshape(b, x, &dims)
}

fn concat(b: &mut Builder, n: &Node<'_>, axis_input: usize) -> Result<Value> {
    let axis = n.constant(b, axis_input)?;
    let mut pieces = n.all_inputs()?;
    pieces.remove(axis_input);
    let first = *pieces.first().ok_or_else(|| Error::invalid("there is nothing to join"))?;
    ops::concat(b, &pieces, ops::normalize_axis(b, axis, b.rank(first)?)?)
}

fn pad(b: &mut Builder, n: &Node<'_>, mode: PadMode) -> Result<Value> {
    let [before, after] = pairs(b, n, 1, b.rank(n.input(0)?)?)?;
    let mut inputs = n.all_inputs()?;
    inputs.remove(1);
    b.op(ops::Pad { mode, before, after }, &inputs)
}

fn reverse_sequence(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, lengths] = n.inputs()?;
    let dims = b.dims(x)?;
    let time = ops::normalize_axis(b, n.required("seq_dim")?, dims.len())?;
    let batch = ops::normalize_axis(b, n.get_or("batch_dim", 0)?, dims.len())?;
    require_dims(b, lengths, &[dims[batch]])?;
    b.compute_unchecked(&dims, |k, i| {
        let length = k.checked_index(k.load(lengths, &[i[batch]]), dims[time] + 1);
        k.load(x, &replaced(i, time, i[time].less(length).select(length - 1 - i[time], i[time])))
    })
}

fn roll(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, amounts, axes] = n.inputs()?;
    let (dims, count) = (b.dims(x)?, b.tensor(axes)?.elements());
    let amounts = b.reshape(amounts, &[count])?;
    let mut shifts = vec![Expr::from(0); dims.len()];
    for (axis, amount) in n.constants(b, 2)?.into_iter().zip(b.read_ints(amounts)?) {
        let axis = ops::normalize_axis(b, axis, dims.len())?;
        shifts[axis] = (shifts[axis] + amount) % dims[axis];
    }
    b.compute_unchecked(&dims, |k, i| {
        let source = |n: usize| if shifts[n].is(0) { i[n] } else { (i[n] - shifts[n]) % dims[n] };
        k.load(x, &(0..dims.len()).map(source).collect::<Vec<_>>())
    })
}
