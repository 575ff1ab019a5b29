//! Trigonometric functions of an `f32`, and their inverses.

use std::f64::consts::{FRAC_PI_2, PI};

use tensmith_ir::{DType, Scalar};

use super::coefficients::{ASIN, ATAN, SINE, TURNS_PER_RADIAN};
use super::functions::{is_negative, polynomial, with_sign_of};

/// An angle as an `f64` number of turns from about -1/2 to 1/2. Whole turns are dropped from exact
/// partial products, so it is right for the largest `f32` too.
fn turns(radians: Scalar<'_>) -> Scalar<'_> {
    let x = radians.cast(DType::F64);
    let (first, pieces) = (x * TURNS_PER_RADIAN[0], &TURNS_PER_RADIAN[1..]);
    pieces.iter().fold(first, |sum, &piece| x.mul_add(piece, sum - sum.round()))
}

/// The sine of at most a quarter turn either way, in `f64`.
pub(super) fn sine_of_turns(t: Scalar<'_>) -> Scalar<'_> {
    polynomial(SINE, t * t) * t
}

fn wide_sin(x: Scalar<'_>) -> Scalar<'_> {
    let t = turns(x);
    let mirrored = t.lt(0.0).select(t.like(-0.5), 0.5) - t;
    sine_of_turns(t.abs().le(0.25).select(t, mirrored))
}

fn wide_cos(x: Scalar<'_>) -> Scalar<'_> {
    sine_of_turns(0.25 - turns(x).abs())
}

pub(super) fn sin(x: Scalar<'_>) -> Scalar<'_> {
    x.eq(0.0).select(x, wide_sin(x).cast(DType::F32))
}

pub(super) fn cos(x: Scalar<'_>) -> Scalar<'_> {
    wide_cos(x).cast(DType::F32)
}

pub(super) fn tan(x: Scalar<'_>) -> Scalar<'_> {
    x.eq(0.0).select(x, (wide_sin(x) / wide_cos(x)).cast(DType::F32))
}

/// `whole - part`, with the bits of `whole` that an `f32` lacks.
fn subtracted_from(whole: f64, part: Scalar<'_>) -> Scalar<'_> {
    let high = f64::from(whole as f32);
    ((whole - high) - part) + high
}

/// `x + x^3 * p(x^2)`, given `x^2`.
fn odd_series<'s>(coefficients: &[f64], x: Scalar<'s>, square: Scalar<'s>) -> Scalar<'s> {
    (x * square).mul_add(polynomial(coefficients, square), x)
}

/// The angle of a point whose coordinates are not negative, from the lesser over the greater.
fn first_quadrant<'s>(is_steep: Scalar<'s>, ratio: Scalar<'s>) -> Scalar<'s> {
    let angle = odd_series(ATAN, ratio, ratio * ratio);
    is_steep.select(subtracted_from(FRAC_PI_2, angle), angle)
}

pub(super) fn atan(x: Scalar<'_>) -> Scalar<'_> {
    let (size, is_steep) = (x.abs(), x.abs().gt(1.0));
    with_sign_of(x, first_quadrant(is_steep, is_steep.select(1.0 / size, size)))
}

pub(super) fn atan2<'s>(y: Scalar<'s>, x: Scalar<'s>) -> Scalar<'s> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.gt(run);
    let ratio = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two zeros and two infinities have no quotient, but C gives them angles.
    let ratio = rise.eq(run).select(rise.eq(0.0).select(rise, 1.0), ratio);
    let angle = first_quadrant(is_steep, ratio);
    with_sign_of(y, is_negative(x).select(subtracted_from(PI, angle), angle))
}

/// Whether `|x|` is over a half, and then half of `acos |x|`; otherwise `asin |x|`.
fn small_arcsine(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    let (size, is_large) = (x.abs(), x.abs().gt(0.5));
    let square = is_large.select((1.0 - size) * 0.5, size * size);
    (is_large, odd_series(ASIN, is_large.select(square.sqrt(), size), square))
}

pub(super) fn asin(x: Scalar<'_>) -> Scalar<'_> {
    let (is_large, angle) = small_arcsine(x);
    with_sign_of(x, is_large.select(subtracted_from(FRAC_PI_2, angle + angle), angle))
}

pub(super) fn acos(x: Scalar<'_>) -> Scalar<'_> {
    let (is_large, angle) = small_arcsine(x);
    let near_an_end = x.lt(0.0).select(subtracted_from(PI, angle + angle), angle + angle);
    is_large.select(near_an_end, subtracted_from(FRAC_PI_2, with_sign_of(x, angle)))
}
