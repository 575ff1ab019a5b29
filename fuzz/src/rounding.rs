//! How far correct code may be from the interpreter, instruction by instruction.
//!
//! Each number carries a bound on its error. An instruction is tried at the ends of its operands'
//! ranges, so cancellation widens the bound as it should, and a comparison or a rounding that could
//! go either way has no known result at all.

use tensmith_ir::scalar::{BinaryOp, Inst, UnaryOp, eval};
use tensmith_ir::{DType, Reduction, Tensor};

/// The error of a number that may be anything.
pub(crate) const UNKNOWN: f64 = f64::INFINITY;

/// What the expansions of maths functions are allowed, in units in the last place.
const FUNCTION_ULPS: f64 = 8.0;

/// What [`last_bits`] allows, and the most that it takes a typical element to be.
const LAST_ULPS: f64 = 16.0;
const TYPICAL_LIMIT: f64 = 1000.0;

/// The interpreter's result, and how far another may be from it. An integer's error is 0 or unknown.
#[derive(Clone, Copy)]
pub(crate) struct Bounded {
    pub dtype: DType,
    pub bits: u64,
    pub error: f64,
}

fn ulp(dtype: DType, value: f64) -> f64 {
    let relative = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    value.abs().max(least_normal(dtype)) * relative
}

fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

fn largest(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() }
}

/// Zeros of opposite signs are apart, so that what depends on the sign is not taken as known.
pub(crate) fn distance(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        _ if a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()) => 0.0,
        apart if apart.is_nan() => UNKNOWN,
        apart => apart.max(f64::from_bits(1)),
    }
}

/// Errors that need no justification: the last bits of each element, or of a typical one if that
/// is larger. Zeros, infinities, integers and narrow floats get none.
pub(crate) fn last_bits(expected: &Tensor) -> Vec<f64> {
    let dtype = expected.dtype();
    if !matches!(dtype, DType::F32 | DType::F64) || expected.is_empty() {
        return Vec::new();
    }
    let size = |value: f64| if value.is_finite() { value.abs() } else { 0.0 };
    let sizes: Vec<f64> = expected.to_f64s().into_iter().map(size).collect();
    let quartile = *sizes.clone().select_nth_unstable_by(sizes.len() * 3 / 4, f64::total_cmp).1;
    let error = |size: f64| LAST_ULPS * ulp(dtype, size.max(quartile.min(TYPICAL_LIMIT)));
    sizes.into_iter().map(|size| if size == 0.0 { 0.0 } else { error(size) }).collect()
}

impl Bounded {
    pub fn exact(dtype: DType, bits: u64) -> Self {
        Self { dtype, bits, error: 0.0 }
    }

    pub fn value(self) -> f64 {
        self.dtype.decode(self.bits)
    }

    pub fn unknown_if(self, condition: bool) -> Self {
        Self { error: if condition { UNKNOWN } else { self.error }, ..self }
    }

    fn ends(self) -> [u64; 2] {
        let value = self.value();
        if self.error == 0.0 { [value; 2] } else { [value - self.error, value + self.error] }
            .map(f64::to_bits)
    }

    fn may_be_zero(self) -> bool {
        self.error > 0.0 && self.value().abs() <= self.error
    }

    /// Takes in the `f64` results at the ends of the operands' ranges.
    fn spanning(self, results: impl IntoIterator<Item = u64>) -> Self {
        let apart = results.into_iter().map(|bits| distance(self.value(), f64::from_bits(bits)));
        Self { error: apart.fold(self.error, f64::max), ..self }
    }

    fn rounded(self, ulps: f64) -> Self {
        if ulps == 0.0 || !self.value().is_finite() {
            return self;
        }
        let error = self.error + ulps * ulp(self.dtype, self.value().abs() + self.error);
        Self { error, ..self }.unknown_if(self.value().abs() + error > largest(self.dtype))
    }

    /// As the result of `inst` on a GPU, which need not round a root or a quotient correctly, and may
    /// take a subnormal number for zero.
    pub fn on_a_gpu(self, inst: Option<&Inst>) -> Self {
        let result = match inst {
            _ if !matches!(self.dtype, DType::F32 | DType::F64) => return self,
            Some(Inst::Unary(UnaryOp::Sqrt, _)) if self.value() != 0.0 => self.rounded(3.0),
            Some(Inst::Binary(BinaryOp::Div, ..)) => self.rounded(0.5),
            _ => self,
        };
        let size = result.value().abs();
        match size > 0.0 && size - result.error < least_normal(self.dtype) {
            true => Self { error: result.error.max(size), ..result },
            false => result,
        }
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        use UnaryOp::*;
        let result = Self { bits: eval::unary(op, self.dtype, self.bits), ..self };
        if !self.dtype.is_float() || self.error == UNKNOWN || matches!(op, Neg | Abs) {
            return result;
        }
        let result = Self { error: 0.0, ..result };
        let ulps =
            if matches!(op, Sqrt | Floor | Ceil | Trunc | Round) { 0.0 } else { FUNCTION_ULPS };
        if self.error == 0.0 {
            return result.rounded(ulps);
        }
        let result = result.spanning(self.ends().map(|end| eval::unary(op, DType::F64, end)));
        result.rounded(ulps.max(f64::from(op == Sqrt))).unknown_if(match op {
            Sin | Cos => self.error > 0.1,
            Tan => self.error > 0.1 || result.error > result.value().abs().max(1.0),
            Lgamma => self.error > 0.1 || self.value() <= self.error,
            _ => false,
        })
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let dtype = if op.is_comparison() { DType::Bool } else { self.dtype };
        let result = Self::exact(dtype, eval::binary(op, self.dtype, self.bits, other.bits));
        let (a, b, errors) = (self.value(), other.value(), self.error + other.error);
        if errors == UNKNOWN || !self.dtype.is_float() {
            return result.unknown_if(errors > 0.0);
        } else if op.is_comparison() {
            return result.unknown_if(errors > 0.0 && (a - b).abs() <= errors);
        }
        let ulps = match op {
            // A product may be fused with a sum, or folded into weights.
            Mul if errors == 0.0 && a.mul_add(b, -result.value()) == 0.0 => 0.0,
            Mul | Div => 2.0,
            Pow | Atan2 => FUNCTION_ULPS,
            Add | Sub if errors > 0.0 => 1.0,
            _ => 0.0,
        };
        let ends = self.ends().map(|a| other.ends().map(|b| eval::binary(op, DType::F64, a, b)));
        let result = if errors > 0.0 { result.spanning(ends.concat()) } else { result };
        let overflows = a.is_finite() && b.is_finite() && result.value().is_infinite();
        result.rounded(ulps).unknown_if(match op {
            Mul => overflows,
            Div => {
                other.may_be_zero()
                    || (b != 0.0
                        && (overflows || !(1e-37..1e37).contains(&b.abs()) && b.is_finite()))
            }
            Rem => errors > 0.0,
            Pow => self.may_be_zero() || (a < 0.0 && other.error > 0.0),
            Atan2 => self.may_be_zero() || other.may_be_zero(),
            _ => false,
        })
    }

    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let unfused = self.binary(BinaryOp::Mul, factor).binary(BinaryOp::Add, addend);
        let fused = Self {
            bits: eval::mul_add(self.dtype, self.bits, factor.bits, addend.bits),
            ..unfused
        };
        fused.spanning(unfused.ends())
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        let (chosen, other) = if self.bits == 1 { (then, otherwise) } else { (otherwise, then) };
        match self.error == 0.0 {
            true => chosen,
            false if chosen.dtype.is_float() && other.error < UNKNOWN => {
                chosen.spanning(other.ends())
            }
            false => chosen.unknown_if(other.error > 0.0 || other.bits != chosen.bits),
        }
    }

    pub fn cast(self, to: DType) -> Self {
        let result = Self::exact(to, eval::cast(self.dtype, to, self.bits));
        if self.error == 0.0 || self.error == UNKNOWN {
            return result.unknown_if(self.error > 0.0);
        }
        let ends = self.ends().map(|end| eval::cast(DType::F64, to, end));
        match to {
            DType::Bool => result.unknown_if(self.may_be_zero()),
            _ if to.is_int() => result.unknown_if(self.error >= 1.0 || ends != [result.bits; 2]),
            _ => result.spanning(ends.map(|end| to.decode(end).to_bits())),
        }
    }

    pub fn bitcast(self, to: DType) -> Self {
        Self::exact(to, self.bits).unknown_if(self.error > 0.0 || self.value().is_nan())
    }
}

/// `term`, when it is the product of `factors` and they may be grouped in any way.
pub(crate) fn regrouped(term: Bounded, factors: impl Iterator<Item = f64> + Clone) -> Bounded {
    // No part of the product is larger than its large factors together, or smaller than its small ones.
    let sizes = factors.map(f64::abs).filter(|&size| size > 0.0);
    let large = sizes.clone().filter(|&size| size > 1.0);
    let small: f64 = sizes.filter(|&size| size < 1.0).product();
    let finite: f64 = large.clone().filter(|size| size.is_finite()).product();
    let least = ulp(term.dtype, 0.0);
    let underflows = ulp(term.dtype, small) == least;
    let lost = if underflows { least * large.product::<f64>() } else { 0.0 };
    Bounded { error: term.error + lost, ..term }.unknown_if(finite > largest(term.dtype))
}

/// The error of `result`, when `terms` may be combined in any order.
pub(crate) fn reduced(kind: Reduction, result: Bounded, terms: &[Bounded]) -> f64 {
    let errors = terms.iter().map(|term| term.error);
    if !result.dtype.is_float() || errors.clone().any(|error| error == UNKNOWN) {
        return errors.fold(0.0, f64::max);
    }
    let (dtype, value, count) = (result.dtype, result.value(), terms.len() as f64);
    let sizes = terms.iter().map(|t| t.value().abs() + t.error).filter(|size| size.is_finite());
    let error = match kind {
        Reduction::Sum if sizes.clone().sum::<f64>() > largest(dtype) / 2.0 => return UNKNOWN,
        Reduction::Sum => {
            errors.sum::<f64>() + count.min(8.0 + count.sqrt()) * ulp(dtype, sizes.sum())
        }
        Reduction::Product => {
            let reach: f64 = sizes.filter(|&size| size > 0.0).map(|size| size.ln().abs()).sum();
            let relative =
                terms.iter().filter(|t| t.error > 0.0).map(|t| t.error / t.value().abs());
            let relative: f64 = relative.sum();
            if reach > 0.9 * largest(dtype).ln() || relative > 0.5 {
                return UNKNOWN;
            }
            2.0 * relative * value.abs() + count * ulp(dtype, value)
        }
        // Either zero may win.
        _ => errors.fold(if value == 0.0 { ulp(dtype, 0.0) } else { 0.0 }, f64::max),
    };
    if value.is_finite() { error } else { 0.0 }
}
