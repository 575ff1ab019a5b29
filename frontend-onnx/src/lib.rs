//! Imports ONNX models as graph IR.
//!
//! ```
//! use tensmith_frontend_onnx::{Options, import_bytes};
//!
//! // A model whose output is its input `x`, a vector of `n` floats. `import` reads one from a file.
//! let model = b"\x3a\x17\x5a\x10\x0a\x01x\x12\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01n\
//!               \x62\x03\x0a\x01x\x42\x02\x10\x15";
//!
//! let function = import_bytes(model.to_vec(), &Options::default())?;
//! assert_eq!(function.ty(function.inputs()[0].value()).to_string(), "f32[n]");
//!
//! let pinned = import_bytes(model.to_vec(), &Options::default().with_shape("x", [8]))?;
//! assert_eq!(pinned.ty(pinned.inputs()[0].value()).to_string(), "f32[8]");
//! # Ok::<(), tensmith_frontend_onnx::Error>(())
//! ```

#![forbid(unsafe_code)]

mod containers;
mod data;
mod data_maps;
mod files;
mod graph;
mod half;
#[doc(hidden)]
pub mod header;
mod import;
mod inputs;
mod item;
mod lifting;
mod model;
mod names;
mod node;
mod ops;
mod order;
#[doc(hidden)]
pub mod outputs;
mod outside;
mod proto;
mod signature;
mod tensor;
#[cfg(test)]
mod tests;
mod weights;
mod wire;

use std::fmt::Display;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tensmith_ir::{Function, Result};

pub use data::{ValueKind, decode_value, encode_value};
pub use ops::{SupportedOp, supported_ops};
pub use tensmith_frontend::{Options, operators};
pub use tensmith_ir::Error;

use files::ExternalFiles;
use proto::ModelProto;
use weights::Weights;

/// Imports the model in the file at `path`, with any external data in the same folder.
///
/// Weights are mapped, not read: the files must not change while the function lives.
pub fn import(path: &Path, options: &Options) -> Result<Function, Error> {
    let files = options.files();
    let bytes = files.map(path)?;
    import_model(bytes, ExternalFiles::beside(path, files), options)
}

/// Imports a model that is in memory and has no external data. Weights are not copied out of it.
pub fn import_bytes(
    bytes: impl AsRef<[u8]> + Send + 'static,
    options: &Options,
) -> Result<Function, Error> {
    import_model(Bytes::from_owner(bytes), ExternalFiles::default(), options)
}

fn import_model(bytes: Bytes, files: ExternalFiles, options: &Options) -> Result<Function> {
    let _span = tracing::info_span!("import_onnx").entered();
    options.check_no_signature("ONNX model")?;
    let mut proto = ModelProto::decode(bytes).map_err(undecodable)?;
    proto.graph.iter_mut().try_for_each(|graph| outputs::keep(graph, options.fetches()))?;
    let graph = proto.graph.as_ref().ok_or_else(|| undecodable("it holds no graph"))?;
    import::import(&proto, graph, &Weights::new(files), options)
}

fn undecodable(reason: impl Display) -> Error {
    tensmith_frontend::undecodable("ONNX model", reason)
}
