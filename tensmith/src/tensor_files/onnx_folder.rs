//! Folders of `input_N.pb` and `output_N.pb`, as ONNX's test suite and model zoo have them.

use std::path::Path;

use tensmith_frontend_onnx::{ValueKind, decode_value, encode_value};
use tensmith_runtime::address_space::check_room;
use tensmith_runtime::{Port, Value, ValueType};

use crate::{Error, Result, files};

/// Each value of a map is a message of its own.
const MAP_ENTRY_BYTES: usize = 512;

fn kind(port: &Port) -> ValueKind {
    match port.ty() {
        ValueType::Sequence { .. } => ValueKind::Sequence,
        ValueType::Optional(_) => ValueKind::Optional,
        ValueType::Maps { dims, .. } if dims.is_empty() => ValueKind::Map,
        ValueType::Maps { .. } => ValueKind::Maps,
        _ => ValueKind::Tensor,
    }
}

pub(super) fn read_inputs(folder: &Path, ports: &[Port]) -> Result<Vec<(String, Value)>> {
    let path = |index: usize| folder.join(format!("input_{index}.pb"));
    let count = (0..).take_while(|&index| path(index).exists()).count();
    if count > ports.len() {
        let problem = format!("holds {count} inputs, and the model takes {}", ports.len());
        return Err(Error::file(folder, problem));
    }
    // Old models list their weights as inputs with defaults, anywhere. Those get no number.
    let has_file = |port: &&Port| {
        count == ports.len() || port.is_required() || kind(port) == ValueKind::Optional
    };
    let mut values = Vec::new();
    for (index, port) in ports.iter().filter(has_file).enumerate() {
        if index < count || port.is_required() {
            let value = super::decode(&path(index), |bytes| {
                check_room(bytes.len()).map_err(|cause| format!("cannot be read: {cause}"))?;
                let value = decode_value(&bytes, kind(port));
                value.map_err(|cause| format!("cannot be input `{}`: {cause}", port.name()))
            })?;
            values.push((port.name().to_owned(), value));
        }
    }
    if values.len() < count {
        let problem = format!(
            "holds {count} inputs; give the {} that have no default, or all {}",
            values.len(),
            ports.len()
        );
        return Err(Error::file(folder, problem));
    }
    Ok(values)
}

pub(super) fn write_outputs(folder: &Path, ports: &[Port], values: &[Value]) -> Result<()> {
    // A message holds one copy of the elements, and its encoding another.
    super::check_room_for_copies(values.iter(), 2)?;
    let entries = values.iter().filter_map(|value| value.as_maps().ok()?.values().shape());
    check_room(
        entries
            .map(|shape| shape.iter().product::<usize>())
            .sum::<usize>()
            .saturating_mul(MAP_ENTRY_BYTES),
    )?;
    let mut outputs = Vec::new();
    for (index, (port, value)) in ports.iter().zip(values).enumerate() {
        let bytes = encode_value(port.name(), value, kind(port))?;
        outputs.push((folder.join(format!("output_{index}.pb")), bytes));
    }
    files::replace_all(outputs)
}
