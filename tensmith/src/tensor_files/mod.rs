//! Files of named tensors: `.safetensors`, `.npz`, `.npy`, and folders in ONNX's test layout.
//!
//! A folder holds `input_0.pb`, `input_1.pb`, ... and `output_0.pb`, ... in the signature's order.
//! In the other formats the tensors of a sequence `s` are named `s.0`, `s.1`, ..., maps `m` are
//! `m.keys` and `m.values`, and an optional with no content is left out. All but `.safetensors` can
//! hold strings.

mod npy;
mod npy_strings;
mod npz;
mod onnx_folder;
mod safetensors;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use indexmap::IndexMap;
use tensmith_runtime::address_space::check_room;
use tensmith_runtime::{Maps, Port, Signature, Tensor, Value, ValueType};

use crate::{Error, Result, files, format};

/// Tensors and strings.
type Named = Vec<(String, Value)>;

/// More than a library takes for the name, shape and place of one tensor.
const ENTRY_BYTES: usize = 2048;
/// And for one string, beside its bytes.
const STRING_BYTES: usize = 64;

/// Reads a `.safetensors` or `.npz` file of tensors, whatever its name.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    let tensor = |(name, value): (String, Value)| match value {
        Value::Tensor(tensor) => Ok((name, tensor)),
        _ => Err(Error::file(path, format!("has `{name}`, which holds strings; use read_values"))),
    };
    read_values(path)?.into_iter().map(tensor).collect()
}

/// As [`read`], for a file that may hold strings too.
pub fn read_values(path: impl AsRef<Path>) -> Result<Vec<(String, Value)>> {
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

/// Reads a `.npy` file of numbers, in either byte order and either axis order.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    let strings =
        |_| Error::file(path.as_ref(), "holds strings, not plain numbers; use read_npy_value");
    read_npy_value(&path)?.into_tensor().map_err(strings)
}

/// As [`read_npy`], for a file that may hold strings.
pub fn read_npy_value(path: impl AsRef<Path>) -> Result<Value> {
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
    let mut tensors: IndexMap<_, _> = read_values(path)?.into_iter().collect();
    let mut values = Vec::new();
    let unfit = |port: &Port, cause: tensmith_runtime::Error| {
        Error::file(path, format!("cannot give the input `{}`: {cause}", port.name()))
    };
    // An input named `s.1` is no element of the sequence `s`.
    let names: HashSet<&str> = signature.inputs().iter().map(Port::name).collect();
    for port in signature.inputs().iter().filter(|port| holds_sequence(port.ty())) {
        let is_free = |name: &String| !names.contains(name.as_str());
        let element =
            |index| tensors.swap_remove(&Some(part_name(port.name(), index)).filter(is_free)?);
        let elements = (0..).map_while(element).map(Value::into_tensor);
        let elements =
            elements.collect::<Result<Vec<_>, _>>().map_err(|cause| unfit(port, cause))?;
        if !elements.is_empty() {
            values.push((port.name().to_owned(), elements.into()));
        }
    }
    for port in signature.inputs().iter().filter(|port| matches!(port.ty(), ValueType::Maps { .. }))
    {
        let parts = MAP_PARTS.map(|part| tensors.swap_remove(&part_name(port.name(), part)));
        let [Some(keys), Some(entries)] = parts else {
            let name = port.name();
            return Err(Error::file(
                path,
                format!("needs `{name}.keys` and `{name}.values` for the input {port}"),
            ));
        };
        let maps = Maps::new(keys, entries).map_err(|cause| unfit(port, cause))?;
        values.push((port.name().to_owned(), maps.into()));
    }
    values.extend(tensors);
    Ok(values)
}

fn holds_sequence(ty: &ValueType) -> bool {
    match ty {
        ValueType::Optional(content) => holds_sequence(content),
        _ => matches!(ty, ValueType::Sequence { .. }),
    }
}

const MAP_PARTS: [&str; 2] = ["keys", "values"];

fn part_name(whole: &str, part: impl Display) -> String {
    format!("{whole}.{part}")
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
    let bytes = values.flat_map(|value| arrays_of("", value)).map(|(_, array)| match array {
        Value::Strings(strings) => {
            copies * (strings.parts().0.len() + STRING_BYTES * strings.len())
        }
        other => copies * other.as_tensor().map_or(0, |tensor| tensor.bytes().len()) + ENTRY_BYTES,
    });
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
    for (name, array) in values.into_iter().flat_map(|(name, value)| arrays_of(name, value)) {
        if tensors.insert(name.clone(), array.clone()).is_some_and(|other| other != array) {
            return Err(format!("cannot hold two tensors named `{name}`"));
        }
    }
    Ok(tensors.into_iter().collect())
}

/// The tensors and strings that make up `value`, with their names in a file.
fn arrays_of<'a>(name: &'a str, value: &'a Value) -> impl Iterator<Item = (String, Value)> {
    let whole = value.array().map(|_| (name.to_owned(), value.clone()));
    let elements = value.as_sequence().unwrap_or_default().iter().enumerate();
    let elements = elements.map(move |(at, tensor)| (part_name(name, at), tensor.clone().into()));
    let parts = value.as_maps().into_iter().flat_map(|maps| [maps.keys(), maps.values()]);
    let parts =
        parts.zip(MAP_PARTS).map(move |(array, part)| (part_name(name, part), array.clone()));
    whole.into_iter().chain(elements).chain(parts)
}
