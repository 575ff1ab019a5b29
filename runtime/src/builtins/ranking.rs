//! The first few elements in the order of a row, without sorting the rest.
//!
//! The row is dealt out to a few times as many groups as elements are wanted, and each group keeps its
//! best, which is vector code. If `count` groups have something as good as a bound, no worse element
//! can be among the first `count`. Little more than `count` elements pass that bound, and those are sorted.
//!
//! The bound is an `f32` for every dtype. Rounding keeps the order, so it only lets more ties pass.

use std::ops::Range;

use super::pace::{Pace, STRETCH};
use super::radix::{Keyed, Sorter};
use crate::memory::reserve;
use crate::{DType, Result, Tensor};

/// With this many groups for each wanted element, a fifth more than those pass the bound.
const GROUPS_PER_WANTED: usize = 3;

/// How many elements are tested against the bound at once.
const LANES: usize = 16;

/// A row with fewer elements in each group is sorted whole.
const MIN_GROUP_LENGTH: usize = 2;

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

/// As [`key`], in half as many bits.
fn narrow_key(number: f32) -> u64 {
    const ZERO: u64 = 1 << 31;
    // The sign is applied with no branch, which would be mispredicted half of the time.
    let (magnitude, sign) =
        (i64::from(number.abs().to_bits()), i64::from(number.to_bits() as i32 >> 31));
    if number.is_nan() { 2 * ZERO } else { ZERO.wrapping_add_signed((magnitude ^ sign) - sign) }
}

fn shortest_key(tensor: &Tensor, offset: usize) -> u64 {
    match tensor.dtype() {
        dtype if dtype.is_float() && dtype.size() < 4 => {
            narrow_key(dtype.decode(tensor.bits(offset)) as f32)
        }
        _ => key(tensor, offset),
    }
}

/// Orders parts of one tensor. NaN is larger than any number, and equal elements keep their order.
pub(super) struct Ranking<'t> {
    tensor: &'t Tensor,
    /// The tensor's elements, if they are `f32`.
    floats: Option<&'t [f32]>,
    descending: bool,
    /// Each item's position is an offset in the tensor.
    sorter: Sorter,
    bests: Vec<f32>,
    ranked_bests: Vec<u32>,
    rounded: Vec<f32>,
}

impl<'t> Ranking<'t> {
    pub fn new(tensor: &'t Tensor, descending: bool) -> Self {
        let (sorter, bests, ranked_bests, rounded) = Default::default();
        let floats = (tensor.dtype() == DType::F32).then(|| tensor.as_slice().ok()).flatten();
        Self { tensor, floats, descending, sorter, bests, ranked_bests, rounded }
    }

    /// The elements at `offsets`, in order.
    pub fn sorted(
        &mut self,
        offsets: &mut dyn ExactSizeIterator<Item = usize>,
        pace: &mut Pace<'_>,
    ) -> Result<&[Keyed]> {
        self.sorter.items.clear();
        reserve(&mut self.sorter.items, offsets.len())?;
        for offset in offsets {
            self.add(offset);
            pace.advance(1)?;
        }
        self.sorter.sort(pace)?;
        Ok(&self.sorter.items)
    }

    /// The first `count` of the elements in `row`. In descending order, numbers below `floor` may be
    /// left out.
    pub fn first(
        &mut self,
        row: Range<usize>,
        count: usize,
        floor: f32,
        pace: &mut Pace<'_>,
    ) -> Result<&[Keyed]> {
        let groups = (count.max(1) * GROUPS_PER_WANTED).next_multiple_of(LANES);
        let has_groups = groups * MIN_GROUP_LENGTH <= row.len();
        let stretch = if has_groups { STRETCH.next_multiple_of(groups) } else { STRETCH };
        self.sorter.items.clear();
        if row.len() <= LANES {
            row.for_each(|offset| self.add(offset));
            self.sorter.sort(pace)?;
            return Ok(&self.sorter.items[..count]);
        }
        self.bests.clear();
        if has_groups {
            reserve(&mut self.bests, groups)?;
            self.bests.resize(groups, f32::NEG_INFINITY);
        }
        let mut rounded = std::mem::take(&mut self.rounded);
        for start in row.clone().step_by(stretch) {
            let offsets = start..row.end.min(start + stretch);
            pace.advance(offsets.len())?;
            let numbers = match self.floats {
                Some(floats) => &floats[offsets],
                None => self.round(offsets, &mut rounded)?,
            };
            let bound = if has_groups { self.raise_bound(numbers, count)? } else { floor };
            self.add_as_good_as(bound.max(floor), numbers, start)?;
        }
        self.rounded = rounded;
        self.sorter.sort(pace)?;
        Ok(&self.sorter.items[..count.min(self.sorter.items.len())])
    }

    fn round<'r>(&self, offsets: Range<usize>, rounded: &'r mut Vec<f32>) -> Result<&'r [f32]> {
        rounded.clear();
        reserve(rounded, offsets.len())?;
        rounded.extend(offsets.map(|at| self.tensor.dtype().decode(self.tensor.bits(at)) as f32));
        Ok(rounded)
    }

    /// What makes the first elements the largest.
    fn sign(&self) -> f32 {
        if self.descending { 1.0 } else { -1.0 }
    }

    /// Shows `numbers` to the groups, and gives the best that `count` of them have reached.
    fn raise_bound(&mut self, numbers: &[f32], count: usize) -> Result<f32> {
        let (sign, groups) = (self.sign(), self.bests.len());
        for dealt in numbers.chunks(groups) {
            for (best, &number) in self.bests.iter_mut().zip(dealt) {
                *best = if number * sign > *best { number * sign } else { *best };
            }
        }
        // This turns bits into integers in the order of their floats, and back.
        let ordered = |bits: u32| bits ^ (bits as i32 >> 31) as u32 >> 1;
        self.ranked_bests.clear();
        reserve(&mut self.ranked_bests, groups)?;
        self.ranked_bests.extend(self.bests.iter().map(|best| ordered(best.to_bits())));
        let ranked: &mut [i32] = bytemuck::cast_slice_mut(&mut self.ranked_bests);
        Ok(f32::from_bits(ordered(*ranked.select_nth_unstable(groups - count.max(1)).1 as u32)))
    }

    /// Adds the elements that are not worse than `bound`, and every NaN. `start` is the first's offset.
    fn add_as_good_as(&mut self, bound: f32, numbers: &[f32], start: usize) -> Result<()> {
        let sign = self.sign();
        let is_worse = |number: f32| number * sign < bound;
        let (sets, rest) = numbers.as_chunks::<LANES>();
        reserve(&mut self.sorter.items, numbers.len())?;
        for (set, start) in sets.iter().zip((start..).step_by(LANES)) {
            if set.iter().fold(true, |all, &number| all & is_worse(number)) {
                continue;
            }
            let mut passed = (0..LANES).fold(0, |bits, n| bits | u32::from(!is_worse(set[n])) << n);
            while passed != 0 {
                self.add(start + passed.trailing_zeros() as usize);
                passed &= passed - 1;
            }
        }
        for (&number, offset) in rest.iter().zip(start + LANES * sets.len()..) {
            if !is_worse(number) {
                self.add(offset);
            }
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, offset: usize) {
        let key = match self.floats {
            Some(floats) => narrow_key(floats[offset]),
            None => shortest_key(self.tensor, offset),
        };
        let key = if self.descending { !key } else { key };
        self.sorter.items.push(Keyed { key, position: offset as i64 });
    }
}
