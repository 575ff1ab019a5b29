//! Powers.

use tensmith_ir::{Builder, Op, Result, Scalar, Value, arity, op};

use crate::check::Takes;
use crate::map_wide;

op! {
    /// `x` to the power `y`: C's `pow` on floats, and exact but wrapping on integers, where a
    /// negative exponent gives 0 unless the base is 1 or -1.
    pub struct Pow = "pow";
}

impl Op for Pow {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [_, y] = arity(inputs)?;
        let dtype = Takes::Numbers.check(b, inputs)?;
        let constant = b.as_constant(y).filter(|y| y.len() == 1).map(|y| dtype.decode(y.bits(0)));
        let constant =
            constant.filter(|exponent| dtype.is_float() || (0.0..=3.0).contains(exponent));
        Ok(vec![map_wide(b, inputs, |_, v| match constant {
            Some(exponent) => power(v[0], exponent),
            None => v[0].pow(v[1]),
        })?])
    }
}

/// `x`, which is already widened, to a constant power. The common small exponents cost a
/// multiplication or two, and keep `pow`'s results for zeros, infinities and NaN.
pub fn power(x: Scalar<'_>, exponent: f64) -> Scalar<'_> {
    let root = || x.eq(f64::NEG_INFINITY).select(x, x.sqrt()).abs();
    match exponent {
        0.0 => x.like(1),
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        _ if !x.dtype().is_float() => x.pow(exponent),
        -1.0 => 1.0 / x,
        -2.0 => 1.0 / x / x,
        0.5 => root(),
        -0.5 => 1.0 / root(),
        _ => x.pow(exponent),
    }
}
