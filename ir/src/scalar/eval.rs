//! What each scalar instruction means. Numbers are bits, as [`DType::encode`] gives them.
//!
//! Floats are computed in `f64` and rounded once, which makes this the reference for kernels.

use tensmith_runtime::DType;

use super::{BinaryOp, UnaryOp};

/// Applies `op` to a number of `dtype`.
pub fn unary(op: UnaryOp, dtype: DType, a: u64) -> u64 {
    if dtype == DType::Bool {
        return if op == UnaryOp::Not { a ^ 1 } else { a };
    }
    if dtype.is_int() {
        let a = dtype.decode_int(a);
        return dtype.encode_int(match op {
            UnaryOp::Neg => -a,
            UnaryOp::Abs => a.abs(),
            UnaryOp::Not => !a,
            _ => a,
        });
    }
    let function: fn(f64) -> f64 = match op {
        UnaryOp::Neg => |a| -a,
        UnaryOp::Abs => f64::abs,
        UnaryOp::Not => |a| a,
        UnaryOp::Sqrt => f64::sqrt,
        UnaryOp::Floor => f64::floor,
        UnaryOp::Ceil => f64::ceil,
        UnaryOp::Trunc => f64::trunc,
        UnaryOp::Round => f64::round_ties_even,
        UnaryOp::Exp => libm::exp,
        UnaryOp::Expm1 => libm::expm1,
        UnaryOp::Log => libm::log,
        UnaryOp::Log1p => libm::log1p,
        UnaryOp::Sin => libm::sin,
        UnaryOp::Cos => libm::cos,
        UnaryOp::Tan => libm::tan,
        UnaryOp::Asin => libm::asin,
        UnaryOp::Acos => libm::acos,
        UnaryOp::Atan => libm::atan,
        UnaryOp::Sinh => libm::sinh,
        UnaryOp::Cosh => libm::cosh,
        UnaryOp::Tanh => libm::tanh,
        UnaryOp::Asinh => libm::asinh,
        // The library gives a number for some negative arguments.
        UnaryOp::Acosh => |a| if a < 1.0 { f64::NAN } else { libm::acosh(a) },
        UnaryOp::Atanh => libm::atanh,
        UnaryOp::Erf => libm::erf,
        UnaryOp::Erfc => libm::erfc,
        UnaryOp::Lgamma => libm::lgamma,
    };
    dtype.encode(function(dtype.decode(a)))
}

/// Applies `op` to two numbers of `dtype`.
pub fn binary(op: BinaryOp, dtype: DType, a: u64, b: u64) -> u64 {
    if dtype.is_float() {
        return float_binary(op, dtype, dtype.decode(a), dtype.decode(b));
    }
    let (a, b) = (dtype.decode_int(a), dtype.decode_int(b));
    let shift = u32::try_from(b).ok().filter(|&amount| amount < dtype.bits());
    dtype.encode_int(match op {
        BinaryOp::Eq => return u64::from(a == b),
        BinaryOp::Ne => return u64::from(a != b),
        BinaryOp::Lt => return u64::from(a < b),
        BinaryOp::Le => return u64::from(a <= b),
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div => a.checked_div(b).unwrap_or(0),
        BinaryOp::Rem => a.checked_rem(b).unwrap_or(0),
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Pow => integer_power(a, b),
        BinaryOp::Atan2 => 0,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => shift.map_or(0, |amount| a.wrapping_shl(amount)),
        BinaryOp::Shr => a >> shift.unwrap_or(127),
    })
}

fn float_binary(op: BinaryOp, dtype: DType, a: f64, b: f64) -> u64 {
    dtype.encode(match op {
        BinaryOp::Eq => return u64::from(a == b),
        BinaryOp::Ne => return u64::from(a != b),
        BinaryOp::Lt => return u64::from(a < b),
        BinaryOp::Le => return u64::from(a <= b),
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Rem => a % b,
        BinaryOp::Min if b < a || b.is_nan() => b,
        BinaryOp::Max if b > a || b.is_nan() => b,
        BinaryOp::Pow => libm::pow(a, b),
        BinaryOp::Atan2 => libm::atan2(a, b),
        _ => a,
    })
}

fn integer_power(mut base: i128, mut exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    exponent = exponent.abs();
    let mut power = 1_i128;
    while exponent > 0 {
        if exponent & 1 == 1 {
            power = power.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    power
}

/// `a * b + c`.
pub fn mul_add(dtype: DType, a: u64, b: u64, c: u64) -> u64 {
    dtype.encode(libm::fma(dtype.decode(a), dtype.decode(b), dtype.decode(c)))
}

/// Converts a number, as [`Scalar::cast`](super::Scalar::cast) describes.
pub fn cast(from: DType, to: DType, a: u64) -> u64 {
    if from == to {
        a
    } else if to == DType::Bool {
        u64::from(from.decode(a) != 0.0)
    } else if to.is_float() && to.size() < 4 && from != DType::F32 {
        cast(DType::F32, to, cast(from, DType::F32, a))
    } else if !from.is_float() {
        to.encode_int(from.decode_int(a))
    } else if to.is_int() && to.size() < 4 {
        cast(DType::I32, to, cast(from, DType::I32, a))
    } else {
        to.encode(from.decode(a))
    }
}
