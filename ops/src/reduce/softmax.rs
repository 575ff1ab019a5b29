//! Softmax and its logarithm.

use tensmith_ir::{Builder, Op, Reduction, Result, Value, arity, op};

use crate::check::Takes;
use crate::{Rows, map};

op! {
    /// `exp(x)` over its sum along an axis.
    pub struct Softmax = "softmax" {
        /// The axis.
        axis: usize,
    }
}

impl Op for Softmax {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let rows = Rows::along(b, x, &[self.axis], false)?;
        let largest = rows.reduce(b, Reduction::Max, |k, i, _| k.load(x, i).widen())?;
        let weights = b.compute_unchecked(rows.dims(), |k, i| {
            (k.load(x, i).widen() - k.load(largest, &rows.row(i))).exp()
        })?;
        let sum = rows.reduce(b, Reduction::Sum, |k, i, _| k.load(weights, i))?;
        let scale = map(b, &[sum], |_, sum| 1.0 / sum[0])?;
        Ok(vec![b.compute_unchecked(rows.dims(), |k, i| {
            (k.load(weights, i) * k.load(scale, &rows.row(i))).cast(dtype)
        })?])
    }
}

op! {
    /// The logarithm of [`Softmax`], without underflow.
    pub struct LogSoftmax = "log_softmax" {
        /// The axis.
        axis: usize,
    }
}

impl Op for LogSoftmax {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let rows = Rows::along(b, x, &[self.axis], false)?;
        let largest = rows.reduce(b, Reduction::Max, |k, i, _| k.load(x, i).widen())?;
        // The largest element's term of 1 would round away the others, which are its whole result.
        let others = rows.reduce(b, Reduction::Sum, |k, i, row| {
            let distance = k.load(x, i).widen() - k.load(largest, row);
            distance.ne(0).select(distance.exp(), 0)
        })?;
        let ties = rows.reduce(b, Reduction::Sum, |k, i, row| {
            let largest = k.load(largest, row);
            k.load(x, i).widen().eq(largest).cast(largest.dtype())
        })?;
        let log = map(b, &[others, ties], |_, v| (v[0] + (v[1] - 1.0)).log1p())?;
        Ok(vec![b.compute_unchecked(rows.dims(), |k, i| {
            let row = rows.row(i);
            (k.load(x, i).widen() - k.load(largest, &row) - k.load(log, &row)).cast(dtype)
        })?])
    }
}
