//! Elementary and special functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};

use tensmith_ir::scalar::UnaryOp;
use tensmith_ir::{Builder, DType, Error, Result, Scalar, Value};
use tensmith_ops as ops;

use super::{Row, many, one};
use crate::node::Node;
use crate::promote::{Rule, promoted};

pub(super) const ROWS: &[Row] = &[
    float!("sqrt", ops::Sqrt, 1),
    float!("rsqrt", ops::Rsqrt, 1),
    float!("exp", ops::Exp, 1),
    float!("expm1 special_expm1", ops::Expm1, 1),
    float!("log", ops::Log, 1),
    float!("log1p special_log1p", ops::Log1p, 1),
    float!("sin", ops::Sin, 1),
    float!("cos", ops::Cos, 1),
    float!("tan", ops::Tan, 1),
    float!("asin arcsin", ops::Asin, 1),
    float!("acos arccos", ops::Acos, 1),
    float!("atan arctan", ops::Atan, 1),
    float!("atan2 arctan2", ops::Atan2, 2),
    float!("sinh", ops::Sinh, 1),
    float!("cosh", ops::Cosh, 1),
    float!("tanh", ops::Tanh, 1),
    float!("asinh arcsinh", ops::Asinh, 1),
    float!("acosh arccosh", ops::Acosh, 1),
    float!("atanh arctanh", ops::Atanh, 1),
    float!("erf special_erf", ops::Erf, 1),
    float!("erfc special_erfc", ops::Erfc, 1),
    float!("lgamma special_gammaln", ops::Lgamma, 1),
    float!("i0 special_i0", ops::BesselI0, 1),
    one("exp2 special_exp2", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x.like(2).pow(x))),
    // In `f64`, so that the logarithm of a power of the base is a whole number.
    one("log2", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| log2(x))),
    one("log10", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x.cast(DType::F64).log() / LN_10)),
    one("deg2rad", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x * (PI / 180.0))),
    one("rad2deg", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x * (180.0 / PI))),
    one("angle", |b, n| {
        Rule::Float
            .map(b, n, n.first()?, |[x]| x.is_nan().select(x, x.lt(0).select(x.like(PI), 0.0)))
    }),
    one("sinc special_sinc", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[x]| x.ne(0).select((x * PI).sin() / (x * PI), 1.0))
    }),
    one("hypot", |b, n| Rule::Float.map(b, n, n.first()?, |[x, y]| hypot(x, y))),
    one("logaddexp", |b, n| Rule::Float.map(b, n, n.first()?, |[x, y]| log_add_exp(x, y, 1.0))),
    one("logaddexp2", |b, n| Rule::Float.map(b, n, n.first()?, |[x, y]| log_add_exp(x, y, LN_2))),
    one("xlogy special_xlogy", |b, n| Rule::Float.map(b, n, n.first()?, |[x, y]| x_log_y(x, y))),
    one("special_xlog1py", |b, n| {
        Rule::Float
            .map(b, n, n.first()?, |[x, y]| (x.ne(0) | y.is_nan()).select(x * y.log1p(), 0.0))
    }),
    one("special_entr", |b, n| {
        Rule::Float
            .map(b, n, n.first()?, |[x]| x.lt(0).select(x.like(f64::NEG_INFINITY), -x_log_y(x, x)))
    }),
    one("logit special_logit", |b, n| {
        let margin = n.get::<Option<f64>>("eps")?.filter(|margin| *margin >= 0.0);
        Rule::Float.map(b, n, n.first()?, |[x]| {
            let x = margin.map_or(x, |eps| x.lt(eps).select(x.like(eps), x.min(1.0 - x.like(eps))));
            (x / (1.0 - x)).log()
        })
    }),
    one("special_ndtr", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[x]| erfc(x * -FRAC_1_SQRT_2) * 0.5)
    }),
    one("erfinv special_erfinv", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[y]| {
            let y = y.cast(DType::F64);
            inverse_erf(y, 1.0 - y.abs())
        })
    }),
    one("special_ndtri", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[p]| {
            let p = p.cast(DType::F64);
            inverse_erf(p * 2.0 - 1.0, p.min(1.0 - p) * 2.0) * SQRT_2
        })
    }),
    one("digamma special_digamma special_psi", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[x]| digamma(x.cast(DType::F64)))
    }),
    one("mvlgamma special_multigammaln", |b, n| {
        let order = n.get::<usize>("p").and_then(|p| super::unrolled("p", p))?;
        Rule::Float.map(b, n, n.first()?, |[x]| {
            let first = x.like((order * order - order) as f64 / 4.0 * PI.ln());
            (0..order).fold(first, |sum, n| sum + (x - n as f64 / 2.0).unary(UnaryOp::Lgamma))
        })
    }),
    one("copysign", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[x, y]| sign_bit(y).select(-x.abs(), x.abs()))
    }),
    one("ldexp", |b, n| {
        let (dtype, [x, exponent]) = (n.result_dtype()?, n.first()?);
        ops::map(b, &[x, exponent], |k, v| {
            (v[0].cast(DType::F64) * k.constant(DType::F64, 2.0).pow(v[1].cast(DType::F64)))
                .cast(dtype)
        })
    }),
    many("frexp", |b, n| {
        let mantissa = Rule::Float.map(b, n, n.first()?, |[x]| frexp(x.cast(DType::F64)).0)?;
        Ok(vec![mantissa, ops::map(b, &[n.input()?], |_, v| frexp(v[0].cast(DType::F64)).1)?])
    }),
    one("nextafter", next_after),
];

fn erfc(x: Scalar<'_>) -> Scalar<'_> {
    x.unary(UnaryOp::Erfc)
}

pub(crate) fn log2(x: Scalar<'_>) -> Scalar<'_> {
    if x.dtype() != DType::F64 {
        return x.cast(DType::F64).log() / LN_2;
    }
    let (mantissa, exponent) = frexp(x);
    mantissa.eq(0.5).select(exponent.cast(DType::F64) - 1.0, x.log() / LN_2)
}

/// The signed integer that is as wide as a float.
fn bits_type(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::I8,
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

pub(super) fn sign_bit(x: Scalar<'_>) -> Scalar<'_> {
    x.bitcast(bits_type(x.dtype())).lt(0)
}

/// `x * log(y)`, which is 0 where `x` is, unless `y` is NaN.
pub(super) fn x_log_y<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    (x.ne(0) | y.is_nan()).select(x * y.log(), 0.0)
}

fn hypot<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    let (long, short) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
    let ratio = long.ne(0).select(short / long, 0.0);
    let is_finite = x.abs().ne(f64::INFINITY) & y.abs().ne(f64::INFINITY);
    is_finite.select(long * (1.0 + ratio * ratio).sqrt(), f64::INFINITY)
}

/// `log(exp(x) + exp(y))` in the base whose natural logarithm is `unit`.
pub(super) fn log_add_exp<'s>(x: Scalar<'s>, y: Scalar<'s>, unit: f64) -> Scalar<'s> {
    let gap = x.ne(y).select((x - y).abs(), 0.0);
    x.max(y) + (gap * -unit).exp().log1p() / unit
}

/// The inverse of `erf` at `y`. `tail` is `1 - |y|`, which the caller may know more exactly.
fn inverse_erf<'s>(y: Scalar<'s>, tail: Scalar<'s>) -> Scalar<'s> {
    // Winitzki's approximation, then Newton's method: on `erf` near 0, and else on `log(erfc)`.
    const SHAPE: f64 = 0.147;
    let log = (tail * (2.0 - tail)).log();
    let middle = log * 0.5 + 2.0 / (PI * SHAPE);
    let first = ((middle * middle - log / SHAPE).sqrt() - middle).max(0).sqrt();
    let root = (0..4).fold(first, |x, _| {
        let excess = tail.gt(0.5).select(x.erf() - y.abs(), (tail / erfc(x)).log() * erfc(x));
        x - excess / ((-x * x).exp() * FRAC_2_SQRT_PI)
    });
    let root = tail.ne(0).select(root, f64::INFINITY);
    sign_bit(y).select(-root, root)
}

fn digamma(x: Scalar<'_>) -> Scalar<'_> {
    // The asymptotic series in `1 / z^2`, whose coefficients are `B(2n) / 2n`, from `z = x + 10`.
    const SERIES: [f64; 7] =
        [1. / 12., -1. / 120., 1. / 252., -1. / 240., 1. / 132., -691. / 32760., 1. / 12.];
    let right = x.lt(0).select(1.0 - x, x);
    let shifts = (0..10).fold(x.like(0), |sum, n| sum + 1.0 / (right + f64::from(n)));
    let z = right + 10.0;
    let series = SERIES.iter().rev().fold(x.like(0), |sum, &term| (sum + term) / (z * z));
    let value = x.ne(0).select(z.log() - 0.5 / z - series - shifts, -1.0 / x);
    let phase = x - x.trunc();
    let reflected = phase.ne(0).select(value - PI / (phase * PI).unary(UnaryOp::Tan), f64::NAN);
    x.lt(0).select(reflected, value)
}

/// An `f64` as a mantissa in `0.5..1` and an `i32` exponent.
fn frexp(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    const FIELD: i64 = 0x7ff << 52;
    let is_subnormal = x.abs().lt(f64::MIN_POSITIVE);
    let bits = is_subnormal.select(x * 2_f64.powi(64), x).bitcast(DType::I64);
    let exponent = ((bits & FIELD) >> 52) - is_subnormal.select(bits.like(1022 + 64), 1022);
    let mantissa = ((bits & !FIELD) | (1022_i64 << 52)).bitcast(DType::F64);
    let is_regular = x.ne(0) & x.abs().lt(f64::INFINITY);
    (is_regular.select(mantissa, x), is_regular.select(exponent, 0).cast(DType::I32))
}

fn next_after(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let inputs = promoted(b, &n.first::<_, 2>()?)?;
    let dtype = b.dtype(inputs[0])?;
    if !dtype.is_float() {
        return Err(Error::invalid(format!("expected floats, found {dtype}")));
    }
    ops::map(b, &inputs, |_, v| {
        let (x, target, bits) = (v[0], v[1], v[0].bitcast(bits_type(dtype)));
        let step = x.lt(target).eq(x.gt(0)).select(bits + 1, bits - 1).bitcast(dtype);
        let least = bits.like(1).bitcast(dtype);
        let next = x.ne(0).select(step, target.lt(0).select(-least, least));
        (x.is_nan() | target.is_nan()).select(x + target, x.eq(target).select(target, next))
    })
}
