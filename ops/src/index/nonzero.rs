//! Selection by a mask, whose result's size depends on the data.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Type, Value, arity, op};

use crate::check::{call, dims_of_rank};
use crate::{cast, gather, swap_axes};

op! {
    /// The coordinates of the elements that are not zero, in row-major order, as `i64[count, rank]`.
    pub struct NonZero = "non_zero";
}

impl Op for NonZero {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let mask = cast(b, x, DType::Bool)?;
        let dims: [Expr; 2] = [b.rank(x)?.into(), b.fresh_size().into()];
        let ty = Type::tensor(DType::I64, dims);
        let by_axis = call(b, "order.true_coordinates", &[mask], &[], ty)?;
        Ok(vec![swap_axes(b, by_axis, 0, 1)?])
    }
}

/// **Unstable.** The row-major offsets of the elements of `x` that are not zero, as an `i64`
/// vector.
pub fn nonzero_offsets(b: &mut Builder, x: Value) -> Result<Value> {
    let (mask, count) = (cast(b, x, DType::Bool)?, b.fresh_size());
    call(b, "order.true", &[mask], &[], Type::tensor(DType::I64, [count]))
}

/// The slices of `x` along `axis` at which the vector `mask` is not zero. It may be shorter than the
/// axis.
pub fn compress(b: &mut Builder, x: Value, mask: Value, axis: usize) -> Result<Value> {
    dims_of_rank(b, "the mask", mask, 1)?;
    let kept = nonzero_offsets(b, mask)?;
    gather(b, x, kept, axis)
}
