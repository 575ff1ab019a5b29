//! What an ONNX file says of itself, for `InferenceSession`. Nodes and weights are skipped unread,
//! so this costs next to nothing beside loading a cached artifact.

use std::collections::BTreeMap;
use std::fs::File;

use memmap2::Mmap;
use prost::{Message, Oneof};
use pyo3::prelude::*;

use crate::compile::Source;

#[derive(Message, IntoPyObject)]
pub struct ModelProto {
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(string, tag = "4")]
    domain: String,
    #[prost(int64, optional, tag = "5")]
    model_version: Option<i64>,
    #[prost(string, tag = "6")]
    doc_string: String,
    #[prost(message, required, tag = "7")]
    graph: GraphProto,
    /// Its entries are encoded as a map's are.
    #[prost(btree_map = "string, string", tag = "14")]
    metadata_props: BTreeMap<String, String>,
}

#[derive(Message, IntoPyObject)]
struct GraphProto {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "10")]
    doc_string: String,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
}

/// In Python, a pair of the name and the dims.
#[derive(Message)]
struct ValueInfoProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    ty: TypeProto,
}

#[derive(Message)]
struct TypeProto {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(message, required, tag = "2")]
    shape: ShapeProto,
}

#[derive(Message)]
struct ShapeProto {
    #[prost(message, repeated, tag = "1")]
    dims: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(oneof = "Size", tags = "1, 2")]
    size: Option<Size>,
}

#[derive(Oneof, IntoPyObject)]
enum Size {
    #[prost(int64, tag = "1")]
    Value(i64),
    #[prost(string, tag = "2")]
    Name(String),
}

impl<'py> IntoPyObject<'py> for ValueInfoProto {
    type Target = pyo3::types::PyTuple;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let dims: Vec<_> = self.ty.tensor.shape.dims.into_iter().map(|dim| dim.size).collect();
        (self.name, dims).into_pyobject(py)
    }
}

/// The fields above as nested dicts. They are empty for a model in another format.
#[pyfunction]
pub fn onnx_header(py: Python<'_>, source: Source) -> ModelProto {
    let read = || match &source {
        Source::Bytes(bytes) => ModelProto::decode(&bytes[..]).ok(),
        // Opening a pipe would wait for a writer.
        Source::Path(path) if !path.is_file() => None,
        Source::Path(path) => {
            // SAFETY: as for the compiler, the file must not be changed while it is being read.
            let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
            ModelProto::decode(&mapped.ok()?[..]).ok()
        }
    };
    py.detach(read).unwrap_or_default()
}
