//! Converts between `MapProto` and maps.

use bytes::Bytes;
use tensmith_ir::runtime::{Maps, Value};
use tensmith_ir::{DType, ElementType, Error, Result, Strings, Tensor};

use crate::files::ExternalFiles;
use crate::proto::{MapProto, SequenceProto, TensorProto, element_kind};
use crate::tensor;

/// `maps` as an array of this shape. Without any value to tell their dtype, the values are `f32`.
pub(crate) fn decode(maps: &[MapProto], shape: &[usize]) -> Result<Value> {
    let none = MapProto::default();
    let first = maps.first().unwrap_or(&none);
    if maps.iter().any(|map| (&map.keys, &map.string_keys) != (&first.keys, &first.string_keys)) {
        return Err(Error::unsupported("the maps of a sequence must all have the same keys"));
    }
    let (keys, count): (Value, _) = match (first.key_type, &first.keys, &first.string_keys) {
        (tensor::STRING, _, keys) => (Strings::new(&[keys.len()], keys)?.into(), keys.len()),
        (_, keys, _) => (Tensor::from_slice(&[keys.len()], keys)?.into(), keys.len()),
    };
    let protos = maps.iter().flat_map(|map| &map.values.tensor_values);
    let entries = protos.map(|proto| tensor::decode_array(proto, &ExternalFiles::default()));
    let entries = entries.collect::<Result<Vec<_>>>()?;
    let element = entries.first().and_then(Value::array).map(|(element, _)| element);
    let is_single = |entry: &Value| {
        entry
            .array()
            .is_some_and(|(own, dims)| Some(own) == element && dims.iter().all(|&n| n == 1))
    };
    if !entries.iter().all(is_single) || maps.iter().any(|m| m.values.tensor_values.len() != count)
    {
        return Err(Error::invalid("a map must have one element for each key, all of one type"));
    }
    let shape = [shape, &[count]].concat();
    let values: Value = match element.unwrap_or(ElementType::Number(DType::F32)) {
        ElementType::Number(dtype) => {
            let bits = entries.iter().flat_map(Value::as_tensor).map(|entry| entry.bits(0));
            Tensor::from_bits(dtype, &shape, bits)?.into()
        }
        _ => Strings::new(&shape, entries.iter().flat_map(Value::as_strings).map(|s| s.get(0)))?
            .into(),
    };
    Ok(Maps::new(keys, values)?.into())
}

/// A message for each of `maps`.
pub(crate) fn encode(maps: &Maps) -> Result<Vec<MapProto>> {
    let mut keyed = MapProto::default();
    match maps.keys() {
        Value::Strings(keys) => {
            keyed.key_type = tensor::STRING;
            keyed.string_keys = keys.iter().map(Bytes::copy_from_slice).collect();
        }
        keys => {
            keyed.key_type = tensor::dtype_code(DType::I64)?;
            keyed.keys = keys.as_tensor()?.as_slice()?.to_vec();
        }
    }
    let count = keyed.keys.len() + keyed.string_keys.len();
    let entry = |index: usize| -> Result<TensorProto> {
        let single = match maps.values() {
            Value::Tensor(all) => Tensor::from_bits(all.dtype(), &[], [all.bits(index)])?.into(),
            all => Strings::new(&[], [all.as_strings()?.get(index)])?.into(),
        };
        tensor::encode_array("", &single)
    };
    let map = |row: usize| {
        let tensor_values = (row * count..(row + 1) * count).map(entry).collect::<Result<_>>()?;
        let elem_type = element_kind::TENSOR;
        let values = SequenceProto { elem_type, tensor_values, ..SequenceProto::default() };
        Ok(MapProto { values, ..keyed.clone() })
    };
    (0..maps.shape().iter().product()).map(map).collect()
}
