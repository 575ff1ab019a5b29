//! Evenly spaced numbers.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Scalar, Value, arity, op};

use crate::check::{Takes, single};
use crate::{Scan, map};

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
        Ok(vec![b.compute_unchecked(&[length], |k, i| k.index(start + i[0] * step).cast(dtype))?])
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
        Ok(vec![b.compute_unchecked(&[self.length], |k, i| {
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
    let length = range_length(b, [start, end, step], DType::F64)?;
    b.op(Ramp { length }, &[start, step])
}

/// As [`range`], but each `f32` or `f64` is the one before plus `step`, as in onnxruntime.
#[doc(hidden)]
pub fn running_range(b: &mut Builder, start: Value, end: Value, step: Value) -> Result<Value> {
    let dtype = Takes::Numbers.check(b, &[start, end, step])?;
    let is_whole =
        |x| b.as_constant(x).is_some_and(|x| x.to_f64s().iter().all(|x| x.fract() == 0.0));
    // Sums of whole numbers do not round.
    if !matches!(dtype, DType::F32 | DType::F64) || is_whole(start) && is_whole(step) {
        return range(b, start, end, step);
    }
    let length = range_length(b, [start, end, step], DType::F64)?;
    let (start, step) = (single(b, "the start", start)?, single(b, "the step", step)?);
    let terms = b.compute_unchecked(&[length], |k, i| {
        k.condition(i[0].equals(0)).select(k.load(start, &[]), k.load(step, &[]))
    })?;
    b.op(Scan { kind: Reduction::Sum, axis: 0, exclusive: false, reverse: false }, &[terms])
}

/// As [`range`], but floats are computed in their own dtype, length and all, as in TensorFlow.
#[doc(hidden)]
pub fn narrow_range(b: &mut Builder, start: Value, end: Value, step: Value) -> Result<Value> {
    let dtype = Takes::Numbers.check(b, &[start, end, step])?;
    if dtype.is_int() {
        return range(b, start, end, step);
    }
    let length = range_length(b, [start, end, step], dtype)?;
    let (start, step) = (single(b, "the start", start)?, single(b, "the step", step)?);
    b.compute_unchecked(&[length], |k, i| {
        k.load(start, &[]) + unfused(k.index(i[0]).cast(dtype) * k.load(step, &[]))
    })
}

/// The length of a range of floats, computed in `dtype`.
fn range_length(b: &mut Builder, start_end_step: [Value; 3], dtype: DType) -> Result<Expr> {
    let length = map(b, &start_end_step, |_, v| {
        let [start, end, step] = [v[0], v[1], v[2]].map(|x| x.cast(dtype));
        let count = ((end - start) / step).ceil();
        count.abs().lt(f64::INFINITY).select(count.max(0), -1.0).cast(DType::I64)
    })?;
    let length = b.read_int(length)?;
    b.require(length.greater_eq(0), "a range needs finite bounds and a step other than 0", &[])?;
    Ok(length)
}

/// **Unstable.** A product that is rounded by itself, and never fused with a sum. It is for numbers
/// that become indices, where the last bit counts.
pub fn unfused(product: Scalar<'_>) -> Scalar<'_> {
    match product.dtype() {
        DType::F32 => product.bitcast(DType::U32).bitcast(DType::F32),
        DType::F64 => product.bitcast(DType::U64).bitcast(DType::F64),
        _ => product,
    }
}
