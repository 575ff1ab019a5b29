//! What a GPU needs done otherwise. Many have no `f64`s or slow ones, and none need round a quotient
//! correctly.

use std::f64::consts::{FRAC_PI_4, TAU};

use tensmith_ir::{DType, Scalar};

use super::functions::{is_negative, polynomial};

/// The bits of `1 / 2pi`, from 32 places before its point on.
const TURNS_PER_RADIAN: [i64; 8] =
    [0, 0x28be_60db, 0x9391_054a, 0x7f09_d5f4, 0x7d4d_3770, 0x36d8_a566, 0x4f10_e410, 0x7f94_58ea];

/// Taylor's series in `x^2`, which up to an eighth of a turn are good to the last bit.
const SINE: &[f64] = &[-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
const COSINE: &[f64] = &[1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];

/// An angle's magnitude, as a number of quarter turns and the sine and cosine of the rest.
struct Reduced<'s> {
    quarters: Scalar<'s>,
    sine: Scalar<'s>,
    cosine: Scalar<'s>,
}

/// `|x|` is an integer of 24 bits times a power of two. That power picks 96 bits of `1 / 2pi`: earlier
/// ones would give whole turns, and later ones too little to matter. Their product wraps as turns do.
fn turns(x: Scalar<'_>) -> Scalar<'_> {
    let bits = x.abs().bitcast(DType::U32);
    let (whole, place) =
        ((bits & 0x7f_ffff | 0x80_0000).cast(DType::U64), (bits >> 23) - (150 - 32));
    let word = |n: usize| {
        let choices = (1..5).map(|first| (first, bits.like(TURNS_PER_RADIAN[first as usize + n])));
        choices.fold(bits.like(TURNS_PER_RADIAN[n]), |other, (first, own)| {
            (place >> 5).eq(first as i64).select(own, other)
        })
    };
    let shift = place & 31;
    let product = |n: usize| {
        (word(n) << shift | word(n + 1) >> (shift.like(32) - shift)).cast(DType::U64) * whole
    };
    (product(0) << 32) + product(1) + (product(2) >> 32)
}

fn reduced(x: Scalar<'_>) -> Reduced<'_> {
    let (turns, size) = (turns(x), x.abs());
    let quarters = (turns + (1_i64 << 61)) >> 62;
    let rest =
        (turns - (quarters << 62)).bitcast(DType::I64).cast(DType::F32) * (TAU / 2_f64.powi(64));
    let is_large = size.gt(FRAC_PI_4);
    let rest = size.eq(f64::INFINITY).select(x.like(f64::NAN), is_large.select(rest, size));
    let square = rest * rest;
    Reduced {
        quarters: is_large.select(quarters.cast(DType::U32), 0),
        sine: (rest * square).mul_add(polynomial(SINE, square), rest),
        cosine: polynomial(COSINE, square),
    }
}

fn negated_if<'s>(condition: Scalar<'s>, x: Scalar<'s>) -> Scalar<'s> {
    condition.select(-x, x)
}

impl<'s> Reduced<'s> {
    /// The sine of the angle and so many more quarter turns.
    fn sine_after(&self, more: i64) -> Scalar<'s> {
        let quarters = self.quarters + more;
        negated_if((quarters & 2).ne(0), (quarters & 1).ne(0).select(self.cosine, self.sine))
    }
}

pub(super) fn sin(x: Scalar<'_>) -> Scalar<'_> {
    x.eq(0.0).select(x, negated_if(is_negative(x), reduced(x).sine_after(0)))
}

pub(super) fn cos(x: Scalar<'_>) -> Scalar<'_> {
    reduced(x).sine_after(1)
}

pub(super) fn tan(x: Scalar<'_>) -> Scalar<'_> {
    sin(x) / cos(x)
}

/// `x` as two numbers of 12 bits each, whose products are exact.
fn halves(x: Scalar<'_>) -> [Scalar<'_>; 2] {
    let high = (x.bitcast(DType::I32) & -(1_i64 << 12)).bitcast(DType::F32);
    [high, x - high]
}

/// Corrects a `quotient` of `a / b` that is a few ulps off, so that `floor(6 / 3)` is 2. The rest
/// `a - quotient * b` is found from halves, since a GPU need not fuse a product and a sum either.
pub(super) fn corrected_quotient<'s>(
    quotient: Scalar<'s>,
    a: Scalar<'s>,
    b: Scalar<'s>,
) -> Scalar<'s> {
    let ([high, low], [b_high, b_low]) = (halves(quotient), halves(b));
    let correction = (a - high * b_high - high * b_low - low * b_high - low * b_low) / b;
    // That is NaN or huge if any of the three is not finite.
    let is_small = correction.abs().lt(quotient.abs() * 1e-6);
    is_small.select(quotient + correction, quotient)
}
