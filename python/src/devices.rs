//! The machine's GPUs.

use pyo3::prelude::*;
use tensmith::runtime::vulkan;

use crate::errors::guarded;

/// The JSON of each device. A machine that has none gives an empty list.
#[pyfunction]
pub fn devices(py: Python<'_>) -> String {
    py.detach(|| tensmith::cli::devices_as_json(&vulkan::devices().unwrap_or_default()).to_string())
}

/// The number of a model's device. This waits while a first run uploads the weights.
pub fn device_of(py: Python<'_>, model: &tensmith::Model) -> PyResult<Option<usize>> {
    Ok(py.detach(|| guarded(|| model.device()))?.map(|device| device.number))
}
