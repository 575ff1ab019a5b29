//! Exponentials and logarithms of an `f32`, and the curves that are made like them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use tensmith_ir::{DType, Scalar};

use super::coefficients::{ERF, EXP_HALF, EXPM1, LOG1P, SHORT_EXP2, TANH};

/// The leading bits of `ln 2`: few enough that its product with an exponent is exact.
const LN_2_HIGH: f64 = 45_426.0 / 65_536.0;
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH;
/// Adding this rounds a small `f32` to an integer, which is left in the low bits.
pub(super) const ROUNDER: f64 = (3 << 22) as f64;

/// Horner's rule. The constant term is first.
pub(super) fn polynomial<'s>(coefficients: &[f64], x: Scalar<'s>) -> Scalar<'s> {
    let terms = coefficients.iter().rev().map(|&coefficient| x.like(coefficient));
    terms.reduce(|sum, term| sum.mul_add(x, term)).unwrap_or_else(|| x.like(0.0))
}

/// Whether the sign's bit is set, as it is for negative zero.
pub(super) fn is_negative(x: Scalar<'_>) -> Scalar<'_> {
    x.bitcast(DType::I32).lt(0)
}

/// `size`, which is not negative, with the sign of `x`.
pub(super) fn with_sign_of<'s>(x: Scalar<'s>, size: Scalar<'s>) -> Scalar<'s> {
    (x.bitcast(DType::I32) & i64::from(i32::MIN) | size.bitcast(DType::I32)).bitcast(DType::F32)
}

/// Writes `x` as `n * stride * ln 2 + r`, and gives `2^(n + shift)` and `r`.
///
/// The power is 0 where `n + shift` is -127, and it must not be less.
fn reduce_by_ln2(x: Scalar<'_>, stride: f64, shift: f64) -> (Scalar<'_>, Scalar<'_>) {
    let rounder = ROUNDER + 127.0 + shift;
    let biased = x.mul_add(LOG2_E / stride, rounder);
    let n = biased - rounder;
    let r = n.mul_add(-stride * LN_2_LOW, n.mul_add(-stride * LN_2_HIGH, x));
    ((biased.bitcast(DType::I32) << 23).bitcast(DType::F32), r)
}

/// The square of `exp(x / 2)`, so that one multiplication overflows or underflows as it should.
///
/// At the lower limit the scale is exactly 0. A masked score thus never makes a subnormal, which
/// would be slow.
pub(super) fn exp(x: Scalar<'_>) -> Scalar<'_> {
    let (scale, r) = reduce_by_ln2(x.max(-254.0 * LN_2).min(89.0), 2.0, 0.0);
    let root = polynomial(EXP_HALF, r) * scale;
    root * root
}

/// `exp(x)` for an `x` of at most 0, as a softmax takes it, in fewer steps than [`exp`]. Its error is a
/// few ulps of 1 and not of the result, and what would be subnormal is mostly 0.
pub(crate) fn exp_of_distance(x: Scalar<'_>) -> Scalar<'_> {
    let (x, rounder) = (x.max(-127.0 * LN_2), ROUNDER + 127.0);
    let biased = x.mul_add(LOG2_E, rounder);
    let scale = (biased.bitcast(DType::I32) << 23).bitcast(DType::F32);
    polynomial(SHORT_EXP2, x.mul_add(LOG2_E, rounder - biased)) * scale
}

/// Writes `exp(x) * 2^shift` as `scale * (1 + reduced)`, and gives those two.
pub(super) fn scaled_exp(x: Scalar<'_>, shift: f64) -> (Scalar<'_>, Scalar<'_>) {
    let (scale, r) = reduce_by_ln2(x, 1.0, shift);
    (scale, (r * r).mul_add(polynomial(EXPM1, r), r))
}

pub(super) fn expm1(x: Scalar<'_>) -> Scalar<'_> {
    // The whole scale would overflow before the result does.
    let (half_scale, reduced) = scaled_exp(x.max(-18.0).min(89.0), -1.0);
    let half = half_scale.mul_add(reduced, half_scale - 0.5);
    x.abs().lt(1e-8).select(x, half + half)
}

/// Writes a positive, finite `x` as `2^e * m` with `m` within a factor `sqrt 2` of 1.
///
/// For any other `x`, `m` is finite and `e` is the logarithm: an infinity or NaN.
pub(super) fn exponent_and_mantissa(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    let is_subnormal = x.lt(f64::from(f32::MIN_POSITIVE));
    let bits = is_subnormal.select(x * f64::from(1 << 23), x).bitcast(DType::I32);
    let least = x.like(FRAC_1_SQRT_2).bitcast(DType::I32);
    let above = bits - least;
    let mantissa = ((above & 0x7f_ffff) + least).bitcast(DType::F32);
    let exponent = (above >> 23).cast(DType::F32) - is_subnormal.select(x.like(23.0), 0.0);
    let exponent = x.lt(f64::INFINITY).select(exponent, x);
    let outside = x.eq(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN);
    (x.gt(0.0).select(exponent, outside), mantissa)
}

/// `log(x) + correction`, for a correction below an ulp of 1.
fn corrected_log<'s>(x: Scalar<'s>, correction: Option<Scalar<'s>>) -> Scalar<'s> {
    let (exponent, mantissa) = exponent_and_mantissa(x);
    let f = mantissa - 1.0;
    let small = correction.map_or(exponent * LN_2_LOW, |c| exponent.mul_add(LN_2_LOW, c));
    exponent.mul_add(LN_2_HIGH, (f * f).mul_add(polynomial(LOG1P, f), small) + f)
}

pub(super) fn log(x: Scalar<'_>) -> Scalar<'_> {
    corrected_log(x, None)
}

pub(super) fn log1p(x: Scalar<'_>) -> Scalar<'_> {
    let sum = x + 1.0;
    let lost = (x - (sum - 1.0)) / sum;
    let logarithm = corrected_log(sum, Some(lost.eq(lost).select(lost, 0.0)));
    x.eq(0.0).select(x, logarithm)
}

/// `y / sqrt(1 + y^2)` for an odd polynomial `y`.
///
/// The quotient never passes 1 and reaches it exactly, and as it nears 1 the error of `y` stops
/// mattering. So one short polynomial serves for every `x`.
fn s_curve<'s>(coefficients: &[f64], x: Scalar<'s>) -> Scalar<'s> {
    let x = x.max(-16.0).min(16.0);
    let y = polynomial(coefficients, x * x) * x;
    y / y.mul_add(y, 1.0).sqrt()
}

pub(super) fn tanh(x: Scalar<'_>) -> Scalar<'_> {
    s_curve(TANH, x)
}

pub(super) fn erf(x: Scalar<'_>) -> Scalar<'_> {
    s_curve(ERF, x)
}
