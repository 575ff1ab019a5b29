//! Updates in place that combine elements: scatters and scans.

use bytemuck::Pod;

use super::args::{index, size};
use super::{Args, Table};
use crate::error::invalid;
use crate::{DType, Result, Value};

/// Each name but `scatter.replace` also has forms that end in `product`, `max` and `min`. These take
/// `f32`, `f64` and integers of 8 bits or more, which wrap; `max` and `min` also take booleans, and
/// pass NaN on.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `scatter.replace` | tensor, `i64` offsets, updates | length | the tensor with, for each offset in order, the next `length` updates written from that element on |
/// | `scatter.sum` | the same | length | the same, but the updates are added |
/// | `scan.sum` | tensor | axis | for each element, the sum along the axis up to and with it |
pub(super) const TABLE: Table = &[
    ("scatter.replace", |args| scatter(args, None)),
    ("scatter.sum", |args| scatter(args, Some(Combine::Sum))),
    ("scatter.product", |args| scatter(args, Some(Combine::Product))),
    ("scatter.max", |args| scatter(args, Some(Combine::Max))),
    ("scatter.min", |args| scatter(args, Some(Combine::Min))),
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

/// Updates each element of the first run of bytes with that of the second.
type Update = fn(&mut [u8], &[u8]);

fn update_each<T: Pod>(target: &mut [u8], source: &[u8], combine: impl Fn(T, T) -> T) {
    let size = size_of::<T>();
    for (old, new) in target.chunks_exact_mut(size).zip(source.chunks_exact(size)) {
        let result = combine(bytemuck::pod_read_unaligned(old), bytemuck::pod_read_unaligned(new));
        old.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

/// `new` if it is NaN, or if `old` is not and `new` lies on the `side` of it.
fn extreme<T: PartialOrd>(old: T, new: T, side: std::cmp::Ordering) -> T {
    let is_nan = new.partial_cmp(&new).is_none();
    if is_nan || new.partial_cmp(&old) == Some(side) { new } else { old }
}

impl Combine {
    fn update(self, dtype: DType) -> Result<Update> {
        use std::cmp::Ordering::{Greater, Less};
        use std::ops::{Add, Mul};
        macro_rules! of {
            ($type:ty, $add:ident, $mul:ident) => {
                match self {
                    Self::Sum => |old, new| update_each(old, new, <$type>::$add),
                    Self::Product => |old, new| update_each(old, new, <$type>::$mul),
                    Self::Max => {
                        |old, new| update_each::<$type>(old, new, |a, b| extreme(a, b, Greater))
                    }
                    Self::Min => {
                        |old, new| update_each::<$type>(old, new, |a, b| extreme(a, b, Less))
                    }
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

fn scatter(args: &mut Args<'_>, combine: Option<Combine>) -> Result<Vec<Value>> {
    let (mut tensor, offsets, updates) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let (dtype, length, offsets) = (tensor.dtype(), size(args.int()?)?, offsets.as_slice::<i64>()?);
    if updates.dtype() != dtype || offsets.len().checked_mul(length) != Some(updates.len()) {
        let (count, updates) = (offsets.len(), Value::from(updates).describe());
        return Err(invalid!("expected {count} runs of {length} {dtype} updates, got {updates}"));
    }
    let update = combine.map_or(Ok(<[u8]>::copy_from_slice as Update), |how| how.update(dtype))?;
    if !updates.is_empty() {
        let (target, width) = (tensor.bytes_mut_for(args.user)?, length * dtype.size());
        for (&offset, run) in offsets.iter().zip(updates.bytes().chunks_exact(width)) {
            let start = size(offset)?.saturating_mul(dtype.size());
            let place = target.get_mut(start..start.saturating_add(width));
            let place = place.ok_or_else(|| invalid!("offset {offset} is out of range"))?;
            args.pace.update(place, run, update)?;
        }
    }
    Ok(vec![tensor.into()])
}

fn scan(args: &mut Args<'_>, combine: Combine) -> Result<Vec<Value>> {
    let mut tensor = args.tensor()?;
    let axis = index("axis", args.int()?, tensor.shape().len())?;
    let update = combine.update(tensor.dtype())?;
    if !tensor.is_empty() {
        let width = tensor.shape()[axis + 1..].iter().product::<usize>() * tensor.dtype().size();
        let block = width * tensor.shape()[axis];
        for block in tensor.bytes_mut_for(args.user)?.chunks_exact_mut(block) {
            let (first, rest) = block.split_at_mut(width);
            rest.chunks_exact_mut(width).try_fold(first, |previous, step| {
                args.pace.update(step, previous, update).map(|()| step)
            })?;
        }
    }
    Ok(vec![tensor.into()])
}
