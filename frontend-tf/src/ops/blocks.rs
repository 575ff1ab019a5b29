//! Moving blocks of an image into its channels or its batch, and back.

use tensmith_ir::{Builder, Error, Expr, Op, Result, Value};
use tensmith_ops::{self as ops, BlockOrder};

use super::window::Layout;
use super::{Row, pairs, row};
use crate::node::Node;

const ORDER: BlockOrder = BlockOrder::ChannelLast;

pub(super) const ROWS: &[Row] = &[
    row("DepthToSpace", |b, n| {
        on_image(b, n, ops::DepthToSpace { block: n.required("block_size")?, order: ORDER })
    }),
    row("SpaceToDepth", |b, n| {
        on_image(b, n, ops::SpaceToDepth { block: n.required("block_size")?, order: ORDER })
    }),
    row("BatchToSpaceND", batch_to_space),
    row("SpaceToBatchND", space_to_batch),
];

fn on_image(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Value> {
    Layout::read(n)?.around(b, n.input(0)?, |b, x| b.op(op, &[x]))
}

/// The sides of a block, which has an axis for each of those after the batch that it covers.
fn block_shape(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Expr>> {
    let block = n.ints(b, 1)?;
    if block.len() >= b.rank(n.input(0)?)? {
        return Err(Error::invalid("the block has more axes than the images"));
    }
    for &side in &block {
        b.require(side.greater(0), "a block cannot have a side of {}", &[side])?;
    }
    Ok(block)
}

fn quotient(b: &mut Builder, total: Expr, parts: Expr) -> Result<Expr> {
    b.require((total % parts).equals(0), "a dim of {} is no multiple of {}", &[total, parts])?;
    Ok(total / parts)
}

/// The new batch runs over the places in a block, and within each over the old batch.
fn space_to_batch(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, block) = (n.input(0)?, block_shape(b, n)?);
    let [before, after] = pairs(b, n, 2, block.len())?;
    let mut dims = b.dims(x)?;
    for (axis, &side) in block.iter().enumerate() {
        dims[axis + 1] = quotient(b, dims[axis + 1] + before[axis] + after[axis], side)?;
    }
    let places = b.compute_unchecked(&[&block[..], &dims].concat(), |k, i| {
        let (place, at) = i.split_at(block.len());
        let mut at = at.to_vec();
        for (axis, &side) in block.iter().enumerate() {
            at[axis + 1] = at[axis + 1] * side + place[axis] - before[axis];
        }
        k.load_or_zero(x, &at)
    })?;
    dims[0] *= block.iter().product::<Expr>();
    b.reshape(places, &dims)
}

fn batch_to_space(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, block) = (n.input(0)?, block_shape(b, n)?);
    let [before, after] = pairs(b, n, 2, block.len())?;
    let mut dims = b.dims(x)?;
    dims[0] = quotient(b, dims[0], block.iter().product())?;
    let places = b.reshape(x, &[&block[..], &dims].concat())?;
    for (axis, &side) in block.iter().enumerate() {
        dims[axis + 1] = dims[axis + 1] * side - before[axis] - after[axis];
    }
    b.compute_unchecked(&dims, |k, i| {
        let (mut place, mut at) = (Vec::new(), i.to_vec());
        for (axis, &side) in block.iter().enumerate() {
            let uncropped = i[axis + 1] + before[axis];
            place.push(uncropped % side);
            at[axis + 1] = uncropped / side;
        }
        k.load(places, &[place, at].concat())
    })
}
