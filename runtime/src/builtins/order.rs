//! Finding and ordering elements. The results are `i64` positions, for a gather to use.

use super::args::size;
use super::pace::Pace;
use super::sort::{sort_first, sort_positions};
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::vector_for;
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

/// A plain pass over elements counts its steps after this many.
const STRETCH: usize = 1 << 14;

/// An integer that sorts as the element at `offset` does. Stored lookup tables hash it, so it never
/// changes.
pub(super) fn key(tensor: &Tensor, offset: usize) -> u64 {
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
fn positions(
    args: &mut Args<'_>,
    shape: &[usize],
    fill: impl FnOnce(&mut [i64], &mut Pace<'_>) -> Result<()>,
) -> Result<Vec<Value>> {
    let mut tensor = args.fresh(DType::I64, shape)?;
    if !tensor.is_empty() {
        fill(tensor.elements_mut()?, &mut args.pace)?;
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
    positions(args, &[outer, &[count]].concat(), |result, pace| {
        let mut keyed = vector_for(length)?;
        for (row, result) in result.chunks_exact_mut(count).enumerate() {
            keyed.clear();
            for start in (0..length).step_by(STRETCH) {
                let stretch = start..length.min(start + STRETCH);
                pace.advance(stretch.len())?;
                keyed.extend(stretch.map(|at| (key(&tensor, row * length + at) ^ flip, at as i64)));
            }
            sort_first(&mut keyed, count, 1, pace, &Ord::cmp)?;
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
    positions(args, &[count], |order, pace| {
        order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
        // Each comparison decodes its keys again.
        let cost = width.max(1).saturating_mul(4).min(STRETCH);
        sort_positions(order, cost, pace, &|a, b| keys(a).cmp(keys(b)))
    })
}

fn true_offsets(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mask = args.tensor()?;
    let stretches = mask.as_slice::<bool>()?.chunks(STRETCH);
    let mut count = 0;
    for stretch in stretches.clone() {
        args.pace.advance(stretch.len())?;
        count += stretch.iter().filter(|&&is_set| is_set).count();
    }
    positions(args, &[count], |offsets, pace| {
        let mut slots = offsets.iter_mut();
        for (stretch, start) in stretches.zip((0..).step_by(STRETCH)) {
            pace.advance(stretch.len())?;
            let found = stretch.iter().zip(start..).filter(|(is_set, _)| **is_set);
            found.zip(&mut slots).for_each(|((_, offset), slot)| *slot = offset);
        }
        Ok(())
    })
}
