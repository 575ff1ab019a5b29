//! Files of named tensors: `.safetensors`, `.npz`, `.npy`, and folders in ONNX's test layout.
//!
//! A folder holds `input_0.pb`, `input_1.pb`, ... and `output_0.pb`, ... in the signature's order.
//! In the other formats the tensors of a sequence `s` are named `s.0`, `s.1`, ..., and an optional
//! with no content is left out.

mod npy;
mod npz;
mod onnx_folder;
mod safetensors;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use indexmap::IndexMap;
use tensmith_runtime::address_space::check_room;
use tensmith_runtime::{Port, Signature, Tensor, Value, ValueType};

use crate::{Error, Result, files, format};

type Named = Vec<(String, Tensor)>;

/// More than a library takes for the name, shape and place of one tensor.
const ENTRY_BYTES: usize = 2048;

/// Reads a `.safetensors` or `.npz` file, whatever its name.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    decode(path.as_ref(), |bytes| {
        if bytes.starts_with(b"PK") && !safetensors::has_header(&bytes) {
            npz::decode(bytes)
        } else if bytes.starts_with(npy::MAGIC) {
            Err("is a .npy file, whose array has no name; give it as NAME=FILE".to_owned())
        } else {
            safetensors::decode(bytes)
        }
    })
}

/// Reads a `.npy` file, in either byte order and either axis order.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    decode(path.as_ref(), |bytes| npy::decode(&bytes))
}

fn decode<T>(path: &Path, decode: impl FnOnce(Vec<u8>) -> Result<T, String>) -> Result<T> {
    let bytes = files::read(path)?;
    match format::failed_download(&bytes) {
        Some(problem) => Err(Error::file(path, problem)),
        None => decode(bytes).map_err(|problem| Error::file(path, problem)),
    }
}

/// Reads the inputs of a model with this signature from a file or a folder.
pub fn read_inputs(path: impl AsRef<Path>, signature: &Signature) -> Result<Vec<(String, Value)>> {
    let path = path.as_ref();
    if path.is_dir() {
        return onnx_folder::read_inputs(path, signature.inputs());
    }
    let mut tensors: IndexMap<_, _> = read(path)?.into_iter().collect();
    let mut values = Vec::new();
    // An input named `s.1` is no element of the sequence `s`.
    let names: HashSet<&str> = signature.inputs().iter().map(Port::name).collect();
    for port in signature.inputs().iter().filter(|port| holds_sequence(port.ty())) {
        let is_free = |name: &String| !names.contains(name.as_str());
        let element =
            |index| tensors.swap_remove(&Some(element_name(port.name(), index)).filter(is_free)?);
        let elements: Vec<_> = (0..).map_while(element).collect();
        if !elements.is_empty() {
            values.push((port.name().to_owned(), elements.into()));
        }
    }
    values.extend(tensors.into_iter().map(|(name, tensor)| (name, tensor.into())));
    Ok(values)
}

fn holds_sequence(ty: &ValueType) -> bool {
    match ty {
        ValueType::Optional(content) => holds_sequence(content),
        _ => matches!(ty, ValueType::Sequence { .. }),
    }
}

fn element_name(sequence: &str, index: usize) -> String {
    format!("{sequence}.{index}")
}

/// Writes values in the format that the extension names. A failure leaves an old file as it was.
pub fn write<'a>(
    path: impl AsRef<Path>,
    values: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> Result<()> {
    let path = path.as_ref();
    let encode = encoder(path)?;
    let values: Vec<_> = values.into_iter().collect();
    check_room_for_copies(values.iter().map(|&(_, value)| value), 1)?;
    let bytes = flatten(values).and_then(|tensors| encode(&tensors));
    files::replace_all([(path.to_owned(), bytes.map_err(|problem| Error::file(path, problem))?)])
}

/// Writes a model's outputs, given in the order of `ports`, to a file or an existing folder.
pub fn write_outputs(path: impl AsRef<Path>, ports: &[Port], values: &[Value]) -> Result<()> {
    let path = path.as_ref();
    if path.is_dir() {
        onnx_folder::write_outputs(path, ports, values)
    } else {
        write(path, ports.iter().map(Port::name).zip(values))
    }
}

/// Refuses a path that [`write_outputs`] would refuse whatever the values.
#[cfg(feature = "cli")]
pub(crate) fn check_output_path(path: &Path) -> Result<()> {
    if path.is_dir() { Ok(()) } else { files::check_destination(path).and(encoder(path).map(drop)) }
}

/// Fails unless there is memory to encode the values. The formats' libraries would abort.
fn check_room_for_copies<'a>(values: impl Iterator<Item = &'a Value>, copies: usize) -> Result<()> {
    let tensors = values.flat_map(|value| match value {
        Value::Tensor(tensor) => std::slice::from_ref(tensor),
        other => other.as_sequence().unwrap_or_default(),
    });
    let bytes = tensors.map(|tensor| copies * tensor.bytes().len() + ENTRY_BYTES);
    Ok(check_room(bytes.fold(0, usize::saturating_add))?)
}

/// The message for a tensor that could not be made from a file's bytes.
fn unreadable(
    cause: tensmith_runtime::Error,
    damaged: impl FnOnce(&dyn Display) -> String,
) -> String {
    match cause {
        tensmith_runtime::Error::OutOfMemory { .. } => format!("cannot be read: {cause}"),
        _ => damaged(&cause),
    }
}

type Encoder = fn(&Named) -> Result<Vec<u8>, String>;

fn encoder(path: &Path) -> Result<Encoder> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("safetensors") => Ok(safetensors::encode),
        Some("npz") => Ok(npz::encode),
        Some("npy") => Ok(|tensors| match &tensors[..] {
            [(name, tensor)] => npy::encode(name, tensor),
            _ => Err(format!("can hold one tensor, not {}; write .npz", tensors.len())),
        }),
        _ => Err(Error::file(
            path,
            "is neither an existing folder nor named .safetensors, .npz or .npy",
        )),
    }
}

fn flatten<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Result<Named, String> {
    let mut tensors = IndexMap::new();
    // A model may list one output twice, which is no clash.
    let mut add = |name: String, tensor: &Tensor| match tensors.insert(name.clone(), tensor.clone())
    {
        Some(other) if other != *tensor => Err(format!("cannot hold two tensors named `{name}`")),
        _ => Ok(()),
    };
    for (name, value) in values {
        if let Value::Tensor(tensor) = value {
            add(name.to_owned(), tensor)?;
        }
        for (index, tensor) in value.as_sequence().unwrap_or_default().iter().enumerate() {
            add(element_name(name, index), tensor)?;
        }
    }
    Ok(tensors.into_iter().collect())
}
