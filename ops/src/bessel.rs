//! Bessel functions.

use std::f64::consts::PI;

use tensmith_ir::scalar::UnaryOp;
use tensmith_ir::{Builder, DType, Op, Reduction, Result, Value, arity, op};

use crate::cast;
use crate::check::Takes;

op! {
    /// The modified Bessel function of the first kind and order 0.
    pub struct BesselI0 = "bessel_i0";
}

impl Op for BesselI0 {
    /// It is the mean of `exp(x cos t)` over half a turn. With `n` midpoints, the relative error is
    /// about `2 exp(-2n² / x)`, which must be small for every `x` whose result the dtype can hold.
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let points: i64 = if dtype == DType::F64 { 128 } else { 32 };
        let mean =
            b.reduce_unchecked(Reduction::Sum, &b.dims(x)?, &[points.into()], |k, i, point| {
                let angle = (k.index(point[0]).cast(DType::F64) + 0.5) * (PI / points as f64);
                let x = k.load(x, i).cast(DType::F64);
                // Dividing inside keeps the terms finite for as long as the result is.
                (x * angle.unary(UnaryOp::Cos) - (points as f64).ln()).exp()
            })?;
        Ok(vec![cast(b, mean, dtype)?])
    }
}
