//! Powers of integers and of `f32`s, and the constant powers that are a few instructions.

use tensmith_ir::{DType, Scalar};

use super::coefficients::{EXP2, LOG2};
use super::functions::{exponent_and_mantissa, is_negative, polynomial};

/// Adding this rounds a small `f64` to an integer, and leaves that plus the exponent's bias in the
/// low bits.
const ROUNDER: f64 = ((3_i64 << 51) + 1023) as f64;

/// `base` to the power `exponent`, unless that is left to the maths library.
pub(super) fn power<'s>(base: Scalar<'s>, exponent: Scalar<'s>) -> Option<Scalar<'s>> {
    let dtype = base.dtype();
    if dtype.is_int() {
        return Some(integer_power(base, exponent));
    }
    match exponent.const_bits().map(|bits| dtype.decode(bits)) {
        Some(1.0) => Some(base),
        Some(2.0) => Some(base * base),
        Some(3.0) => Some(base * base * base),
        Some(-1.0) => Some(1.0 / base),
        // The root differs from the power at negative zero and at negative infinity.
        Some(0.5) => Some(base.ne(f64::NEG_INFINITY).select(base.sqrt().abs(), f64::INFINITY)),
        _ => (dtype == DType::F32).then(|| float_power(base, exponent)),
    }
}

/// Squares and multiplies for each bit of the exponent. A constant leaves only the needed steps.
fn integer_power<'s>(base: Scalar<'s>, exponent: Scalar<'s>) -> Scalar<'s> {
    let (mut power, mut square) = (base.like(1), base);
    for bit in 0..i64::from(base.dtype().bits()) {
        power = (exponent >> bit & 1).ne(0).select(power * square, power);
        square = square * square;
    }
    // For a base of 1 or -1 only the exponent's parity counts, which its sign does not change.
    exponent.lt(0).select(base.abs().eq(1).select(power, 0), power)
}

/// The logarithm of `2^exponent * mantissa` in `f64`, for a mantissa within a factor `sqrt 2` of 1.
pub(super) fn log2<'s>(exponent: Scalar<'s>, mantissa: Scalar<'s>) -> Scalar<'s> {
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    polynomial(LOG2, s * s).mul_add(s, exponent)
}

/// `2^x` in `f64`, with the digits and a little more than the range of an `f32`.
pub(super) fn exp2(x: Scalar<'_>) -> Scalar<'_> {
    let x = x.max(-200.0).min(200.0);
    let biased = x + ROUNDER;
    let scale = (biased.bitcast(DType::I64) << 52).bitcast(DType::F64);
    polynomial(EXP2, x - (biased - ROUNDER)) * scale
}

/// `2^(y * log2 |x|)` in `f64`, since the product needs more bits than the result; then C's rules.
fn float_power<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    let (exponent, mantissa) = exponent_and_mantissa(x.abs());
    let logarithm = log2(exponent.cast(DType::F64), mantissa.cast(DType::F64));
    let magnitude = exp2(logarithm * y.cast(DType::F64)).cast(DType::F32);
    let magnitude = (y.ne(0.0) & x.abs().ne(1.0)).select(magnitude, 1.0);

    let (is_whole, half) = (y.trunc().eq(y), y * 0.5);
    let is_negated = is_whole & half.trunc().ne(half) & is_negative(x);
    let is_complex = !is_whole & x.lt(0.0) & x.ne(f64::NEG_INFINITY);
    is_complex.select(x.like(f64::NAN), is_negated.select(-magnitude, magnitude))
}
