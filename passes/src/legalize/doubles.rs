//! The exponential and the logarithm of an `f64`, and the curves that are made from them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use tensmith_ir::{DType, Scalar};

use super::functions::polynomial;

/// The leading bits of `ln 2`, few enough that its product with an exponent is exact, and the rest.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

const FRACTION_BITS: i64 = 52;
const BIAS: i64 = 1023;

/// Adding this rounds a small `f64` to an integer, which is left in the low bits.
const ROUNDER: f64 = (3_i64 << 51) as f64;

/// The terms of each series that matter after the argument has been reduced.
const EXP_TERMS: i32 = 12;
const LOG_TERMS: i32 = 10;

/// `2^n` for the integer in the low bits of `rounded`.
fn power_of_two(rounded: Scalar<'_>) -> Scalar<'_> {
    ((rounded.bitcast(DType::I64) + BIAS) << FRACTION_BITS).bitcast(DType::F64)
}

/// Writes `exp(x)` as `2^n * (1 + reduced)`, and gives `n` and `reduced`.
fn reduced_exp(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    let n = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    let factorial = |k: i32| (1..=k).map(f64::from).product::<f64>();
    let series: Vec<f64> = (2..2 + EXP_TERMS).map(|k| 1.0 / factorial(k)).collect();
    (n, (r * r).mul_add(polynomial(&series, r), r))
}

/// The power is applied in halves, so that the last product overflows or underflows as it should.
pub(super) fn exp(x: Scalar<'_>) -> Scalar<'_> {
    // Far below, a product would be subnormal on its way to 0, which is slow.
    let vanishes = x.lt(-746.0);
    let (n, reduced) = reduced_exp(vanishes.select(x.like(0.0), x).min(710.0));
    let half = n.mul_add(0.5, ROUNDER);
    let rest = n - (half - ROUNDER) + ROUNDER;
    vanishes.select(x.like(0.0), (reduced + 1.0) * power_of_two(half) * power_of_two(rest))
}

pub(super) fn expm1(x: Scalar<'_>) -> Scalar<'_> {
    // The whole power would overflow before the result does.
    let (n, reduced) = reduced_exp(x.max(-40.0).min(710.0));
    let half_scale = power_of_two(n + (ROUNDER - 1.0));
    let half = half_scale.mul_add(reduced, half_scale - 0.5);
    x.abs().lt(1e-17).select(x, half + half)
}

pub(super) fn tanh(x: Scalar<'_>) -> Scalar<'_> {
    let below = expm1(x.abs() * -2.0);
    let size = (below / (below + 2.0)).abs();
    (x.bitcast(DType::I64) & i64::MIN | size.bitcast(DType::I64)).bitcast(DType::F64)
}

/// Writes a positive, normal `x` as `2^e * m` with `m` within a factor `sqrt 2` of 1.
pub(super) fn exponent_and_mantissa(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    let least = x.like(FRAC_1_SQRT_2).bitcast(DType::I64);
    let above = x.bitcast(DType::I64) - least;
    let mantissa = ((above & ((1 << FRACTION_BITS) - 1)) + least).bitcast(DType::F64);
    ((above >> FRACTION_BITS).cast(DType::I32).cast(DType::F64), mantissa)
}

/// `log(x) + correction`, for a correction below an ulp of 1.
///
/// `x` is `2^e * (1 + f)`, and `log(1 + f)` is `2 atanh(s)` for `s = f / (2 + f)`. Since `2s` is
/// `f - s*f`, the leading term is the exact `f`, and the quotient's error is in a smaller one.
fn corrected_log<'s>(x: Scalar<'s>, correction: Option<Scalar<'s>>) -> Scalar<'s> {
    let is_subnormal = x.lt(f64::MIN_POSITIVE);
    let (exponent, mantissa) =
        exponent_and_mantissa(is_subnormal.select(x * (1_i64 << FRACTION_BITS) as f64, x));
    let exponent = exponent - is_subnormal.select(x.like(FRACTION_BITS as f64), 0.0);
    let f = mantissa - 1.0;

    let s = f / (f + 2.0);
    let series: Vec<f64> = (1..=LOG_TERMS).map(|k| 2.0 / f64::from(2 * k + 1)).collect();
    let small = correction.map_or(exponent * LN_2_LOW, |c| exponent.mul_add(LN_2_LOW, c));
    let rest = s.mul_add((s * s).mul_add(polynomial(&series, s * s), -f), small);
    let logarithm = x.lt(f64::INFINITY).select(exponent.mul_add(LN_2_HIGH, rest + f), x);
    x.gt(0.0).select(logarithm, x.eq(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN))
}

pub(super) fn log(x: Scalar<'_>) -> Scalar<'_> {
    corrected_log(x, None)
}

pub(super) fn log1p(x: Scalar<'_>) -> Scalar<'_> {
    let sum = x + 1.0;
    let lost = (x - (sum - 1.0)) / sum;
    x.eq(0.0).select(x, corrected_log(sum, Some(lost)))
}
