//! Conversions between `f64` and the float formats narrower than `f32`.

/// Which codes of a format are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds infinity and NaN.
    Ieee,
    /// All ones is NaN; there is no infinity.
    TopIsNan,
    /// The code of negative zero is NaN; there is no infinity.
    NegativeZeroIsNan,
    /// Every code is a finite number.
    None,
}

/// A binary format with a sign bit and subnormals.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

pub(crate) const F16: Format = Format::new(5, 10, 15, Specials::Ieee);
pub(crate) const BF16: Format = Format::new(8, 7, 127, Specials::Ieee);
pub(crate) const E4M3FN: Format = Format::new(4, 3, 7, Specials::TopIsNan);
pub(crate) const E4M3FNUZ: Format = Format::new(4, 3, 8, Specials::NegativeZeroIsNan);
pub(crate) const E5M2: Format = Format::new(5, 2, 15, Specials::Ieee);
pub(crate) const E5M2FNUZ: Format = Format::new(5, 2, 16, Specials::NegativeZeroIsNan);
pub(crate) const E2M1: Format = Format::new(2, 1, 1, Specials::None);

/// Two to the power of a normal `f64` exponent.
fn exp2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn exponent_of(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}

impl Format {
    const fn new(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the largest finite value.
    fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::TopIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    pub(crate) fn decode(self, bits: u64) -> f64 {
        let negative = bits & self.sign_bit() != 0;
        let code = bits & (self.sign_bit() - 1);
        let magnitude = if code > self.largest() {
            let infinite = self.specials == Specials::Ieee && code == self.largest() + 1;
            if infinite { f64::INFINITY } else { f64::NAN }
        } else if self.specials == Specials::NegativeZeroIsNan && negative && code == 0 {
            return f64::NAN;
        } else {
            // Subnormals share the scale of the lowest normal exponent.
            let exponent = (code >> self.mantissa_bits).max(1);
            let significand = code - ((exponent - 1) << self.mantissa_bits);
            significand as f64 * exp2(exponent as i32 - self.bias - self.mantissa_bits as i32)
        };
        if negative { -magnitude } else { magnitude }
    }

    pub(crate) fn encode(self, value: f64) -> u64 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return match self.specials {
                Specials::Ieee => sign | (self.largest() + 1) | 1 << (self.mantissa_bits - 1),
                Specials::TopIsNan => sign | (self.largest() + 1),
                // With no NaN to give, ml_dtypes gives negative zero, which has the same code.
                Specials::NegativeZeroIsNan | Specials::None => self.sign_bit(),
            };
        }
        let magnitude = value.abs().min(exp2(256));
        let exponent = exponent_of(magnitude).max(1 - self.bias);
        let significand = magnitude * exp2(self.mantissa_bits as i32 - exponent);
        // A significand that rounds up to the next power of two carries into the exponent.
        let code = (((exponent + self.bias - 1) as u64) << self.mantissa_bits)
            + significand.round_ties_even() as u64;
        match self.specials {
            Specials::NegativeZeroIsNan if code == 0 => 0,
            _ if code <= self.largest() => sign | code,
            Specials::Ieee | Specials::TopIsNan => sign | (self.largest() + 1),
            Specials::NegativeZeroIsNan => self.sign_bit(),
            Specials::None => sign | self.largest(),
        }
    }
}

const E8M0_NAN: u64 = 0xff;

pub(crate) fn decode_e8m0(bits: u64) -> f64 {
    match bits & 0xff {
        E8M0_NAN => f64::NAN,
        code => exp2(code as i32 - 127),
    }
}

/// The format has only positive powers of two. A tie goes up, since a significand of 1 is odd.
pub(crate) fn encode_e8m0(value: f64) -> u64 {
    if value.is_nan() || value < 0.0 {
        return E8M0_NAN;
    }
    let rounds_up = (value.to_bits() >> 51 & 1) as i32;
    (exponent_of(value.abs()) + rounds_up + 127).clamp(0, E8M0_NAN as i32) as u64
}
