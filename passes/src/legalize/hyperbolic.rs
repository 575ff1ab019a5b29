//! Hyperbolic functions of an `f32` other than `tanh`, and the inverses of all.

use std::f64::consts::LN_2;

use tensmith_ir::Scalar;

use super::functions::{log1p, scaled_exp, with_sign_of};

/// Beside a number of this size 1 is lost, and its square is still finite.
const HUGE: f64 = (1 << 26) as f64;

/// A quarter of `exp |x| - 1`, which overflows no sooner than half of it.
fn quarter_expm1(x: Scalar<'_>) -> Scalar<'_> {
    let (scale, reduced) = scaled_exp(x.abs().min(89.7), -2.0);
    scale.mul_add(reduced, scale - 0.25)
}

pub(super) fn sinh(x: Scalar<'_>) -> Scalar<'_> {
    let quarter = quarter_expm1(x);
    let size = (quarter / (quarter + 0.25)).mul_add(0.5, quarter + quarter);
    x.abs().lt(1e-8).select(x, with_sign_of(x, size))
}

pub(super) fn cosh(x: Scalar<'_>) -> Scalar<'_> {
    let quarter = quarter_expm1(x);
    (quarter / (quarter + 0.25)).mul_add(quarter + quarter, 1.0)
}

/// `log1p(excess)`, unless `x` is so large that this is `log(2x)`.
fn inverse<'s>(x: Scalar<'s>, excess: Scalar<'s>) -> Scalar<'s> {
    let is_huge = x.gt(HUGE);
    log1p(is_huge.select(x, excess)) + is_huge.select(x.like(LN_2), 0.0)
}

pub(super) fn asinh(x: Scalar<'_>) -> Scalar<'_> {
    let (size, square) = (x.abs(), x * x);
    with_sign_of(x, inverse(size, size + square / ((square + 1.0).sqrt() + 1.0)))
}

pub(super) fn acosh(x: Scalar<'_>) -> Scalar<'_> {
    let above = x - 1.0;
    let excess = above + above.mul_add(above, above + above).sqrt();
    x.ge(1.0).select(inverse(x, excess), f64::NAN)
}

pub(super) fn atanh(x: Scalar<'_>) -> Scalar<'_> {
    let size = x.abs();
    with_sign_of(x, log1p((size + size) / (1.0 - size)) * 0.5)
}
