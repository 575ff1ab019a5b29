//! Casts from and to the storage dtypes, as integer arithmetic on their bits.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Arch, DType, Scalar, Target};

const F32_MANTISSA_BITS: i64 = 23;
const F32_BIAS: i64 = 127;
const F32_INFINITY: i64 = 0x7f80_0000;
/// The highest bit of the mantissa, which also marks a quiet NaN.
const F32_HALF: i64 = 0x40_0000;
const F32_MAGNITUDE: i64 = 0x7fff_ffff;

/// Which codes of a format are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds infinity and NaN.
    Ieee,
    /// All ones is NaN.
    TopIsNan,
    /// The code of negative zero is NaN.
    NegativeZeroIsNan,
    None,
}

/// A float format with a sign, subnormals and less range than `f32`.
struct Format {
    bits: i64,
    mantissa_bits: i64,
    bias: i64,
    specials: Specials,
}

/// Converts as [`eval::cast`](tensmith_ir::scalar::eval::cast) does, but for the payload of a NaN.
pub(super) fn cast<'s>(value: Scalar<'s>, to: DType, target: &Target) -> Scalar<'s> {
    if value.dtype() == to {
        return value;
    }
    // A GPU may take an `f16`'s subnormals for 0.
    let has_half = !target.is_gpu && (target.has("f16c") || target.arch == Arch::AArch64);
    let is_native = |dtype| compute_type(dtype) == dtype || (dtype == DType::F16 && has_half);
    let wide = if is_native(value.dtype()) { value.widen() } else { widen(value) };
    let wide = wide.cast(compute_type(to));
    if is_native(to) { wide.cast(to) } else { narrow(wide, to) }
}

/// The unsigned integer in which a float dtype is stored.
fn storage(dtype: DType) -> DType {
    if dtype.size() == 1 { DType::U8 } else { DType::U16 }
}

fn widen(value: Scalar<'_>) -> Scalar<'_> {
    let dtype = value.dtype();
    if dtype.is_int() {
        return value.bitcast(compute_type(dtype));
    }
    let code = value.bitcast(storage(dtype)).cast(DType::I32);
    let bits = match Format::of(dtype) {
        Some(format) => format.decode(code),
        None if dtype == DType::BF16 => code << 16,
        // `f8e8m0` is an exponent alone: its least value is subnormal, and its greatest code NaN.
        None => {
            let power = code << F32_MANTISSA_BITS;
            (code.eq(0) | code.eq(0xff)).select(power | F32_HALF, power)
        }
    };
    bits.bitcast(DType::F32)
}

fn narrow(value: Scalar<'_>, to: DType) -> Scalar<'_> {
    if to.is_int() {
        let unused = i64::from(8 - to.bits());
        return (value << unused >> unused).bitcast(to);
    }
    let bits = value.bitcast(DType::I32);
    let code = match Format::of(to) {
        Some(format) => format.encode(value),
        None if to == DType::BF16 => {
            value.is_nan().select(bits >> 16 & 0x8000 | 0x7fc0, shift_to_nearest_even(bits, 16))
        }
        None => {
            let magnitude = bits & F32_MAGNITUDE;
            let nearest = (magnitude + F32_HALF) >> F32_MANTISSA_BITS;
            let nearest = magnitude.ge(F32_HALF + F32_HALF / 2).select(nearest, 0);
            value.ge(0.0).select(nearest, 0xff)
        }
    };
    code.cast(storage(to)).bitcast(to)
}

fn shift_to_nearest_even(bits: Scalar<'_>, amount: i64) -> Scalar<'_> {
    (bits + ((1_i64 << (amount - 1)) - 1) + (bits >> amount & 1)) >> amount
}

fn two_to(exponent: i64) -> f64 {
    2_f64.powi(exponent as i32)
}

impl Format {
    fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, specials) = match dtype {
            DType::F16 => (10, 15, Specials::Ieee),
            DType::F8E4M3FN => (3, 7, Specials::TopIsNan),
            DType::F8E4M3FNUZ => (3, 8, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (2, 16, Specials::NegativeZeroIsNan),
            DType::F4E2M1 => (1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { bits: dtype.bits().into(), mantissa_bits, bias, specials })
    }

    fn sign_bit(&self) -> i64 {
        1 << (self.bits - 1)
    }

    /// The code of the largest finite value.
    fn largest(&self) -> i64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::TopIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The exponent of the smallest subnormal.
    fn least_exponent(&self) -> i64 {
        1 - self.bias - self.mantissa_bits
    }

    /// How far the code of a normal number is below the leading bits of the same `f32`.
    fn rebias(&self) -> i64 {
        (F32_BIAS - self.bias) << self.mantissa_bits
    }

    /// The bits of the `f32` for a code.
    fn decode<'s>(&self, code: Scalar<'s>) -> Scalar<'s> {
        let magnitude = code & (self.sign_bit() - 1);
        let normal = (magnitude + self.rebias()) << (F32_MANTISSA_BITS - self.mantissa_bits);
        let subnormal = magnitude.cast(DType::F32) * two_to(self.least_exponent());
        let is_subnormal = magnitude.lt(1_i64 << self.mantissa_bits);
        let finite = is_subnormal.select(subnormal.bitcast(DType::I32), normal);
        let sign = (code & self.sign_bit()) << (32 - self.bits);
        match self.specials {
            Specials::Ieee | Specials::TopIsNan => {
                sign | magnitude.gt(self.largest()).select(normal | F32_INFINITY, finite)
            }
            Specials::NegativeZeroIsNan => {
                code.ne(self.sign_bit()).select(sign | finite, F32_INFINITY | F32_HALF)
            }
            Specials::None => sign | finite,
        }
    }

    /// The code for an `f32`.
    fn encode<'s>(&self, value: Scalar<'s>) -> Scalar<'s> {
        let (magnitude, is_number) = (value.abs(), value.eq(value));
        let dropped = F32_MANTISSA_BITS - self.mantissa_bits;
        let normal = shift_to_nearest_even(magnitude.bitcast(DType::I32), dropped) - self.rebias();
        // Beside this number, the last bit of an `f32` is worth the smallest subnormal.
        let offset = value.like(two_to(self.least_exponent() + F32_MANTISSA_BITS));
        let subnormal = (magnitude + offset).bitcast(DType::I32) - offset.bitcast(DType::I32);
        let code = magnitude.lt(two_to(1 - self.bias)).select(subnormal, normal);
        let sign = value.bitcast(DType::I32) >> (32 - self.bits) & self.sign_bit();
        let overflow = self.largest() + 1;
        match self.specials {
            Specials::Ieee => {
                let nan = overflow | 1 << (self.mantissa_bits - 1);
                sign | is_number.select(code.min(overflow), nan)
            }
            Specials::TopIsNan => sign | is_number.select(code.min(overflow), overflow),
            Specials::NegativeZeroIsNan => {
                let signed = code.ne(0).select(sign | code, 0);
                (is_number & code.lt(overflow)).select(signed, self.sign_bit())
            }
            Specials::None => is_number.select(sign | code.min(self.largest()), self.sign_bit()),
        }
    }
}
