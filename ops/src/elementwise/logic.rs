//! Comparisons, tests of floats, and operations on bits, which on booleans are the logical ones.

formulas! {
    /// `x == y`.
    Equal = "equal": Any, |x, y| x.eq(y);
    /// `x != y`.
    NotEqual = "not_equal": Any, |x, y| x.ne(y);
    /// `x < y`.
    Less = "less": Any, |x, y| x.lt(y);
    /// `x <= y`.
    LessEqual = "less_equal": Any, |x, y| x.le(y);
    /// `x > y`.
    Greater = "greater": Any, |x, y| x.gt(y);
    /// `x >= y`.
    GreaterEqual = "greater_equal": Any, |x, y| x.ge(y);
    /// Whether `x` is NaN.
    IsNan = "is_nan": Any, |x| x.is_nan();
    /// Whether `x` is an infinity.
    IsInf = "is_inf": Floats, |x| x.abs().eq(f64::INFINITY);
    /// Whether `x` is neither NaN nor an infinity.
    IsFinite = "is_finite": Floats, |x| x.abs().lt(f64::INFINITY);
    /// `x & y`.
    And = "and": Bits, |x, y| x & y;
    /// `x | y`.
    Or = "or": Bits, |x, y| x | y;
    /// `x ^ y`.
    Xor = "xor": Bits, |x, y| x ^ y;
    /// Inverts a boolean, or each bit of an integer.
    Not = "not": Bits, |x| !x;
    /// `x << y`. An amount that is negative or not below the width gives 0.
    ShiftLeft = "shift_left": Integers, |x, y| x << y;
    /// `x >> y`, keeping the sign. An amount that is negative or too large shifts everything out.
    ShiftRight = "shift_right": Integers, |x, y| x >> y;
}
