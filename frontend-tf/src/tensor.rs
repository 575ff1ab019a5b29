//! TensorFlow's dtypes, shapes and constants.

use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::{Builder, DType, ElementType, Error, Expr, MAX_RANK, Result, Tensor, Value};
use tensmith_ops::lists::{exprs, flat_offset};
use tensmith_ops::strings;

use crate::item::{Item, TAKE_PARTS};
use crate::proto::{Shape, TensorProto};

pub(crate) const STRING: i32 = 7;

/// What is added to a dtype's code for a reference to a variable of that dtype.
const REFERENCE: i32 = 100;

/// The dtype that TensorFlow numbers `code`.
pub(crate) fn dtype(code: i32) -> Result<DType> {
    let refuse = |name: &str| Err(Error::unsupported(format!("{name} are not supported here")));
    Ok(match if code > REFERENCE { code - REFERENCE } else { code } {
        1 => DType::F32,
        2 => DType::F64,
        3 => DType::I32,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::I8,
        9 => DType::I64,
        10 => DType::Bool,
        14 => DType::BF16,
        17 => DType::U16,
        19 => DType::F16,
        22 => DType::U32,
        23 => DType::U64,
        STRING => return refuse("strings"),
        8 | 18 => return refuse("complex numbers").map_err(|error| error.with_remedy(TAKE_PARTS)),
        11..=13 | 15 | 16 => return refuse("quantised dtypes"),
        20 | 21 => return refuse("resources and variants"),
        _ => return refuse(&format!("tensors of dtype {code}")),
    })
}

/// As [`dtype`], or strings.
pub(crate) fn element_type(code: i32) -> Result<ElementType> {
    match code {
        STRING => Ok(ElementType::String),
        _ => dtype(code).map(ElementType::Number),
    }
}

/// How many binary digits a float stores after the point.
pub(crate) fn stored_digits(float: DType) -> u32 {
    // The lowest bit of the exponent of 1 is set.
    float.encode(1.0).trailing_zeros()
}

/// The dtype of the real and imaginary parts, if `code` is that of complex numbers.
pub(crate) fn complex_part(code: i32) -> Option<DType> {
    match code {
        8 => Some(DType::F32),
        18 => Some(DType::F64),
        _ => None,
    }
}

impl Shape {
    /// The dims that are known, unless not even the rank is.
    pub fn partial(&self) -> Option<Vec<Option<Expr>>> {
        let dims = self.dim.iter().map(|dim| (dim.size >= 0).then(|| dim.size.into()));
        (!self.unknown_rank).then(|| dims.collect())
    }

    /// The dims of a stored tensor, all of which must be known.
    pub fn whole(&self) -> Result<Vec<usize>> {
        let dims: Option<Vec<usize>> = self.dim.iter().map(|d| d.size.try_into().ok()).collect();
        dims.filter(|dims| !self.unknown_rank && dims.len() <= MAX_RANK)
            .ok_or_else(|| Error::invalid("a stored tensor's shape is invalid"))
    }
}

/// The constant that is stored as little-endian `bytes`.
pub(crate) fn from_raw(b: &mut Builder, code: i32, shape: &Shape, bytes: Bytes) -> Result<Item> {
    stored(b, code, shape, |b, dtype, dims| {
        let length = bytes.len();
        let tensor = Tensor::from_shared(dtype, dims, Arc::new(bytes), 0..length)?;
        b.constant(tensor)
    })
}

/// The constant that `proto` holds.
pub(crate) fn constant(b: &mut Builder, proto: &TensorProto) -> Result<Item> {
    if proto.dtype == STRING {
        return string_constant(b, proto).map(Item::Tensor);
    }
    if !proto.content.is_empty() {
        return from_raw(b, proto.dtype, &proto.shape, proto.content.clone());
    }
    let parts = if complex_part(proto.dtype).is_some() { 2 } else { 1 };
    stored(b, proto.dtype, &proto.shape, |b, dtype, shape| {
        let dims: Vec<Expr> = shape.iter().map(|&dim| dim.into()).collect();
        let count: Expr = dims.iter().product();
        let mut bits = listed(proto, dtype);
        if count.is(bits.len() as i64) {
            return b.constant(Tensor::from_bits(dtype, shape, bits)?);
        }
        // A short list repeats its last value, and may stand for more than any memory holds.
        if bits.is_empty() {
            bits = vec![0; parts];
        } else if count.less(bits.len()).is_true() {
            return Err(Error::invalid("a constant lists more values than its shape holds"));
        }
        let last = Expr::from(bits.len() / parts) - 1;
        let list = b.constant(Tensor::from_bits(dtype, &[bits.len() / parts, parts], bits)?)?;
        b.compute_unchecked(&dims, |k, i| {
            let offset =
                i.iter().zip(&dims).fold(0.into(), |sum: Expr, (&at, &dim)| sum * dim + at);
            k.load(list, &[(offset / parts).minimum(last), offset % parts])
        })
    })
}

fn string_constant(b: &mut Builder, proto: &TensorProto) -> Result<Value> {
    let (shape, mut content) = (proto.shape.whole()?, &proto.content[..]);
    if !content.is_empty() {
        let lengths = string_lengths(&mut content, &shape)?;
        return strings_of(b, &shape, &lengths, content);
    }
    let (dims, listed) = (exprs(&shape), &proto.string_val);
    let count: Expr = dims.iter().product();
    if count.is(listed.len() as i64) {
        return strings::constant(b, &shape, listed);
    } else if count.less(listed.len()).is_true() {
        return Err(Error::invalid("a constant lists more values than its shape holds"));
    }
    // As with numbers, a short list repeats its last.
    let list = match listed.len() {
        0 => strings::constant(b, &[1], [""])?,
        length => strings::constant(b, &[length], listed)?,
    };
    let last = b.dims(list)?[0] - 1;
    let positions =
        b.compute_unchecked(&dims, |k, i| k.index(flat_offset(i, &dims).minimum(last)))?;
    strings::take(b, list, positions)
}

fn misfit() -> Error {
    Error::invalid("the lengths of stored strings do not fit their shape and bytes")
}

/// Takes the length of each string of `shape` from the start of `bytes`.
pub(crate) fn string_lengths(bytes: &mut &[u8], shape: &[usize]) -> Result<Vec<u64>> {
    let count = shape.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim));
    (0..count).map(|_| prost::encoding::decode_varint(bytes).map_err(|_| misfit())).collect()
}

/// The strings of these `lengths` that `bytes` is made of.
pub(crate) fn strings_of(
    b: &mut Builder,
    shape: &[usize],
    lengths: &[u64],
    mut bytes: &[u8],
) -> Result<Value> {
    let all: Option<Vec<_>> = lengths.iter().map(|&n| bytes.split_off(..n as usize)).collect();
    strings::constant(b, shape, all.filter(|_| bytes.is_empty()).ok_or_else(misfit)?)
}

/// Builds a stored tensor from its dtype and dims, which for complex numbers end in 2.
fn stored(
    b: &mut Builder,
    code: i32,
    shape: &Shape,
    build: impl FnOnce(&mut Builder, DType, &[usize]) -> Result<Value>,
) -> Result<Item> {
    let dims = shape.whole()?;
    match complex_part(code) {
        Some(part) => build(b, part, &[&dims[..], &[2]].concat()).map(Item::Complex),
        None => build(b, dtype(code)?, &dims).map(Item::Tensor),
    }
}

/// The bits of the values in the list for `dtype`.
fn listed(proto: &TensorProto, dtype: DType) -> Vec<u64> {
    let floats = proto.float_val.iter().chain(&proto.scomplex_val);
    let doubles = proto.double_val.iter().chain(&proto.dcomplex_val);
    match dtype {
        DType::F32 => floats.map(|x| x.to_bits().into()).collect(),
        DType::F64 => doubles.map(|x| x.to_bits()).collect(),
        DType::F16 | DType::BF16 => proto.half_val.iter().map(|&x| (x as u16).into()).collect(),
        DType::I64 => proto.int64_val.iter().map(|&x| x as u64).collect(),
        DType::U32 => proto.uint32_val.iter().map(|&x| x.into()).collect(),
        DType::U64 => proto.uint64_val.clone(),
        DType::Bool => proto.bool_val.iter().map(|&x| x.into()).collect(),
        _ => proto.int_val.iter().map(|&x| dtype.encode_int(x.into())).collect(),
    }
}

/// Whether `proto` is the integer scalar 1.
pub(crate) fn is_one(proto: &TensorProto) -> bool {
    let is_raw_one = matches!(proto.content[..], [1, 0, 0, 0] | [1, 0, 0, 0, 0, 0, 0, 0]);
    matches!(dtype(proto.dtype), Ok(DType::I32 | DType::I64))
        && proto.shape.dim.is_empty()
        && (is_raw_one || proto.int_val == [1] || proto.int64_val == [1])
}
