//! Joining a sequence into one tensor, and splitting one into a sequence.

use super::args::{index, integers, size};
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::{claim, vector_for};
use crate::tensor::Shape;
use crate::{Result, Tensor, Value};

/// Axes count from the end if negative. `dtype` (a [`super::dtype_code`]) and `dims` describe the
/// whole result for an empty sequence; without them an empty sequence is an error.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `sequence.concat` | sequence | axis, [dtype, dims...] | the tensors joined along an axis |
/// | `sequence.stack` | sequence | axis, [dtype, dims...] | the tensors joined along a new axis |
/// | `sequence.split` | tensor, sizes | axis | pieces of the given sizes; a scalar is the size of each, and the last may be smaller |
/// | `sequence.unstack` | tensor | axis | the slices along the axis, which they lack |
pub(super) const TABLE: Table = &[
    ("sequence.concat", |args| join(args, false)),
    ("sequence.stack", |args| join(args, true)),
    ("sequence.split", split),
    ("sequence.unstack", unstack),
];

const MAX_SHOWN_SIZES: usize = 32;

fn join(args: &mut Args<'_>, new_axis: bool) -> Result<Vec<Value>> {
    let (pieces, axis) = (args.sequence()?, args.int()?);
    let Some(first) = pieces.first() else {
        if !args.has_int() {
            return Err(invalid!("cannot join an empty sequence: its shape is unknown"));
        }
        return Ok(vec![Tensor::zeros(args.dtype()?, &args.shape()?)?.into()]);
    };
    let rank = first.shape().len();
    let axis = index("axis", axis, rank + usize::from(new_axis))?;
    let mut extent = 0usize;
    for piece in pieces.iter() {
        let agree = |at| piece.shape()[at] == first.shape()[at] || (at == axis && !new_axis);
        if piece.dtype() != first.dtype() || piece.shape().len() != rank || !(0..rank).all(agree) {
            let [first, piece] =
                [first, piece].map(|tensor| Value::from(tensor.clone()).describe());
            return Err(invalid!("cannot join {first} and {piece} along axis {axis}"));
        }
        extent = extent.saturating_add(if new_axis { 1 } else { piece.shape()[axis] });
    }
    let mut shape = Shape::from_slice(first.shape());
    if new_axis {
        shape.insert(axis, 0);
    }
    shape[axis] = extent;

    let mut joined = args.fresh(first.dtype(), &shape)?;
    let rows: usize = shape[..axis].iter().product();
    let target = joined.bytes_mut()?;
    let mut column = 0;
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        let (width, stride) = (piece.bytes().len() / rows, target.len() / rows);
        for (row, source) in target.chunks_exact_mut(stride).zip(piece.bytes().chunks_exact(width))
        {
            args.pace.update(&mut row[column..column + width], source, <[u8]>::copy_from_slice)?;
        }
        column += width;
    }
    Ok(vec![joined.into()])
}

fn split(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (tensor, sizes) = (args.tensor()?, args.tensor()?);
    let axis = index("axis", args.int()?, tensor.shape().len())?;
    let extent = tensor.shape()[axis];
    let mut listed = vector_for(sizes.len())?;
    for int in integers(&sizes)? {
        listed.push(size(int)?);
    }
    if sizes.shape().is_empty() {
        let step = listed[0];
        if step == 0 {
            return Err(invalid!("cannot split into pieces of size 0"));
        }
        return cut(
            args,
            &tensor,
            axis,
            (0..extent).step_by(step).map(|at| step.min(extent - at)),
            true,
        );
    }
    if listed.iter().try_fold(0usize, |sum, &size| sum.checked_add(size)) != Some(extent) {
        let more = if listed.len() > MAX_SHOWN_SIZES { " and more" } else { "" };
        listed.truncate(MAX_SHOWN_SIZES);
        return Err(invalid!(
            "split sizes {listed:?}{more} do not add up to the axis's size, {extent}"
        ));
    }
    cut(args, &tensor, axis, listed.into_iter(), true)
}

fn unstack(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let tensor = args.tensor()?;
    let axis = index("axis", args.int()?, tensor.shape().len())?;
    cut(args, &tensor, axis, std::iter::repeat_n(1, tensor.shape()[axis]), false)
}

/// Copies out consecutive pieces whose `sizes` add up to the extent of `axis`.
fn cut(
    args: &mut Args<'_>,
    tensor: &Tensor,
    axis: usize,
    sizes: impl ExactSizeIterator<Item = usize>,
    keep_axis: bool,
) -> Result<Vec<Value>> {
    // An empty tensor can have an enormous axis, and even an empty piece costs this much.
    const PIECE_OVERHEAD: usize = 256;
    let _claim = claim(sizes.len().saturating_mul(PIECE_OVERHEAD))?;
    let rows: usize = tensor.shape()[..axis].iter().product();
    let mut column = 0;
    let mut pieces = vector_for(sizes.len())?;
    for size in sizes {
        args.pace.advance(PIECE_OVERHEAD)?;
        let mut shape = Shape::from_slice(tensor.shape());
        shape[axis] = size;
        if !keep_axis {
            shape.remove(axis);
        }
        let mut piece = args.fresh(tensor.dtype(), &shape)?;
        if !piece.is_empty() {
            let (width, stride) = (piece.bytes().len() / rows, tensor.bytes().len() / rows);
            let source = tensor.bytes().chunks_exact(stride);
            for (target, row) in piece.bytes_mut()?.chunks_exact_mut(width).zip(source) {
                args.pace.update(target, &row[column..column + width], <[u8]>::copy_from_slice)?;
            }
            column += width;
        }
        pieces.push(piece);
    }
    Ok(vec![pieces.into()])
}
