//! The `input_N.pb` and `output_N.pb` files of ONNX's test data sets.

use prost::Message;
use tensmith_ir::runtime::Value;
use tensmith_ir::{Error, Result, Tensor};

use crate::files::ExternalFiles;
use crate::proto::{MapProto, OptionalProto, SequenceProto, element_kind};
use crate::{data_maps, tensor};

/// Which message a file holds. The bytes do not say, so the model's signature has to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueKind {
    /// A `TensorProto`, of numbers or of strings.
    Tensor,
    /// A `SequenceProto` of tensors.
    Sequence,
    /// An `OptionalProto` of a tensor or a sequence.
    Optional,
    /// A `MapProto` of single numbers or strings.
    Map,
    /// A `SequenceProto` of such maps, which all have the same keys.
    Maps,
}

/// Reads the contents of an `input_N.pb` or `output_N.pb` file.
pub fn decode_value(bytes: &[u8], kind: ValueKind) -> Result<Value> {
    let damaged = |error| Error::invalid(format!("not a valid ONNX {kind:?} message: {error}"));
    let read_tensor = |proto: &_| tensor::decode(proto, &ExternalFiles::default());
    let read_sequence = |proto: SequenceProto| match proto.elem_type {
        element_kind::UNDEFINED | element_kind::TENSOR => {
            Ok(proto.tensor_values.iter().map(read_tensor).collect::<Result<Vec<_>>>()?.into())
        }
        _ => Err(Error::unsupported("a sequence may hold only tensors")),
    };
    match kind {
        ValueKind::Tensor => {
            tensor::decode_array(&Message::decode(bytes).map_err(damaged)?, &Default::default())
        }
        ValueKind::Map => data_maps::decode(&[Message::decode(bytes).map_err(damaged)?], &[]),
        ValueKind::Maps => {
            let maps = SequenceProto::decode(bytes).map_err(damaged)?.map_values;
            data_maps::decode(&maps, &[maps.len()])
        }
        ValueKind::Sequence => read_sequence(Message::decode(bytes).map_err(damaged)?),
        ValueKind::Optional => match OptionalProto::decode(bytes).map_err(damaged)? {
            OptionalProto { tensor_value: Some(proto), .. } => Ok(read_tensor(&proto)?.into()),
            OptionalProto { sequence_value: Some(proto), .. } => read_sequence(proto),
            OptionalProto {
                elem_type: element_kind::UNDEFINED | element_kind::TENSOR | element_kind::SEQUENCE,
                ..
            } => Ok(Value::None),
            _ => Err(Error::unsupported("an optional may hold only a tensor or a sequence")),
        },
    }
}

/// The contents of an `input_N.pb` or `output_N.pb` file for the value `name`.
pub fn encode_value(name: &str, value: &Value, kind: ValueKind) -> Result<Vec<u8>> {
    let sequence = |tensors: &[Tensor]| -> Result<SequenceProto> {
        Ok(SequenceProto {
            name: name.to_owned(),
            elem_type: element_kind::TENSOR,
            tensor_values: tensors.iter().map(|t| tensor::encode("", t)).collect::<Result<_>>()?,
            map_values: Vec::new(),
        })
    };
    Ok(match kind {
        ValueKind::Tensor => tensor::encode_array(name, value)?.encode_to_vec(),
        ValueKind::Map => match <[_; 1]>::try_from(data_maps::encode(value.as_maps()?)?) {
            Ok([map]) => MapProto { name: name.to_owned(), ..map }.encode_to_vec(),
            Err(maps) => return Err(Error::invalid(format!("expected 1 map, got {}", maps.len()))),
        },
        ValueKind::Maps => {
            let map_values = data_maps::encode(value.as_maps()?)?;
            SequenceProto { elem_type: element_kind::MAP, map_values, ..sequence(&[])? }
                .encode_to_vec()
        }
        ValueKind::Sequence => sequence(value.as_sequence()?)?.encode_to_vec(),
        ValueKind::Optional => {
            let mut proto = OptionalProto { name: name.to_owned(), ..OptionalProto::default() };
            match value {
                Value::None => {}
                Value::Tensor(content) => {
                    proto.elem_type = element_kind::TENSOR;
                    proto.tensor_value = Some(tensor::encode(name, content)?);
                }
                content => {
                    proto.elem_type = element_kind::SEQUENCE;
                    proto.sequence_value = Some(sequence(content.as_sequence()?)?);
                }
            }
            proto.encode_to_vec()
        }
    })
}
