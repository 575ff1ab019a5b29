//! What a GPU needs done otherwise. Many have no `f64`s or slow ones, and none need round a quotient
//! or a root correctly.

use std::f64::consts::{FRAC_PI_4, TAU};

use tensmith_ir::scalar::{BinaryOp, Inst, InstId, UnaryOp};
use tensmith_ir::{DType, Expr, Scalar, Scope};

use super::functions::{erf, is_negative, polynomial, tanh, with_sign_of};
use super::hyperbolic::{cosh, sinh};

/// What stands for `inst` on a GPU, where that is not what stands for it on a CPU.
pub(super) fn expand<'s>(scope: &'s Scope<'s>, inst: &Inst, dtype: DType) -> Option<Scalar<'s>> {
    match (inst, dtype) {
        (&Inst::Binary(BinaryOp::Div, a, b), DType::F32 | DType::F64) => {
            let (a, b) = (scope.scalar(a), scope.scalar(b));
            Some(corrected_quotient(a / b, a, b))
        }
        (&Inst::Unary(UnaryOp::Sqrt, x), DType::F32 | DType::F64) => Some(root(scope.scalar(x))),
        (&Inst::Unary(op, x), DType::F32) => {
            let x = scope.scalar(x);
            Some(match op {
                UnaryOp::Sin => sin(x),
                UnaryOp::Cos => cos(x),
                UnaryOp::Tan => sin(x) / cos(x),
                UnaryOp::Tanh => ending_at_one(x, tanh(x), 9.1),
                UnaryOp::Erf => ending_at_one(x, erf(x), 4.0),
                // The formula would divide by a number whose reciprocal is subnormal.
                UnaryOp::Cosh => x.abs().gt(32.0).select(sinh(x).abs(), cosh(x)),
                _ => return None,
            })
        }
        _ => None,
    }
}

/// An index from data that is promised to lie below `extent`. A GPU goes on after a kernel has failed,
/// so one that such a kernel was to store can be anything, and must be clamped.
pub(super) fn index_below(scope: &Scope<'_>, index: InstId, extent: Expr) -> InstId {
    match scope.inst(index).0 {
        Inst::Checked(..) => index,
        _ => scope.scalar(index).min(scope.index(extent - 1)).max(0).id(),
    }
}

/// Keeps an odd `curve` of `x` between -1 and 1, and puts it there from `end` on.
fn ending_at_one<'s>(x: Scalar<'s>, curve: Scalar<'s>, end: f64) -> Scalar<'s> {
    (x.abs().gt(end) | curve.abs().gt(1.0)).select(with_sign_of(x, x.like(1.0)), curve)
}

/// A square root that is exact where it is whole, since models make sizes of such.
fn root(x: Scalar<'_>) -> Scalar<'_> {
    let whole = x.sqrt().unary(UnaryOp::Round);
    (whole * whole).eq(x).select(whole, x.sqrt())
}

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

fn sin(x: Scalar<'_>) -> Scalar<'_> {
    x.eq(0.0).select(x, negated_if(is_negative(x), reduced(x).sine_after(0)))
}

fn cos(x: Scalar<'_>) -> Scalar<'_> {
    reduced(x).sine_after(1)
}

/// `x` as two numbers with half of its bits each, whose products need no rounding that matters.
fn halves(x: Scalar<'_>) -> [Scalar<'_>; 2] {
    let (integer, low_bits) =
        if x.dtype() == DType::F32 { (DType::I32, 12) } else { (DType::I64, 27) };
    let high = (x.bitcast(integer) & -(1_i64 << low_bits)).bitcast(x.dtype());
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
    // That is NaN or huge if any of the three is not finite, and lacks bits if it rests on subnormals.
    let is_small = correction.abs().lt(quotient.abs() * 1e-6);
    let tiny = if a.dtype() == DType::F32 { 1e-24 } else { 1e-270 };
    (is_small & a.abs().gt(tiny) & quotient.abs().gt(tiny)).select(quotient + correction, quotient)
}
