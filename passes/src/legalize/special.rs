//! Functions of `f32`s that lose too many digits in `f32`, and so are computed in `f64`.

use std::f64::consts::{LN_2, LOG2_E, PI, TAU};

use tensmith_ir::{DType, Scalar};

use super::angles::sine_of_turns;
use super::coefficients::{ERFC, LGAMMA};
use super::doubles::exponent_and_mantissa;
use super::functions::{polynomial, with_sign_of};
use super::power::{exp2, log2};

/// From here on Stirling's series is good enough with these terms, in `1 / x^2`.
const STIRLING_FROM: i64 = 8;
const STIRLING: &[f64] = &[1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0];

/// The bits of a quotient whose product with an `f32` is exact in `f64`, with some to spare.
const QUOTIENT_BITS: i32 = 26;

/// The largest `f32` is less than the least times 2 to this power.
const MAX_QUOTIENT_BITS: i32 = 277;

pub(super) fn erfc(x: Scalar<'_>) -> Scalar<'_> {
    let size = x.abs().min(11.0).cast(DType::F64);
    let t = 2.0 / (size + 2.0);
    let tail = exp2(size * size * -LOG2_E) * polynomial(ERFC, t) * t;
    x.cast(DType::F64).lt(0.0).select(2.0 - tail, tail).cast(DType::F32)
}

/// The natural logarithm of a positive, normal `f64`.
fn log(x: Scalar<'_>) -> Scalar<'_> {
    let (exponent, mantissa) = exponent_and_mantissa(x);
    log2(exponent, mantissa) * LN_2
}

/// A small argument is raised until Stirling's series holds, and a negative one is reflected. Near
/// the zeros at 1 and 2 that would cancel, so a polynomial takes over.
pub(super) fn lgamma(x: Scalar<'_>) -> Scalar<'_> {
    let wide = x.cast(DType::F64);
    let (size, is_reflected) = (wide.abs(), wide.lt(0.0));
    let is_small = size.lt(STIRLING_FROM);
    let raised = is_small.select(size + STIRLING_FROM, size);
    let factors = is_small.select((1..STIRLING_FROM).fold(size, |all, n| all * (size + n)), 1.0);
    let inverse = 1.0 / raised;
    let series = polynomial(STIRLING, inverse * inverse).mul_add(inverse, TAU.ln() / 2.0);
    let stirling = (raised - 0.5).mul_add(log(raised), series - raised);

    let sine = sine_of_turns((size - size.round()).abs() * 0.5);
    let rest = stirling - log(factors * is_reflected.select(PI / (size * sine), 1.0));
    let near_zeros = (wide - 1.0) * (wide - 2.0) * polynomial(LGAMMA, wide - 1.5);
    let is_near = (wide - 1.5).abs().lt(0.625);
    // The absolute value makes the zero at 1 a positive one.
    let near_zeros = near_zeros.eq(0.0).select(near_zeros.abs(), near_zeros);
    let result = is_near.select(near_zeros, is_reflected.select(-rest, rest)).cast(DType::F32);
    let is_infinite = (x.le(0.0) & x.round().eq(x)) | x.eq(f64::INFINITY);
    is_infinite.select(x.like(f64::INFINITY), result)
}

/// C's `fmod`, exactly: a long division, in digits of [`QUOTIENT_BITS`]. A digit that is off by one
/// is made up for by the next.
pub(super) fn remainder<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    let (mut rest, divisor) = (x.abs().cast(DType::F64), y.abs().cast(DType::F64));
    let inverse = 1.0 / divisor;
    let known = y.const_bits().map(|bits| DType::F32.decode(bits).abs()).filter(|y| y.is_normal());
    let bits = known.map_or(MAX_QUOTIENT_BITS, |y| 128 - y.log2().floor() as i32);
    for digit in (0..=bits / QUOTIENT_BITS).rev() {
        let unit = 2_f64.powi(digit * QUOTIENT_BITS);
        rest = (rest * (inverse / unit)).round().mul_add(divisor * -unit, rest);
    }
    let rest = rest.lt(0.0).select(rest + divisor, rest).cast(DType::F32);
    x.abs().lt(y.abs()).select(x, with_sign_of(x, rest.abs()))
}
