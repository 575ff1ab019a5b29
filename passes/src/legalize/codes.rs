//! Casts of floats that have been clamped to a narrow integer's range, as every quantisation does.
//!
//! A general cast must saturate. Such a float needs only an addition, which leaves it in the low bits.

use tensmith_ir::scalar::{BinaryOp, Inst, UnaryOp};
use tensmith_ir::{DType, Scalar};

use super::functions::ROUNDER;

/// `x` as an integer `to` of 8 or 16 bits, if it is an `f32` between constants that `to` can hold.
pub(super) fn narrow(x: Scalar<'_>, to: DType) -> Option<Scalar<'_>> {
    let (least, greatest) = to.int_range().filter(|_| matches!(to.bits(), 8 | 16))?;
    let (raised, high) = bounded(x, BinaryOp::Min)?;
    let (free, low) = bounded(raised, BinaryOp::Max)?;
    let fits = least as f64 <= low && low <= 0.0 && 0.0 <= high && high <= greatest as f64;
    if !fits || low.fract() != 0.0 || high.fract() != 0.0 {
        return None;
    }
    let whole = if is_whole(free) { free } else { free.trunc() };
    // NaN is cast to 0, and takes the other side of every comparison.
    let number = if low == 0.0 { whole } else { whole.eq(whole).select(whole, 0) };
    let raised = number.gt(low).select(number, low);
    Some((raised.lt(high).select(raised, high) + ROUNDER).bitcast(DType::I32).cast(to))
}

/// `code` as an `f32`, if [`narrow`] has just made it.
pub(super) fn widen(code: Scalar<'_>) -> Option<Scalar<'_>> {
    let k = code.scope();
    let (Inst::Cast(bits), dtype) = k.inst(code.id()) else { return None };
    let (Inst::Bitcast(biased), DType::I32) = k.inst(bits) else { return None };
    let (clamped, _) =
        bounded(k.scalar(biased), BinaryOp::Add).filter(|&(_, addend)| addend == ROUNDER)?;
    // A model's own formula could end in the same way, without the clamp.
    let (raised, high) = chosen(clamped, true)?;
    let ((_, low), (least, greatest)) = (chosen(raised, false)?, dtype.int_range()?);
    (least as f64 <= low && low <= high && high <= greatest as f64 && dtype.bits() <= 16)
        .then(|| k.scalar(biased) - ROUNDER)
}

/// The operand and the constant, if `x` is `op` of those in `f32`.
fn bounded(x: Scalar<'_>, op: BinaryOp) -> Option<(Scalar<'_>, f64)> {
    match x.scope().inst(x.id()) {
        (Inst::Binary(own, operand, limit), DType::F32) if own == op => Some((
            x.scope().scalar(operand),
            DType::F32.decode(x.scope().scalar(limit).const_bits()?),
        )),
        _ => None,
    }
}

/// The operand and the constant, if `x` is that operand where it is below the constant, or above it,
/// and else the constant.
fn chosen(x: Scalar<'_>, is_below: bool) -> Option<(Scalar<'_>, f64)> {
    let k = x.scope();
    let (Inst::Select(test, operand, limit), DType::F32) = k.inst(x.id()) else { return None };
    let (less, greater) = if is_below { (operand, limit) } else { (limit, operand) };
    let limit = k
        .scalar(limit)
        .const_bits()
        .filter(|_| k.inst(test).0 == Inst::Binary(BinaryOp::Lt, less, greater))?;
    Some((k.scalar(operand), DType::F32.decode(limit)))
}

/// Whether `x` has no fraction, as a rounded number plus a zero point has not.
fn is_whole(x: Scalar<'_>) -> bool {
    let k = x.scope();
    let is_rounded = |id: usize| match k.inst(id).0 {
        Inst::Unary(op, _) => op == UnaryOp::Round,
        Inst::Cast(from) => k.scalar(from).dtype().is_int(),
        Inst::Const(bits) => DType::F32.decode(bits).fract() == 0.0,
        _ => false,
    };
    match k.inst(x.id()).0 {
        Inst::Binary(BinaryOp::Add, a, b) => is_rounded(a) && is_rounded(b),
        _ => is_rounded(x.id()),
    }
}
