//! Arithmetic. Integers wrap, and dividing one by zero is an error.

use tensmith_ir::Scalar;

formulas! {
    /// `x + y`.
    Add = "add": Numbers, |x, y| x + y;
    /// `x - y`.
    Sub = "sub": Numbers, |x, y| x - y;
    /// `x * y`.
    Mul = "mul": Numbers, |x, y| x * y;
    /// `x / y`, which truncates on integers.
    Div = "div": Numbers, |x, y| x / y;
    /// Python's `x // y`.
    FloorDiv = "floor_div": Numbers, |x, y| floor_div(x, y);
    /// The remainder with the sign of `x`.
    Rem = "rem": Numbers, |x, y| x % y;
    /// The remainder with the sign of `y`.
    FloorMod = "floor_mod": Numbers, |x, y| rounds_up(x, y).select(x % y + y, x % y);
    /// The smaller of the two; NaN if either is.
    Min = "min": Any, |x, y| x.min(y);
    /// The larger of the two; NaN if either is.
    Max = "max": Any, |x, y| x.max(y);
    /// `min(max(x, low), high)`, on the inputs `x, low, high`.
    Clamp = "clamp": Numbers, |x, low, high| x.max(low).min(high);
    /// `-x`.
    Neg = "neg": Numbers, |x| -x;
    /// The absolute value.
    Abs = "abs": Numbers, |x| x.abs();
    /// 1 or -1 by the sign; zero and NaN stay.
    Sign = "sign": Numbers, |x| x.gt(0).select(x.like(1), x.lt(0).select(x.like(-1), x));
    /// `1 / x`.
    Reciprocal = "reciprocal": Floats, |x| 1.0 / x;
    /// Rounds down.
    Floor = "floor": Numbers, |x| whole(x, Scalar::floor);
    /// Rounds up.
    Ceil = "ceil": Numbers, |x| whole(x, Scalar::ceil);
    /// Rounds towards zero.
    Trunc = "trunc": Numbers, |x| whole(x, Scalar::trunc);
    /// Rounds to the nearest integer, with ties to even.
    Round = "round": Numbers, |x| whole(x, Scalar::round);
}

fn whole<'s>(x: Scalar<'s>, round: fn(Scalar<'s>) -> Scalar<'s>) -> Scalar<'s> {
    if x.dtype().is_float() { round(x) } else { x }
}

/// Whether truncating `x / y` rounds it up.
fn rounds_up<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    let remainder = x % y;
    remainder.ne(0) & (remainder.lt(0) ^ y.lt(0))
}

fn floor_div<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    let excess = rounds_up(x, y).cast(x.dtype());
    if x.dtype().is_int() {
        return x / y - excess;
    }
    // `floor(x / y)` is one too many where the division rounds up to an integer, as `1 / 0.1` does.
    let quotient = ((x - x % y) / y - excess).round();
    y.eq(0).select(x / y, quotient.eq(0).select(x / y * 0.0, quotient))
}
