//! What an ONNX file says of itself, for `InferenceSession`. Nodes and weights are skipped unread,
//! so this costs next to nothing beside loading a cached artifact.
//!
//! Text is read as bytes, since some tools write it in other encodings than UTF-8.

use std::fs::File;

use memmap2::Mmap;
use prost::{Message, Oneof};
use pyo3::prelude::*;

use crate::compile::Source;

#[derive(Message, IntoPyObject)]
pub struct ModelProto {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(bytes = "vec", tag = "2")]
    producer_name: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    domain: Vec<u8>,
    #[prost(int64, optional, tag = "5")]
    model_version: Option<i64>,
    #[prost(bytes = "vec", tag = "6")]
    doc_string: Vec<u8>,
    #[prost(message, required, tag = "7")]
    graph: GraphProto,
    #[prost(message, repeated, tag = "14")]
    metadata_props: Vec<Entry>,
}

#[derive(Message, IntoPyObject)]
struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Message, IntoPyObject)]
struct GraphProto {
    #[prost(bytes = "vec", tag = "2")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorProto>,
    #[prost(bytes = "vec", tag = "10")]
    doc_string: Vec<u8>,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "15")]
    sparse_initializer: Vec<SparseTensorProto>,
}

#[derive(Message, IntoPyObject)]
struct TensorProto {
    #[prost(bytes = "vec", tag = "8")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
}

#[derive(Message, IntoPyObject)]
#[pyo3(transparent)]
struct SparseTensorProto {
    #[prost(message, required, tag = "1")]
    values: TensorProto,
}

/// In Python, the name, the type as onnxruntime spells it, and the dims if they are declared.
#[derive(Message)]
struct ValueInfoProto {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, required, tag = "2")]
    ty: TypeProto,
}

#[derive(Message)]
struct TypeProto {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorType>,
    #[prost(message, optional, boxed, tag = "4")]
    sequence: Option<Box<Container>>,
    #[prost(message, optional, boxed, tag = "9")]
    optional: Option<Box<Container>>,
}

/// The names of `TensorProto.DataType`, by their numbers.
const ELEMENTS: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 \
    double uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 \
    float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2";

impl TypeProto {
    fn spell(&self) -> String {
        match (&self.tensor, &self.sequence, &self.optional) {
            (Some(tensor), ..) => {
                let element = ELEMENTS.split(' ').nth(tensor.element as usize);
                format!("tensor({})", element.unwrap_or("undefined"))
            }
            (_, Some(sequence), _) => format!("seq({})", sequence.element.spell()),
            (.., Some(optional)) => format!("optional({})", optional.element.spell()),
            _ => String::new(),
        }
    }
}

#[derive(Message)]
struct Container {
    #[prost(message, required, tag = "1")]
    element: TypeProto,
}

#[derive(Message)]
struct TensorType {
    #[prost(uint32, tag = "1")]
    element: u32,
    #[prost(message, optional, tag = "2")]
    shape: Option<ShapeProto>,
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
    #[prost(bytes = "vec", tag = "2")]
    Name(Vec<u8>),
}

impl<'py> IntoPyObject<'py> for ValueInfoProto {
    type Target = pyo3::types::PyTuple;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let ty = self.ty.spell();
        let sizes = |shape: ShapeProto| shape.dims.into_iter().map(|dim| dim.size).collect();
        let tensor = self.ty.optional.map_or(self.ty.tensor, |optional| optional.element.tensor);
        let dims: Option<Vec<_>> = tensor.and_then(|tensor| tensor.shape).map(sizes);
        (self.name, ty, dims).into_pyobject(py)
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
