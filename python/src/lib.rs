//! `tensmith._native`: what the Python package cannot do, or not quickly enough, in Python.
//!
//! `tensmith/_native.pyi` declares the same names, with their types.

mod arrays;
mod cache;
mod checksums;
mod compile;
mod devices;
mod errors;
mod interrupt;
mod language;
mod model;
mod onnx_header;
mod session;
mod text;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `tensmith` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| tensmith::cli::main(words))
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<cache::Cache>()?;
    module.add_class::<interrupt::CancelFlag>()?;
    module.add_class::<language::Generation>()?;
    module.add_class::<language::LanguageModel>()?;
    module.add_class::<language::Sequence>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(checksums::checksums, module)?)?;
    module.add_function(wrap_pyfunction!(checksums::digests, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(compile::compile, module)?)?;
    module.add_function(wrap_pyfunction!(devices::devices, module)?)?;
    module.add_function(wrap_pyfunction!(language::language_model, module)?)?;
    module.add_function(wrap_pyfunction!(model::load, module)?)?;
    module.add_function(wrap_pyfunction!(onnx_header::onnx_header, module)?)?;
    module.add_function(wrap_pyfunction!(onnx_header::onnx_outputs_with, module)?)
}
