//! Updates that combine elements: scatters and scans.

use bytemuck::Pod;

use super::args::{index, size};
use super::pace::{Pace, STRETCH};
use super::{Args, Table};
use crate::error::invalid;
use crate::{DType, Result, Tensor, Value};

/// Each name that ends in `sum` also has forms that end in `product`, `max` and `min`. These take
/// `f32`, `f64` and integers of 8 bits or more, which wrap; `max` and `min` also take booleans, and
/// pass NaN on. Each result has its first input's dtype and shape, as [`super::keeps_the_type`] says.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `scatter.replace` | tensor, `i64` offsets, updates | length | the tensor with, for each offset in order, the next `length` updates written from that element on |
/// | `scatter.sum` | the same | length | the same, but the updates are added |
/// | `scatter.run` | tensor, updates | offset | the tensor with the updates written from that element on |
/// | `scan.sum` | tensor | axis | for each element, the sum along the axis up to and with it |
pub(super) const TABLE: Table = &[
    ("scatter.replace", |args| scatter(args, None)),
    ("scatter.sum", |args| scatter(args, Some(Combine::Sum))),
    ("scatter.product", |args| scatter(args, Some(Combine::Product))),
    ("scatter.max", |args| scatter(args, Some(Combine::Max))),
    ("scatter.min", |args| scatter(args, Some(Combine::Min))),
    ("scatter.run", write_run),
    ("scan.sum", |args| scan(args, Combine::Sum)),
    ("scan.product", |args| scan(args, Combine::Product)),
    ("scan.max", |args| scan(args, Combine::Max)),
    ("scan.min", |args| scan(args, Combine::Min)),
];

#[derive(Clone, Copy)]
enum Combine {
    Sum,
    Product,
    Max,
    Min,
}

/// A scatter's runs of fewer bytes take less time to write than for each thread to look at.
const MIN_SHARED_RUN_BYTES: usize = 32;

/// A scatter may copy a tensor that it could update in place, so that threads can share the work, if
/// that is at most this many times its updates.
const MAX_COPIED_PER_UPDATE: usize = 4;

const RUNS_AT_ONCE: usize = 128;

/// A scan with fewer elements in a step goes down one column at a time.
const MIN_VECTOR_STEP: usize = 8;

/// Updates each element of the first run of bytes with that of the second.
type Update = fn(&mut [u8], &[u8]);

/// Updates each element with the one that is so many before it, from the first on.
type Accumulate = fn(&mut [u8], usize);

/// Updates the element at each offset with one of the second run of bytes.
type UpdateAt = fn(&mut [u8], &[i64], &[u8]);

/// Each store may miss the cache. In a loop this short, many are under way at once.
fn update_at<T: Pod>(
    target: &mut [u8],
    offsets: &[i64],
    source: &[u8],
    combine: impl Fn(T, T) -> T,
) {
    let target: &mut [T] = bytemuck::cast_slice_mut(target);
    for (&offset, new) in offsets.iter().zip(source.chunks_exact(size_of::<T>())) {
        let old = &mut target[offset as usize];
        *old = combine(*old, bytemuck::pod_read_unaligned(new));
    }
}

fn update_each<T: Pod>(target: &mut [u8], source: &[u8], combine: impl Fn(T, T) -> T) {
    let size = size_of::<T>();
    for (old, new) in target.chunks_exact_mut(size).zip(source.chunks_exact(size)) {
        let result = combine(bytemuck::pod_read_unaligned(old), bytemuck::pod_read_unaligned(new));
        old.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

fn accumulate<T: Pod>(elements: &mut [u8], width: usize, combine: impl Fn(T, T) -> T) {
    let elements: &mut [T] = bytemuck::cast_slice_mut(elements);
    for column in 0..width {
        let (mut total, mut at) = (elements[column], column + width);
        while let Some(element) = elements.get_mut(at) {
            total = combine(*element, total);
            (*element, at) = (total, at + width);
        }
    }
}

/// `new` if it is NaN, or if `old` is not and `new` lies on the `side` of it.
fn extreme<T: PartialOrd + Copy>(old: T, new: T, side: std::cmp::Ordering) -> T {
    let is_nan = new.partial_cmp(&new).is_none();
    let is_beyond = if side.is_gt() { new > old } else { new < old };
    // As two choices, the one that cannot be foreseen is a single instruction.
    let extreme = if is_beyond { new } else { old };
    if is_nan { new } else { extreme }
}

impl Combine {
    fn functions(self, dtype: DType) -> Result<(Update, Accumulate)> {
        use std::cmp::Ordering::{Greater, Less};
        use std::ops::{Add, Mul};
        macro_rules! of {
            ($type:ty, by $combine:expr) => {
                (
                    |old, new| update_each::<$type>(old, new, $combine),
                    |elements, width| accumulate::<$type>(elements, width, $combine),
                )
            };
            ($type:ty, $add:ident, $mul:ident) => {
                match self {
                    Self::Sum => of!($type, by<$type>::$add),
                    Self::Product => of!($type, by<$type>::$mul),
                    Self::Max => of!($type, by | a, b | extreme(a, b, Greater)),
                    Self::Min => of!($type, by | a, b | extreme(a, b, Less)),
                }
            };
            ($type:ty) => {
                of!($type, wrapping_add, wrapping_mul)
            };
        }
        Ok(match dtype {
            DType::Bool if matches!(self, Self::Max | Self::Min) => of!(u8),
            DType::U8 => of!(u8),
            DType::I8 => of!(i8),
            DType::U16 => of!(u16),
            DType::I16 => of!(i16),
            DType::U32 => of!(u32),
            DType::I32 => of!(i32),
            DType::U64 => of!(u64),
            DType::I64 => of!(i64),
            DType::F32 => of!(f32, add, mul),
            DType::F64 => of!(f64, add, mul),
            _ => return Err(invalid!("cannot combine elements of {dtype}")),
        })
    }
}

/// The loop for runs of one element. Only the usual kinds have one, to keep the runtime small.
fn element_loop(combine: Option<Combine>, dtype: DType) -> Option<UpdateAt> {
    use std::cmp::Ordering::{Greater, Less};
    macro_rules! by {
        ($type:ty, $combine:expr) => {
            |old, offsets, new| update_at::<$type>(old, offsets, new, $combine)
        };
    }
    Some(match (combine, dtype) {
        (None, _) if dtype.size() == 4 => by!(u32, |_, new| new),
        (None, _) if dtype.size() == 8 => by!(u64, |_, new| new),
        (Some(Combine::Sum), DType::F32) => by!(f32, |a, b| a + b),
        (Some(Combine::Max), DType::F32) => by!(f32, |a, b| extreme(a, b, Greater)),
        (Some(Combine::Min), DType::F32) => by!(f32, |a, b| extreme(a, b, Less)),
        (Some(Combine::Sum), DType::I64) => by!(i64, i64::wrapping_add),
        _ => return None,
    })
}

fn scatter(args: &mut Args<'_>, combine: Option<Combine>) -> Result<Vec<Value>> {
    let (mut tensor, offsets, updates) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let (dtype, length, offsets) = (tensor.dtype(), size(args.int()?)?, offsets.as_slice::<i64>()?);
    if updates.dtype() != dtype || offsets.len().checked_mul(length) != Some(updates.len()) {
        let (count, updates) = (offsets.len(), Value::from(updates).describe());
        return Err(invalid!("expected {count} runs of {length} {dtype} updates, got {updates}"));
    }
    let update =
        combine.map_or(Ok(<[u8]>::copy_from_slice as Update), |how| Ok(how.functions(dtype)?.0))?;
    if updates.is_empty() {
        return Ok(vec![tensor.into()]);
    }
    let last_start = tensor.len() as i64 - length as i64;
    if let Some(offset) = offsets.iter().find(|&&offset| offset < 0 || offset > last_start) {
        return Err(invalid!("offset {offset} is out of range"));
    }
    let runs = Runs { offsets, updates: &updates, bytes: length * dtype.size(), update };
    let is_shared_out = runs.bytes >= MIN_SHARED_RUN_BYTES;
    let is_worth_a_copy = is_shared_out && tensor.len() <= MAX_COPIED_PER_UPDATE * updates.len();
    if !tensor.is_sole_owner() || is_worth_a_copy {
        // Each thread has a part of the tensor, and takes the runs in order. No update is lost, and
        // the result does not depend on the parts.
        let (mut copy, old) = (args.fresh(dtype, tensor.shape())?, tensor.bytes());
        let each = tensor.len().div_ceil(args.thread_count()) * dtype.size();
        let mut parts: Vec<&mut [u8]> = copy.bytes_mut()?.chunks_mut(each).collect();
        let steps = (old.len() + updates.bytes().len()) / 8 / parts.len();
        args.for_rows(&mut parts, 1, steps, |first, parts, pace| {
            (first * each..).step_by(each).zip(parts).try_for_each(|(start, part)| {
                pace.update(part, &old[start..start + part.len()], <[u8]>::copy_from_slice)?;
                if is_shared_out { runs.write(part, start, pace) } else { Ok(()) }
            })
        })?;
        tensor = copy;
        if is_shared_out {
            return Ok(vec![tensor.into()]);
        }
    }
    let all = tensor.bytes_mut_for(args.user)?;
    if let Some(update_at) = element_loop(combine, dtype).filter(|_| length == 1) {
        let updates = updates.bytes().chunks(STRETCH * dtype.size());
        for (offsets, updates) in offsets.chunks(STRETCH).zip(updates) {
            update_at(all, offsets, updates);
            args.pace.advance(offsets.len())?;
        }
    } else {
        runs.write(all, 0, &mut args.pace)?;
    }
    Ok(vec![tensor.into()])
}

fn write_run(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (mut tensor, updates, offset) = (args.tensor()?, args.tensor()?, size(args.int()?)?);
    let (start, is_alike) =
        (offset.saturating_mul(updates.dtype().size()), updates.dtype() == tensor.dtype());
    let place = tensor
        .bytes_mut_for(args.user)?
        .get_mut(start..start.saturating_add(updates.bytes().len()));
    let place = place
        .filter(|_| is_alike)
        .ok_or_else(|| invalid!("the updates do not fit at offset {offset}"))?;
    args.pace.update(place, updates.bytes(), <[u8]>::copy_from_slice)?;
    Ok(vec![tensor.into()])
}

/// A scatter's updates, all of which lie inside its tensor.
struct Runs<'a> {
    offsets: &'a [i64],
    updates: &'a Tensor,
    /// The size of each.
    bytes: usize,
    update: Update,
}

impl Runs<'_> {
    /// Writes what falls in `part`, which starts at the tensor's byte `start`.
    fn write(&self, part: &mut [u8], start: usize, pace: &mut Pace<'_>) -> Result<()> {
        let (element, end) = (self.updates.dtype().size(), start + part.len());
        let overlap = |n: usize| {
            let first = self.offsets[n] as usize * element;
            (first, first.max(start), (first + self.bytes).min(end))
        };
        let mut own = [0; RUNS_AT_ONCE];
        for first_run in (0..self.offsets.len()).step_by(RUNS_AT_ONCE) {
            // They are listed first, as a branch on whose they are would be mispredicted.
            let mut count = 0;
            for n in first_run..self.offsets.len().min(first_run + RUNS_AT_ONCE) {
                let (_, from, to) = overlap(n);
                own[count] = n;
                count += usize::from(from < to);
            }
            pace.advance(RUNS_AT_ONCE)?;
            for &n in &own[..count] {
                let ((first, from, to), run) =
                    (overlap(n), &self.updates.bytes()[n * self.bytes..]);
                pace.update(
                    &mut part[from - start..to - start],
                    &run[from - first..to - first],
                    self.update,
                )?;
            }
        }
        Ok(())
    }
}

fn scan(args: &mut Args<'_>, combine: Combine) -> Result<Vec<Value>> {
    let terms = args.tensor()?;
    let (dtype, shape) = (terms.dtype(), terms.shape());
    let axis = index("axis", args.int()?, shape.len())?;
    let (update, accumulate) = combine.functions(dtype)?;
    if terms.is_empty() {
        return Ok(vec![terms.into()]);
    }
    let (mut totals, width) = (args.fresh(dtype, shape)?, shape[axis + 1..].iter().product());
    let step_bytes: usize = width * dtype.size();
    let (block_bytes, is_narrow) = (step_bytes * shape[axis], width < MIN_VECTOR_STEP);
    let at_once = if is_narrow { STRETCH / width * step_bytes } else { step_bytes };
    args.for_rows(totals.bytes_mut()?, block_bytes, shape[axis] * width, |first, blocks, pace| {
        let terms = terms.bytes()[first * block_bytes..].chunks(block_bytes);
        for (block, terms) in blocks.chunks_mut(block_bytes).zip(terms) {
            for start in (0..block_bytes).step_by(at_once) {
                let (before, end) =
                    (start.saturating_sub(step_bytes), block_bytes.min(start + at_once));
                pace.update(&mut block[start..end], &terms[start..end], <[u8]>::copy_from_slice)?;
                if is_narrow {
                    accumulate(&mut block[before..end], width);
                } else if start > 0 {
                    let (previous, step) = block[before..end].split_at_mut(step_bytes);
                    pace.update(step, previous, update)?;
                }
            }
        }
        Ok(())
    })?;
    Ok(vec![totals.into()])
}
