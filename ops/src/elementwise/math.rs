//! The elementary and special functions of floats.

use tensmith_ir::scalar::{BinaryOp, UnaryOp};

formulas! {
    /// `1 / sqrt(x)`.
    Rsqrt = "rsqrt": Floats, |x| 1.0 / x.sqrt();
    /// The angle of the point `(x, y)`, on the inputs `y, x`.
    Atan2 = "atan2": Floats, |y, x| y.binary(BinaryOp::Atan2, x);
    /// The square root.
    Sqrt = "sqrt": Floats, |x| x.unary(UnaryOp::Sqrt);
    /// The exponential.
    Exp = "exp": Floats, |x| x.unary(UnaryOp::Exp);
    /// `exp(x) - 1`, accurate near 0.
    Expm1 = "expm1": Floats, |x| x.unary(UnaryOp::Expm1);
    /// The natural logarithm.
    Log = "log": Floats, |x| x.unary(UnaryOp::Log);
    /// `log(1 + x)`, accurate near 0.
    Log1p = "log1p": Floats, |x| x.unary(UnaryOp::Log1p);
    /// The sine.
    Sin = "sin": Floats, |x| x.unary(UnaryOp::Sin);
    /// The cosine.
    Cos = "cos": Floats, |x| x.unary(UnaryOp::Cos);
    /// The tangent.
    Tan = "tan": Floats, |x| x.unary(UnaryOp::Tan);
    /// The inverse sine.
    Asin = "asin": Floats, |x| x.unary(UnaryOp::Asin);
    /// The inverse cosine.
    Acos = "acos": Floats, |x| x.unary(UnaryOp::Acos);
    /// The inverse tangent.
    Atan = "atan": Floats, |x| x.unary(UnaryOp::Atan);
    /// The hyperbolic sine.
    Sinh = "sinh": Floats, |x| x.unary(UnaryOp::Sinh);
    /// The hyperbolic cosine.
    Cosh = "cosh": Floats, |x| x.unary(UnaryOp::Cosh);
    /// The hyperbolic tangent.
    Tanh = "tanh": Floats, |x| x.unary(UnaryOp::Tanh);
    /// The inverse hyperbolic sine.
    Asinh = "asinh": Floats, |x| x.unary(UnaryOp::Asinh);
    /// The inverse hyperbolic cosine.
    Acosh = "acosh": Floats, |x| x.unary(UnaryOp::Acosh);
    /// The inverse hyperbolic tangent.
    Atanh = "atanh": Floats, |x| x.unary(UnaryOp::Atanh);
    /// The error function.
    Erf = "erf": Floats, |x| x.unary(UnaryOp::Erf);
    /// `1 - erf(x)`, accurate for large `x`.
    Erfc = "erfc": Floats, |x| x.unary(UnaryOp::Erfc);
    /// The logarithm of the gamma function's magnitude.
    Lgamma = "lgamma": Floats, |x| x.unary(UnaryOp::Lgamma);
}
