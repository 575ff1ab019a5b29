//! What an ONNX file says of itself, for `InferenceSession`.

use pyo3::prelude::*;
use tensmith_frontend_onnx::header::{Declared, Header};
use tensmith_frontend_onnx::outputs;

use crate::compile::Source;

/// In Python, the dict `_Header` of `_native.pyi`.
#[derive(IntoPyObject)]
struct Fields<'h> {
    ir_version: i64,
    producer_name: &'h str,
    domain: &'h str,
    model_version: Option<i64>,
    description: &'h str,
    graph_name: &'h str,
    graph_description: &'h str,
    metadata: Vec<(&'h str, &'h str)>,
    inputs: Vec<Port<'h>>,
    outputs: Vec<Port<'h>>,
    denotations: Vec<(&'h str, usize, &'h str)>,
    initializers: Vec<&'h str>,
    external_files: Vec<&'h str>,
}

/// The name, the type, and the dims if they are declared.
type Port<'h> = (&'h str, String, Option<Vec<Option<Dim<'h>>>>);

#[derive(IntoPyObject)]
enum Dim<'h> {
    Size(i64),
    Name(&'h str),
}

fn port<'h>(Declared { name, ty, dims }: Declared<'h>) -> Port<'h> {
    let dim = |(size, name): (Option<i64>, &'h str)| {
        size.map(Dim::Size).or((!name.is_empty()).then_some(Dim::Name(name)))
    };
    (name, ty, dims.map(|dims| dims.into_iter().map(dim).collect()))
}

/// The fields are empty for a model in another format.
#[pyfunction]
pub fn onnx_header(py: Python<'_>, source: Source) -> PyResult<Bound<'_, PyAny>> {
    let header = py.detach(|| match &source {
        Source::Bytes(bytes) => Header::of_bytes(bytes),
        Source::Path(path) => Header::of_file(path),
    });
    let header = header.unwrap_or_default();
    let graph = &header.graph;
    let fields = Fields {
        ir_version: header.ir_version,
        producer_name: &header.producer_name,
        domain: &header.domain,
        model_version: header.model_version,
        description: &header.doc_string,
        graph_name: &graph.name,
        graph_description: &graph.doc_string,
        metadata: header.metadata().collect(),
        inputs: graph.inputs().map(port).collect(),
        outputs: graph.outputs().map(port).collect(),
        denotations: graph.denotations().collect(),
        initializers: graph.initializer_names().collect(),
        external_files: graph.external_files().collect(),
    };
    Ok(fields.into_pyobject(py)?.into_any())
}

/// The outputs that come with those `asked` for, at no further cost.
#[pyfunction]
pub fn onnx_outputs_with(py: Python<'_>, source: Source, asked: Vec<String>) -> Vec<String> {
    let computed = py.detach(|| match source {
        Source::Bytes(bytes) => outputs::computed_with(bytes, &asked),
        Source::Path(path) => outputs::computed_with_in_file(&path, &asked),
    });
    computed.unwrap_or(asked)
}
