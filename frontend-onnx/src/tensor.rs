//! Converts between `TensorProto` and tensors.

use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::{DType, ElementType, Error, Result, Strings, Tensor, runtime};

use crate::files::ExternalFiles;
use crate::proto::{SparseTensorProto, TensorProto};

/// The most bytes that a sparse tensor may take once it is dense.
const MAX_DENSE_BYTES: usize = 1 << 30;

/// ONNX's number for strings.
pub(crate) const STRING: i32 = 8;

const DTYPES: &[(i32, DType)] = &[
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (4, DType::U16),
    (5, DType::I16),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::Bool),
    (10, DType::F16),
    (11, DType::F64),
    (12, DType::U32),
    (13, DType::U64),
    (16, DType::BF16),
    (17, DType::F8E4M3FN),
    (18, DType::F8E4M3FNUZ),
    (19, DType::F8E5M2),
    (20, DType::F8E5M2FNUZ),
    (21, DType::U4),
    (22, DType::I4),
    (23, DType::F4E2M1),
    (24, DType::F8E8M0),
    (25, DType::U2),
    (26, DType::I2),
];

/// The dtype that ONNX numbers `code`.
pub(crate) fn dtype(code: i64) -> Result<DType> {
    let known = DTYPES.iter().find(|(known, _)| i64::from(*known) == code);
    known.map(|(_, dtype)| *dtype).ok_or_else(|| match code {
        8 => Error::unsupported("only numbers are supported here, and no strings"),
        14 | 15 => Error::unsupported("tensors of complex numbers are not supported"),
        27 | 28 => Error::unsupported("6-bit floats are not supported"),
        _ => Error::invalid(format!("{code} is not the number of an element type")),
    })
}

/// As [`dtype`], or strings.
pub(crate) fn element_type(code: i64) -> Result<ElementType> {
    if code == STRING.into() {
        Ok(ElementType::String)
    } else {
        dtype(code).map(ElementType::Number)
    }
}

/// ONNX's number for `dtype`.
pub(crate) fn dtype_code(dtype: DType) -> Result<i32> {
    let known = DTYPES.iter().find(|(_, known)| *known == dtype);
    known.map(|(code, _)| *code).ok_or_else(|| Error::unsupported(format!("ONNX has no {dtype}")))
}

/// How many elements ONNX packs into a byte, lowest bits first; 1 for all wider types.
fn elements_per_byte(dtype: DType) -> usize {
    if dtype == DType::Bool { 1 } else { (8 / dtype.bits() as usize).max(1) }
}

/// The shape, and its number of elements, which leaves room to count their bytes.
fn shape(dims: &[i64]) -> Result<(Vec<usize>, usize)> {
    let shape: Option<Vec<usize>> = dims.iter().map(|&dim| dim.try_into().ok()).collect();
    let counted = shape.and_then(|shape| {
        let bytes = shape.iter().try_fold(8_usize, |bytes, &dim| bytes.checked_mul(dim))?;
        Some((shape, bytes / 8))
    });
    counted.ok_or_else(|| Error::invalid(format!("its dims, {dims:?}, are negative or too large")))
}

/// About how many bytes a tensor takes. It is 0 for one that cannot be decoded.
pub(crate) fn bytes(proto: &TensorProto) -> usize {
    let size = dtype(proto.data_type.into()).map_or(0, |dtype| dtype.size());
    shape(&proto.dims).map_or(0, |(_, count)| count * size)
}

fn at_tensor(name: &str) -> impl Fn(Error) -> Error {
    move |error| if name.is_empty() { error } else { error.at(&format!("tensor {name:?}")) }
}

/// The tensor that `proto` holds. Aligned raw data is not copied.
pub(crate) fn decode(proto: &TensorProto, files: &ExternalFiles) -> Result<Tensor> {
    decode_unnamed(proto, files).map_err(at_tensor(&proto.name))
}

/// The tensor or the strings that `proto` holds.
pub(crate) fn decode_array(proto: &TensorProto, files: &ExternalFiles) -> Result<runtime::Value> {
    if proto.data_type != STRING {
        return decode(proto, files).map(Into::into);
    }
    let strings =
        shape(&proto.dims).and_then(|(shape, _)| Ok(Strings::new(&shape, &proto.string_data)?));
    strings.map(Into::into).map_err(at_tensor(&proto.name))
}

fn decode_unnamed(proto: &TensorProto, files: &ExternalFiles) -> Result<Tensor> {
    let dtype = dtype(proto.data_type.into())?;
    let (shape, count) = shape(&proto.dims)?;
    let per_byte = elements_per_byte(dtype);
    let expected = count.div_ceil(per_byte) * dtype.size();
    let bytes = match &proto.raw_data {
        // Such a tensor's file may be missing, since it has nothing to hold.
        _ if proto.is_external && expected == 0 => Bytes::new(),
        _ if proto.is_external => files.read(&proto.external_data, expected)?,
        Some(raw) if !raw.is_empty() => raw.clone(),
        _ => typed_field(proto, dtype).into(),
    };
    if bytes.len() != expected {
        let found = bytes.len();
        return Err(Error::invalid(format!(
            "it has {found} bytes of data, but {dtype}{shape:?} takes {expected}"
        ))
        .with_remedy("the file is damaged; download or copy it again"));
    }
    if per_byte == 1 {
        return Ok(Tensor::from_shared(dtype, &shape, Arc::new(bytes), 0..expected)?);
    }
    let width = dtype.bits() as usize;
    let elements = (0..count).map(|n| {
        let bits = u64::from(bytes[n / per_byte] >> (n % per_byte * width)) & ((1 << width) - 1);
        if dtype.is_signed() { dtype.encode_int(dtype.decode_int(bits)) } else { bits }
    });
    Ok(Tensor::from_bits(dtype, &shape, elements)?)
}

/// The field for `dtype`, laid out as raw data is.
fn typed_field(proto: &TensorProto, dtype: DType) -> Vec<u8> {
    let size = dtype.size();
    match dtype {
        DType::F32 => proto.float_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::F64 => proto.double_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::I64 => proto.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::U32 | DType::U64 => {
            proto.uint64_data.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect()
        }
        _ => proto.int32_data.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect(),
    }
}

/// The dense form of a sparse tensor.
pub(crate) fn decode_sparse(proto: &SparseTensorProto, files: &ExternalFiles) -> Result<Tensor> {
    densify(proto, files).map_err(at_tensor(&proto.values.name))
}

fn densify(proto: &SparseTensorProto, files: &ExternalFiles) -> Result<Tensor> {
    let values = decode(&proto.values, files)?;
    let (shape, count) = shape(&proto.dims)?;
    let size = values.dtype().size();
    if count * size > MAX_DENSE_BYTES {
        return Err(Error::limit("a sparse tensor may take at most 1 GiB when it is dense"));
    }
    let indices = match &proto.indices {
        Some(indices) => decode(indices, files)?,
        None => Tensor::zeros(DType::I64, &[0])?,
    };
    // Each value has either one index into the flattened tensor, or one index for each axis.
    let extents = match *indices.shape() {
        [rows] if rows == values.len() => &[count][..],
        [rows, rank] if rows == values.len() && rank == shape.len() => &shape,
        _ => return Err(Error::invalid("its indices do not fit its values and dims")),
    };
    let indices = indices.as_slice::<i64>()?;
    let mut tensor = Tensor::zeros(values.dtype(), &shape)?;
    let dense = tensor.bytes_mut()?;
    for (row, value) in values.bytes().chunks_exact(size).enumerate() {
        let mut coordinates = extents.iter().zip(&indices[row * extents.len()..]);
        let offset = coordinates.try_fold(0, |offset, (&extent, &index)| {
            Some(offset * extent + usize::try_from(index).ok().filter(|&index| index < extent)?)
        });
        let offset = offset.ok_or_else(|| Error::invalid("one of its indices is out of range"))?;
        dense[offset * size..][..size].copy_from_slice(value);
    }
    Ok(tensor)
}

/// A tensor or strings as a message.
pub(crate) fn encode_array(name: &str, array: &runtime::Value) -> Result<TensorProto> {
    let runtime::Value::Strings(strings) = array else { return encode(name, array.as_tensor()?) };
    Ok(TensorProto {
        name: name.to_owned(),
        dims: strings.shape().iter().map(|&dim| dim as i64).collect(),
        data_type: STRING,
        string_data: strings.iter().map(Bytes::copy_from_slice).collect(),
        ..TensorProto::default()
    })
}

/// `tensor` as a message with raw data.
pub(crate) fn encode(name: &str, tensor: &Tensor) -> Result<TensorProto> {
    let dtype = tensor.dtype();
    let raw = match elements_per_byte(dtype) {
        1 => Bytes::copy_from_slice(tensor.bytes()),
        per_byte => {
            let width = dtype.bits();
            let push = |byte: u8, element: &u8| byte << width | element & ((1 << width) - 1);
            tensor.bytes().chunks(per_byte).map(|group| group.iter().rfold(0, push)).collect()
        }
    };
    Ok(TensorProto {
        name: name.to_owned(),
        dims: tensor.shape().iter().map(|&dim| dim as i64).collect(),
        data_type: dtype_code(dtype)?,
        raw_data: Some(raw),
        ..TensorProto::default()
    })
}
