//! Evenly spaced numbers.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, single};
use crate::map;

op! {
    /// The vector of integers `start + i * step`.
    pub struct Iota = "iota" {
        /// The dtype that they are converted to.
        dtype: DType,
        /// The first.
        start: Expr,
        /// The difference between neighbours.
        step: Expr,
        /// How many there are.
        length: Expr,
    }
}

impl Op for Iota {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [] = arity(inputs)?;
        let Self { dtype, start, step, length } = *self;
        Ok(vec![b.compute(&[length], |k, i| k.index(start + i[0] * step).cast(dtype))?])
    }
}

/// The `i64` vector `0, 1, .., length - 1`.
pub fn iota(b: &mut Builder, length: Expr) -> Result<Value> {
    b.op(Iota { dtype: DType::I64, start: 0.into(), step: 1.into(), length }, &[])
}

/// The integers from `start` up to but without `end`, in steps of `step`, as `dtype`.
pub fn int_range(
    b: &mut Builder,
    dtype: DType,
    start: Expr,
    end: Expr,
    step: Expr,
) -> Result<Value> {
    b.require(step.differs(0), "a range's step must not be 0", &[])?;
    let length = b.simplify((end - start).ceil_div(step).maximum(0));
    b.op(Iota { dtype, start, step, length }, &[])
}

op! {
    /// On two floats `start, step`: the vector `start + i * step`, computed in `f64`.
    pub struct Ramp = "ramp" {
        /// The number of elements.
        length: Expr,
    }
}

impl Op for Ramp {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [start, step] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let (start, step) = (single(b, "the start", start)?, single(b, "the step", step)?);
        Ok(vec![b.compute(&[self.length], |k, i| {
            let [start, step] = [start, step].map(|x| k.load(x, &[]).cast(DType::F64));
            (start + k.index(i[0]).cast(DType::F64) * step).cast(dtype)
        })?])
    }
}

/// The numbers from `start` up to but without `end`, in steps of `step`: tensors of one element.
pub fn range(b: &mut Builder, start: Value, end: Value, step: Value) -> Result<Value> {
    let dtype = Takes::Numbers.check(b, &[start, end, step])?;
    if dtype.is_int() {
        let (start, end, step) = (b.read_int(start)?, b.read_int(end)?, b.read_int(step)?);
        return int_range(b, dtype, start, end, step);
    }
    let length = map(b, &[start, end, step], |_, v| {
        let [start, end, step] = [v[0], v[1], v[2]].map(|x| x.cast(DType::F64));
        let count = ((end - start) / step).ceil();
        count.abs().lt(f64::INFINITY).select(count.max(0), -1.0).cast(DType::I64)
    })?;
    let length = b.read_int(length)?;
    b.require(length.greater_eq(0), "a range needs finite bounds and a step other than 0", &[])?;
    b.op(Ramp { length }, &[start, step])
}
