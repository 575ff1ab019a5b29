//! NumPy's `.npy` format.

use std::borrow::Cow;
use std::fmt::Display;

use npyz::{Endianness, NpyHeader, Order, WriterBuilder};
use tensmith_runtime::{DType, Tensor, Value};

use super::npy_strings;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's codes, without the byte order.
const DTYPES: &[(&str, DType)] = &[
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("u2", DType::U16),
    ("i2", DType::I16),
    ("u4", DType::U32),
    ("i4", DType::I32),
    ("u8", DType::U64),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
];

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

pub(super) fn damaged(cause: impl Display) -> String {
    format!("is not a .npy array, or is damaged ({cause})")
}

fn not_numbers(descr: impl Display) -> String {
    format!("holds {descr}, not plain numbers; convert the array with astype")
}

/// The header's parser allocates whatever length is claimed, recurses on brackets, and multiplies
/// the dims without a check.
fn check_header(bytes: &[u8]) -> Result<(), String> {
    let (length, rest) = match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err(damaged("it has no header")),
    };
    let header = rest.get(..length as usize).filter(|header| header.len() <= MAX_HEADER_BYTES);
    let header = header.ok_or_else(|| damaged("its header is cut short or too long"))?;
    // One dictionary, and one tuple for the shape.
    if header.iter().filter(|byte| b"{([".contains(byte)).count() > 2 {
        return Err(not_numbers("records"));
    }
    let shape = header.split(|byte| b"([".contains(byte)).nth(1).unwrap_or_default();
    let shape = shape.split(|byte| b")]".contains(byte)).next().unwrap_or_default();
    let mut dims = shape.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let product = dims.try_fold(1_u64, |product, dim| match dim {
        [] => Some(product),
        _ => product.checked_mul(str::from_utf8(dim).ok()?.parse::<u64>().ok()?.max(1)),
    });
    product.map(drop).ok_or_else(|| damaged("its dims are too large, or are not plain numbers"))
}

pub(super) fn decode(mut bytes: &[u8]) -> Result<Value, String> {
    check_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).map_err(damaged)?;
    let npyz::DType::Plain(element) = header.dtype() else { return Err(not_numbers("records")) };
    let code = element.to_string();
    let shape: Vec<_> = header.shape().iter().map(|&dim| dim as usize).collect();
    let stored_at = |mut index: usize| {
        let mut position = 0;
        for (&dim, &stride) in shape.iter().zip(header.strides()).rev() {
            position += index % dim * stride as usize;
            index /= dim;
        }
        position
    };
    match code.get(1..2) {
        Some("S" | "U") => {
            return npy_strings::decode(&element, &shape, bytes, &stored_at).map(Into::into);
        }
        Some("O") => {
            return Err(
                "holds pickled objects, which are never read; save strings with astype(str)".into(),
            );
        }
        _ => {}
    }
    let known = DTYPES.iter().find(|(known, _)| code.get(1..) == Some(known));
    let &(_, dtype) = known.ok_or_else(|| not_numbers(format_args!("elements of type {code}")))?;
    let refused = |cause| super::unreadable(cause, |cause| damaged(cause));
    let stored = Tensor::from_bytes(dtype, &shape, bytes).map_err(refused)?;

    let is_swapped = element.endianness() == Endianness::Big;
    if !is_swapped && header.order() == Order::C {
        return Ok(stored.into());
    }
    let element_at = |index: usize| {
        let bits = stored.bits(stored_at(index));
        if is_swapped { bits.swap_bytes() >> (64 - 8 * dtype.size()) } else { bits }
    };
    Tensor::from_bits(dtype, &shape, (0..stored.len()).map(element_at))
        .map(Into::into)
        .map_err(refused)
}

pub(super) fn encode(name: &str, array: &Value) -> Result<Vec<u8>, String> {
    Ok(header_and_elements(name, array)?.concat())
}

pub(super) fn header_and_elements<'a>(
    name: &str,
    array: &'a Value,
) -> Result<[Cow<'a, [u8]>; 2], String> {
    if let Value::Strings(strings) = array {
        let (code, elements) = npy_strings::encode(name, strings)?;
        return Ok([header(&code, strings.shape())?.into(), elements.into()]);
    }
    let tensor = array.as_tensor().map_err(|cause| cause.to_string())?;
    let dtype = tensor.dtype();
    let Some((code, _)) = DTYPES.iter().find(|(_, ours)| *ours == dtype) else {
        return Err(format!("cannot hold `{name}`, as NumPy has no {dtype}; write .safetensors"));
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    Ok([header(&format!("{order}{code}"), tensor.shape())?.into(), tensor.bytes().into()])
}

fn header(code: &str, shape: &[usize]) -> Result<Vec<u8>, String> {
    let failed = |cause: &dyn Display| format!("cannot be written: {cause}");
    let element = code.parse().map_err(|cause| failed(&cause))?;
    let shape: Vec<_> = shape.iter().map(|&dim| dim as u64).collect();
    npyz::WriteOptions::new_header_only()
        .dtype(npyz::DType::Plain(element))
        .shape(&shape)
        .writer(Vec::new())
        .write_header_only()
        .map_err(|cause| failed(&cause))
}
