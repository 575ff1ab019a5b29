//! Finding and ordering elements. The results are `i64` positions, for a gather to use.

use super::args::size;
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::claim;
use crate::{DType, Result, Tensor, Value};

/// Sorts are stable. NaN is larger than any number, and the two zeros are equal.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `order.last_axis` | tensor | count, whether descending | the first `count` positions in the order of each row |
/// | `order.rows` | matrix | | the rows' positions in lexicographic order |
/// | `order.true` | `bool` tensor | | the row-major offsets of the true elements |
pub(super) const TABLE: Table =
    &[("order.last_axis", last_axis), ("order.rows", rows), ("order.true", true_offsets)];

/// An integer that sorts as the element at `offset` does.
fn key(tensor: &Tensor, offset: usize) -> u64 {
    const SIGN: u64 = 1 << 63;
    let (dtype, bits) = (tensor.dtype(), tensor.bits(offset));
    if !dtype.is_float() {
        return dtype.decode_int(bits) as u64 ^ if dtype.is_signed() { SIGN } else { 0 };
    }
    match dtype.decode(bits) {
        value if value.is_nan() => u64::MAX,
        value if value < 0.0 => !value.to_bits(),
        value => value.to_bits() | SIGN,
    }
}

/// A tensor of `shape` that `fill` writes.
fn positions(shape: &[usize], fill: impl FnOnce(&mut [i64]) -> Result<()>) -> Result<Vec<Value>> {
    let mut tensor = Tensor::pooled(DType::I64, shape, false)?;
    if !tensor.is_empty() {
        fill(bytemuck::cast_slice_mut(tensor.bytes_mut()?))?;
    }
    Ok(vec![tensor.into()])
}

fn last_axis(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (tensor, count, descending) = (args.tensor()?, size(args.int()?)?, args.int()? != 0);
    let Some((&length, outer)) =
        tensor.shape().split_last().filter(|(length, _)| count <= **length)
    else {
        return Err(invalid!("a tensor of shape {:?} has no rows of {count}", tensor.shape()));
    };
    let flip = if descending { u64::MAX } else { 0 };
    positions(&[outer, &[count]].concat(), |result| {
        let _claim = claim(length.saturating_mul(size_of::<(u64, i64)>()))?;
        let mut keyed = Vec::with_capacity(length);
        for (row, result) in result.chunks_exact_mut(count).enumerate() {
            keyed.clear();
            keyed.extend((0..length).map(|at| (key(&tensor, row * length + at) ^ flip, at as i64)));
            if count < length {
                keyed.select_nth_unstable(count - 1);
            }
            keyed[..count].sort_unstable();
            result.iter_mut().zip(&keyed).for_each(|(slot, &(_, at))| *slot = at);
        }
        Ok(())
    })
}

fn rows(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let matrix = &args.tensor()?;
    let &[count, width] = matrix.shape() else {
        return Err(invalid!("expected a matrix, got a tensor of shape {:?}", matrix.shape()));
    };
    let keys = |row: i64| (0..width).map(move |column| key(matrix, row as usize * width + column));
    positions(&[count], |order| {
        order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
        order.sort_unstable_by(|&a, &b| keys(a).cmp(keys(b)).then(a.cmp(&b)));
        Ok(())
    })
}

fn true_offsets(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mask = args.tensor()?;
    let found = mask.as_slice::<bool>()?.iter().zip(0..).filter(|(is_set, _)| **is_set);
    positions(&[found.clone().count()], |offsets| {
        offsets.iter_mut().zip(found).for_each(|(slot, (_, offset))| *slot = offset);
        Ok(())
    })
}
