//! Caches of keys and values in which each entry of the batch has a length of its own.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_with_axis, require_dims, same_dims};
use crate::{removed, replaced};

op! {
    /// **Unstable.** On the inputs `past, new, starts`: the rows of `past` before a start, then
    /// those of `new`, then zeros. Each entry of the first axis has its own start, which may not
    /// leave a gap or push a new row out.
    ///
    /// It serves a cache that grows, where it is a concatenation, and a buffer of fixed length.
    /// What the buffer held after the start is not read, so it need not have been initialised.
    pub struct WriteRows = "write_rows" {
        /// The axis that counts the rows.
        axis: usize,
        /// How many rows the result has.
        length: Expr,
    }
}

impl Op for WriteRows {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([past, new, starts], &Self { axis, length }) = (arity(inputs)?, self);
        Takes::Any.check(b, &[past, new])?;
        let (held, dims) = (dims_with_axis(b, past, axis)?, batched_dims(b, new, starts, axis)?);
        let what = "the other dims of a cache and its new rows";
        same_dims(b, what, &removed(&held, axis), &removed(&dims, axis))?;
        let count = dims[axis];
        b.require(count.less_eq(length), "{} new rows do not fit in {}", &[count, length])?;
        let latest = b.simplify(held[axis].minimum(length - count));
        Ok(vec![b.compute_unchecked(&replaced(&dims, axis, length), |k, i| {
            let row = i[axis] - k.checked_index(k.load(starts, &i[..1]), latest + 1);
            let written = k.load_if(new, &replaced(i, axis, row), row.within(count));
            k.condition(row.less(0)).select(k.load_if(past, i, row.less(0)), written)
        })?])
    }
}

op! {
    /// **Unstable.** On the inputs `cache, counts`: the cache without its first rows, and with
    /// zeros after its last. Each entry of the first axis loses its own count of them.
    ///
    /// It marks rows that attention will not see again. So where the result is kept as state and
    /// comes back to a [`WriteRows`], they may be kept instead.
    pub struct EvictRows = "evict_rows" {
        /// The axis that counts the rows.
        axis: usize,
        /// How many rows the result has.
        length: Expr,
    }
}

impl Op for EvictRows {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([cache, counts], &Self { axis, length }) = (arity(inputs)?, self);
        let dims = batched_dims(b, cache, counts, axis)?;
        Ok(vec![b.compute_unchecked(&replaced(&dims, axis, length), |k, i| {
            let row = i[axis] + k.checked_index(k.load(counts, &i[..1]), dims[axis] + 1);
            k.load_if(cache, &replaced(i, axis, row), row.less(dims[axis]))
        })?])
    }
}

/// The dims of `x`, for each entry of whose first axis `numbers` has one integer.
fn batched_dims(b: &mut Builder, x: Value, numbers: Value, axis: usize) -> Result<Vec<Expr>> {
    if axis == 0 {
        return Err(b.invalid("the first axis is the batch, and cannot count the rows"));
    }
    let dims = dims_with_axis(b, x, axis)?;
    Takes::Integers.check(b, &[numbers])?;
    require_dims(b, numbers, &dims[..1])?;
    Ok(dims)
}
