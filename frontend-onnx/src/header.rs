//! What an ONNX file says of itself, for Python's `InferenceSession`. Nodes and weights are skipped
//! unread, so this costs next to nothing beside loading a cached artifact.

use std::path::Path;

use prost::Message;
use tensmith_frontend::Files;

use crate::proto::{Entry, TypeProto, ValueInfo};

/// `ModelProto` with its descriptions, and without what the importer reads.
#[derive(Message)]
#[prost(prost_path = "crate::wire")]
pub struct Header {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "4")]
    pub domain: String,
    #[prost(int64, optional, tag = "5")]
    pub model_version: Option<i64>,
    #[prost(string, tag = "6")]
    pub doc_string: String,
    #[prost(message, required, tag = "7")]
    pub graph: GraphHeader,
    #[prost(message, repeated, tag = "14")]
    metadata_props: Vec<Entry>,
}

#[derive(Message)]
#[prost(prost_path = "crate::wire")]
pub struct GraphHeader {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorHeader>,
    #[prost(string, tag = "10")]
    pub doc_string: String,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "15")]
    sparse_initializer: Vec<SparseTensorHeader>,
}

#[derive(Message)]
#[prost(prost_path = "crate::wire")]
struct TensorHeader {
    #[prost(string, tag = "8")]
    name: String,
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
}

#[derive(Message)]
struct SparseTensorHeader {
    #[prost(message, required, tag = "1")]
    values: TensorHeader,
}

/// An input or an output.
pub struct Declared<'h> {
    pub name: &'h str,
    /// As onnxruntime spells it, such as `seq(tensor(float))`.
    pub ty: String,
    /// If it has a rank: for each dim its size, or else its name, which may be empty.
    pub dims: Option<Vec<(Option<i64>, &'h str)>>,
}

impl Header {
    /// `None` for a model in another format.
    pub fn of_bytes(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).ok()
    }

    /// `None` for a model in another format, or a file that cannot be read.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of_bytes(&Files::default().try_map(path).ok()?)
    }

    pub fn metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata_props.iter().map(|entry| (&*entry.key, &*entry.value))
    }
}

impl GraphHeader {
    pub fn inputs(&self) -> impl Iterator<Item = Declared<'_>> {
        self.input.iter().map(declared)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Declared<'_>> {
        self.output.iter().map(declared)
    }

    /// The input, the axis and the meaning of each dim that has one, such as `DATA_BATCH`.
    pub fn denotations(&self) -> impl Iterator<Item = (&str, usize, &str)> {
        let all = self.input.iter().flat_map(|input| {
            let dims = input.dims().unwrap_or_default().iter().enumerate();
            dims.map(|(axis, dim)| (&*input.name, axis, &*dim.denotation))
        });
        all.filter(|(.., denotation)| !denotation.is_empty())
    }

    pub fn initializer_names(&self) -> impl Iterator<Item = &str> {
        self.tensors().map(|tensor| &*tensor.name)
    }

    /// The file of each initializer that has external data, relative to the model's folder.
    pub fn external_files(&self) -> impl Iterator<Item = &str> {
        let entries = self.tensors().flat_map(|tensor| &tensor.external_data);
        entries.filter(|entry| entry.key == "location").map(|entry| &*entry.value)
    }

    fn tensors(&self) -> impl Iterator<Item = &TensorHeader> {
        self.initializer.iter().chain(self.sparse_initializer.iter().map(|sparse| &sparse.values))
    }
}

fn declared(info: &ValueInfo) -> Declared<'_> {
    let content = info.ty.as_ref().map(|ty| ty.optional.as_ref().map_or(ty, |held| &held.element));
    let shape = content.and_then(|ty| ty.tensor.as_ref()?.shape.as_ref());
    Declared {
        name: &info.name,
        ty: info.ty.as_ref().map(spelled).unwrap_or_default(),
        dims: shape.map(|shape| shape.dim.iter().map(|dim| (dim.value, &*dim.param)).collect()),
    }
}

/// The names of `TensorProto.DataType`, by their numbers.
const ELEMENTS: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 \
    double uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 \
    float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2";

fn element_name(code: i32) -> &'static str {
    ELEMENTS.split(' ').nth(code as usize).unwrap_or("undefined")
}

fn spelled(ty: &TypeProto) -> String {
    match (&ty.tensor, &ty.sequence, &ty.optional) {
        (Some(tensor), ..) => format!("tensor({})", element_name(tensor.elem_type)),
        (_, Some(sequence), _) => format!("seq({})", spelled(&sequence.element)),
        (.., Some(optional)) => format!("optional({})", spelled(&optional.element)),
        _ => ty.map.as_ref().map_or_else(String::new, |map| {
            format!("map({},{})", element_name(map.key_type), spelled(&map.value_type))
        }),
    }
}
