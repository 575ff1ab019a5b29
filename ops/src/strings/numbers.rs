//! Numbers from strings, and strings from numbers.

use tensmith_ir::runtime::builtins::dtype_code;
use tensmith_ir::{Builder, DType, Result, Type, Value};

use super::dims;
use crate::check::call;

/// How a float is written. Integers are written in full, and booleans as `0` and `1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notation {
    /// With this many significant digits, as by C's `%g`; and `NaN`, `INF` and `-INF`.
    Digits(usize),
    /// With this many decimals, as by C's `%f`; and `nan`, `inf` and `-inf`.
    Decimals(usize),
}

/// The elements of `x` as text.
pub fn format(b: &mut Builder, x: Value, notation: Notation) -> Result<Value> {
    let (Notation::Digits(precision) | Notation::Decimals(precision)) = notation;
    let ints = [precision.into(), usize::from(notation == Notation::Decimals(precision)).into()];
    let ty = Type::Strings(b.tensor(x)?.dims().to_vec());
    call(b, "strings.format", &[x], &ints, ty)
}

/// The decimal number that each of `strings` starts with, as C's `strtod`, `strtoll` and `strtoull`
/// read it; a run-time error if there is none. The result has the widest dtype of the kind of `like`.
pub fn parse(b: &mut Builder, strings: Value, like: DType) -> Result<Value> {
    let dtype = match like {
        _ if like.is_float() => DType::F64,
        _ if like.is_signed() => DType::I64,
        _ => DType::U64,
    };
    let ty = Type::tensor(dtype, dims(b, strings)?);
    call(b, "strings.parse", &[strings], &[dtype_code(dtype).into()], ty)
}

/// The 32-bit MurmurHash3 of the bytes of each element of `keys`, strings or a tensor, as `u32`.
pub fn murmur3(b: &mut Builder, keys: Value, seed: u32) -> Result<Value> {
    let ty = Type::tensor(DType::U32, b.dims(keys)?);
    call(b, "hash.murmur3", &[keys], &[i64::from(seed).into()], ty)
}
