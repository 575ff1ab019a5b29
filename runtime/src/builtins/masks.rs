//! Where a mask is true.

use super::pace::STRETCH;
use super::{Args, Table};
use crate::memory::vector_for;
use crate::{DType, Result, Tensor, Value};

/// The elements are listed in row-major order.
///
/// | Name | Inputs | Result |
/// |---|---|---|
/// | `order.true` | `bool` tensor | the offsets of the true elements |
/// | `order.true_coordinates` | `bool` tensor | their coordinates, as `i64[rank, count]` |
pub(super) const TABLE: Table = &[
    ("order.true", |args| args.tensor().and_then(|mask| Ok(vec![offsets(args, &mask)?.into()]))),
    ("order.true_coordinates", coordinates),
];

/// How many elements are tested at once.
const WORD: usize = 64;

/// A bit for each of up to [`WORD`] booleans.
fn bits(booleans: &[u8]) -> u64 {
    // The product gathers the low bits of eight bytes in its highest byte.
    let of_eight = |bytes: [u8; 8]| {
        (u64::from_le_bytes(bytes) & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080)
            >> 56
    };
    let (eights, rest) = booleans.as_chunks::<8>();
    let last = rest.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte & 1));
    eights.iter().rev().fold(last, |bits, &bytes| bits << 8 | of_eight(bytes))
}

/// Counts the true elements of each stretch, and then fills each stretch's part of the result.
fn offsets(args: &mut Args<'_>, mask: &Tensor) -> Result<Tensor> {
    if mask.dtype() != DType::Bool {
        mask.as_slice::<bool>()?;
    }
    let stretch = |n: usize| &mask.bytes()[n * STRETCH..mask.len().min((n + 1) * STRETCH)];
    let mut counts = args.fresh(DType::I64, &[mask.len().div_ceil(STRETCH)])?;
    let counts: &mut [i64] = counts.elements_mut()?;
    args.for_rows(counts, 1, STRETCH / 8, |first, counts, pace| {
        (first..).zip(counts).try_for_each(|(n, count)| {
            *count = stretch(n).iter().map(|&byte| u16::from(byte & 1)).sum::<u16>().into();
            pace.advance(STRETCH / 8)
        })
    })?;
    let mut offsets = args.fresh(DType::I64, &[counts.iter().sum::<i64>() as usize])?;
    let (mut rest, mut parts) = (offsets.elements_mut::<i64>()?, vector_for(counts.len())?);
    parts.extend(counts.iter().filter_map(|&count| rest.split_off_mut(..count as usize)));
    args.for_rows(&mut parts, 1, STRETCH / 2, |first, parts, pace| {
        for (n, part) in (first..).zip(parts) {
            pace.advance(STRETCH)?;
            let mut slots = part.iter_mut();
            for (word, start) in stretch(n).chunks(WORD).zip((n * STRETCH..).step_by(WORD)) {
                let mut left = bits(word);
                while left != 0
                    && let Some(slot) = slots.next()
                {
                    *slot = start as i64 + i64::from(left.trailing_zeros());
                    left &= left - 1;
                }
            }
        }
        Ok(())
    })?;
    Ok(offsets)
}

fn coordinates(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mask = args.tensor()?;
    let (offsets, shape) = (offsets(args, &mask)?, mask.shape());
    let (offsets, count) = (offsets.as_slice::<i64>()?, offsets.len());
    let mut result = args.fresh(DType::I64, &[shape.len(), count])?;
    args.for_rows(result.elements_mut::<i64>()?, 1, 2, |mut first, mut slots, pace| {
        while !slots.is_empty() {
            let (axis, offsets) = (first / count, &offsets[first % count..]);
            let length = slots.len().min(offsets.len()).min(STRETCH);
            let own = slots.split_off_mut(..length).unwrap_or_default();
            along_axis(&shape[axis..], offsets, own);
            first += length;
            pace.advance(length)?;
        }
        Ok(())
    })?;
    Ok(vec![result.into()])
}

/// The coordinate along the first of `dims` of each of some rising offsets. Neighbours mostly share
/// a quotient, so few are divided.
fn along_axis(dims: &[usize], offsets: &[i64], coordinates: &mut [i64]) {
    let (extent, stride) = (dims[0] as i64, dims[1..].iter().product::<usize>() as i64);
    let (divisor, mut quotient_end, mut known) = (if stride == 1 { extent } else { stride }, 0, 0);
    for (coordinate, &offset) in coordinates.iter_mut().zip(offsets) {
        if offset >= quotient_end {
            (quotient_end, known) = ((offset / divisor + 1) * divisor, offset / divisor % extent);
        }
        *coordinate = if stride == 1 { offset + extent - quotient_end } else { known };
    }
}
