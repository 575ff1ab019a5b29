//! Element types, and conversions between their stored bits and numbers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, invalid};
use crate::minifloat::{self, Format};

/// How the bits of an element are read.
#[derive(Clone, Copy)]
enum Kind {
    Bool,
    Unsigned,
    Signed,
    Single,
    Double,
    Narrow(Format),
    PowerOfTwo,
}

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal, $kind:expr, $doc:literal;)*) => {
        /// The type of a tensor's elements.
        ///
        /// Types narrower than a byte are stored one element per byte, sign-extended if signed.
        /// Wherever an element is passed as `u64` bits, these are its stored bytes, zero-extended.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $variant = $code,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &'static [DType] = &[$(DType::$variant),*];

            /// The short name, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The number of significant bits in an element.
            pub const fn bits(self) -> u32 {
                match self { $(DType::$variant => $bits,)* }
            }

            const fn kind(self) -> Kind {
                match self { $(DType::$variant => $kind,)* }
            }
        }
    };
}

// Artifacts store the names. The arguments of builtins and the C header have the numbers, and serde
// may store positions. So change nothing here, and add at the end.
dtypes! {
    Bool = 0, "bool", 1, Kind::Bool, "A byte that is 0 or 1.";
    U8 = 1, "u8", 8, Kind::Unsigned, "Unsigned 8-bit integer.";
    I8 = 2, "i8", 8, Kind::Signed, "Signed 8-bit integer.";
    U16 = 3, "u16", 16, Kind::Unsigned, "Unsigned 16-bit integer.";
    I16 = 4, "i16", 16, Kind::Signed, "Signed 16-bit integer.";
    U32 = 5, "u32", 32, Kind::Unsigned, "Unsigned 32-bit integer.";
    I32 = 6, "i32", 32, Kind::Signed, "Signed 32-bit integer.";
    U64 = 7, "u64", 64, Kind::Unsigned, "Unsigned 64-bit integer.";
    I64 = 8, "i64", 64, Kind::Signed, "Signed 64-bit integer.";
    F16 = 9, "f16", 16, Kind::Narrow(minifloat::F16), "IEEE half precision.";
    BF16 = 10, "bf16", 16, Kind::Narrow(minifloat::BF16), "The upper half of an `f32`.";
    F32 = 11, "f32", 32, Kind::Single, "IEEE single precision.";
    F64 = 12, "f64", 64, Kind::Double, "IEEE double precision.";
    F8E4M3FN = 13, "f8e4m3fn", 8, Kind::Narrow(minifloat::E4M3FN),
        "8-bit float with no infinity.";
    F8E4M3FNUZ = 14, "f8e4m3fnuz", 8, Kind::Narrow(minifloat::E4M3FNUZ),
        "8-bit float with 4 exponent bits, no infinity and no negative zero.";
    F8E5M2 = 15, "f8e5m2", 8, Kind::Narrow(minifloat::E5M2), "The upper half of an `f16`.";
    F8E5M2FNUZ = 16, "f8e5m2fnuz", 8, Kind::Narrow(minifloat::E5M2FNUZ),
        "8-bit float with 5 exponent bits, no infinity and no negative zero.";
    F8E8M0 = 17, "f8e8m0", 8, Kind::PowerOfTwo, "A positive power of two, or NaN.";
    F4E2M1 = 18, "f4e2m1", 4, Kind::Narrow(minifloat::E2M1),
        "4-bit float with no infinity or NaN.";
    I4 = 19, "i4", 4, Kind::Signed, "Signed 4-bit integer.";
    U4 = 20, "u4", 4, Kind::Unsigned, "Unsigned 4-bit integer.";
    I2 = 21, "i2", 2, Kind::Signed, "Signed 2-bit integer.";
    U2 = 22, "u2", 2, Kind::Unsigned, "Unsigned 2-bit integer.";
}

impl DType {
    /// The number of bytes that an element occupies.
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        !matches!(self.kind(), Kind::Bool | Kind::Unsigned | Kind::Signed)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub const fn is_int(self) -> bool {
        matches!(self.kind(), Kind::Unsigned | Kind::Signed)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self.kind(), Kind::Signed)
    }

    /// The least and greatest values of an integer type; `None` for floats and `Bool`.
    pub const fn int_range(self) -> Option<(i128, i128)> {
        let count = 1i128 << self.bits();
        match self.kind() {
            Kind::Unsigned => Some((0, count - 1)),
            Kind::Signed => Some((-count / 2, count / 2 - 1)),
            _ => None,
        }
    }

    /// The value of an element. Only 64-bit integers may be rounded.
    pub fn decode(self, bits: u64) -> f64 {
        match self.kind() {
            Kind::Single => f64::from(f32::from_bits(bits as u32)),
            Kind::Double => f64::from_bits(bits),
            Kind::Narrow(format) => format.decode(bits),
            Kind::PowerOfTwo => minifloat::decode_e8m0(bits),
            Kind::Bool | Kind::Signed => self.decode_int(bits) as i64 as f64,
            Kind::Unsigned => self.decode_int(bits) as u64 as f64,
        }
    }

    /// The element for a value.
    ///
    /// Floats round once, to nearest even. Overflow gives infinity, or NaN in a type without
    /// infinity, or the largest value in a type with neither. Integers truncate and saturate, and
    /// NaN gives 0. `Bool` tests for non-zero.
    pub fn encode(self, value: f64) -> u64 {
        match self.kind() {
            Kind::Single => u64::from((value as f32).to_bits()),
            Kind::Double => value.to_bits(),
            Kind::Narrow(format) => format.encode(value),
            Kind::PowerOfTwo => minifloat::encode_e8m0(value),
            Kind::Bool | Kind::Signed | Kind::Unsigned => match self.int_range() {
                Some((least, greatest)) => self.encode_int((value as i128).clamp(least, greatest)),
                None => u64::from(value != 0.0),
            },
        }
    }

    /// The exact value of an integer or `Bool` element. Floats truncate, and NaN gives 0.
    pub fn decode_int(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        match self.kind() {
            Kind::Bool => i128::from(bits as u8 != 0),
            Kind::Unsigned => i128::from(bits << unused >> unused),
            Kind::Signed => i128::from(((bits << unused) as i64) >> unused),
            _ => self.decode(bits) as i128,
        }
    }

    /// The element for an integer. Integers wrap, floats round once, `Bool` tests for non-zero.
    pub fn encode_int(self, value: i128) -> u64 {
        match self.kind() {
            Kind::Bool => u64::from(value != 0),
            Kind::Unsigned | Kind::Signed => {
                self.decode_int(value as u64) as u64 & u64::MAX >> (64 - 8 * self.size())
            }
            Kind::Double => (value as f64).to_bits(),
            _ => self.encode(round_to_odd(value)),
        }
    }
}

/// Keeps 53 bits and marks an inexact result in the last, so that rounding again is still correct.
fn round_to_odd(value: i128) -> f64 {
    let magnitude = value.unsigned_abs();
    let dropped = (128 - magnitude.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    let inexact = magnitude & ((1 << dropped) - 1) != 0;
    let rounded = ((magnitude >> dropped | u128::from(inexact)) << dropped) as f64;
    if value < 0 { -rounded } else { rounded }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().copied().find(|dtype| dtype.name() == name);
        known.ok_or_else(|| invalid!("unknown element type `{name}`"))
    }
}
