//! Binary search.

use tensmith_ir::arith::MAX_SIZE;
use tensmith_ir::{Builder, DType, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank, dims_with_axis, same_dims};

op! {
    /// On the inputs `sorted, values`: for each value, the `i64` position at which it could be
    /// inserted into the last axis of `sorted`. NaN is larger than any number.
    ///
    /// `sorted` is one vector for all values, or has the same leading dims as they do.
    pub struct SearchSorted = "search_sorted" {
        /// Whether a value goes after the elements that equal it, or else before them.
        right: bool,
    }
}

impl Op for SearchSorted {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [sorted, values] = arity(inputs)?;
        Takes::Any.check(b, inputs)?;
        let dims = dims_with_axis(b, sorted, 0)?;
        let (batch, length) = (dims.len() - 1, dims[dims.len() - 1]);
        if batch > 0 {
            let own = dims_of_rank(b, "the values", values, dims.len())?;
            same_dims(
                b,
                "the leading dims of the rows and the values",
                &dims[..batch],
                &own[..batch],
            )?;
        }
        let longest = b.facts().range(length).max().unwrap_or(MAX_SIZE).clamp(1, MAX_SIZE);
        Ok(vec![b.compute_unchecked(&b.dims(values)?, |k, i| {
            let value = k.load(values, i);
            // The position is found bit by bit, from the highest.
            (0..=longest.ilog2()).rev().fold(k.int(DType::I64, 0), |passed, bit| {
                let further = passed + (1_i64 << bit);
                let at = [&i[..batch], &[k.unchecked_index(further - 1)]].concat();
                let element = k.load_or_zero(sorted, &at);
                let passes = match self.right {
                    true => element.le(value) | value.is_nan(),
                    false => element.lt(value) | (value.is_nan() & !element.is_nan()),
                };
                (passes & further.le(k.index(length))).select(further, passed)
            })
        })?])
    }
}
