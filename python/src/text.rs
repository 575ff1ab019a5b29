//! Strings and maps as Python's objects, and back. Unlike tensors, they are copied.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use pyo3::{IntoPyObjectExt, intern};
use tensmith::runtime::StringsWriter;
use tensmith::{Maps, Strings, Value};

use crate::arrays::helpers;
use crate::errors::exception;

/// The input `name`, which may be an array, a list or a single string.
pub fn strings(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Strings> {
    let py = value.py();
    let flat = helpers(py)?.call_method1(intern!(py, "shape_and_strings"), (name, value))?;
    let (shape, items): (Vec<usize>, Bound<'_, PyList>) = flat.extract()?;
    let mut writer = StringsWriter::for_count(items.len()).map_err(exception)?;
    for item in items {
        let written = if let Ok(Ok(text)) = item.cast::<PyString>().map(|text| text.to_str()) {
            writer.push(text.as_bytes())
        } else if let Ok(bytes) = item.cast::<PyBytes>() {
            writer.push(bytes.as_bytes())
        } else {
            let bytes = helpers(py)?.call_method1(intern!(py, "encoded"), (name, item))?;
            writer.push(bytes.cast::<PyBytes>()?.as_bytes())
        };
        written.map_err(exception)?;
    }
    writer.finish(&shape).map_err(exception)
}

/// Bytes that are not UTF-8 are escaped as in the names of files, so they can be given back.
fn text(py: Python<'_>, bytes: &[u8]) -> PyResult<Py<PyAny>> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into_py_any(py),
        Err(_) => {
            let decoded =
                PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape"));
            decoded.map(Bound::unbind)
        }
    }
}

/// An array of `str` objects.
pub fn object_array<'py>(py: Python<'py>, strings: &Strings) -> PyResult<Bound<'py, PyAny>> {
    // This reports a missing NumPy as an `ImportError`.
    helpers(py)?;
    let objects = strings.iter().map(|bytes| text(py, bytes)).collect::<PyResult<_>>()?;
    Ok(PyArray1::<Py<PyAny>>::from_vec(py, objects).reshape(strings.shape())?.into_any())
}

/// An element of a tensor or of strings.
fn element(py: Python<'_>, array: &Value, index: usize) -> PyResult<Py<PyAny>> {
    match array {
        Value::Tensor(tensor) => match (tensor.dtype(), tensor.bits(index)) {
            (dtype, bits) if dtype.is_float() => dtype.decode(bits).into_py_any(py),
            (dtype, bits) if dtype.is_signed() => (dtype.decode_int(bits) as i64).into_py_any(py),
            (_, bits) => bits.into_py_any(py),
        },
        other => text(py, other.as_strings().map_err(exception)?.get(index)),
    }
}

/// A dict for a single map, and else a list of dicts.
pub fn dicts<'py>(py: Python<'py>, maps: &Maps) -> PyResult<Bound<'py, PyAny>> {
    let count = maps.keys().shape().map_or(0, |shape| shape[0]);
    let keys = (0..count).map(|index| element(py, maps.keys(), index));
    let keys = keys.collect::<PyResult<Vec<_>>>()?;
    // A copy has its table laid out already, and shares the keys.
    let template = PyDict::new(py);
    keys.iter().try_for_each(|key| template.set_item(key, py.None()))?;
    let dict = |row: usize| {
        let dict = template.copy()?;
        for (key, index) in keys.iter().zip(row * count..) {
            dict.set_item(key, element(py, maps.values(), index)?)?;
        }
        PyResult::Ok(dict.into_any())
    };
    if maps.shape().is_empty() {
        return dict(0);
    }
    let rows = (0..maps.shape().iter().product()).map(dict).collect::<PyResult<Vec<_>>>()?;
    rows.into_bound_py_any(py)
}
