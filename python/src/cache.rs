//! The compile cache, for `torch.compile`, which names its graphs itself.

use pyo3::prelude::*;
use tensmith::NamedModels;

use crate::compile::Options;
use crate::errors::guarded;
use crate::model::Model;

#[pyclass(frozen, module = "tensmith._native")]
pub struct Cache(NamedModels);

#[pymethods]
impl Cache {
    /// The cache of what is compiled with these options, or `None` if it is off.
    #[staticmethod]
    fn open(options: Options) -> PyResult<Option<Self>> {
        let compiler = options.compiler()?;
        Ok(guarded(|| compiler.named_models())?.map(Self))
    }

    fn find(&self, py: Python<'_>, name: &[u8]) -> Option<(Model, String)> {
        let linked = |(program, note)| Some((Model::new(program).ok()?, note));
        py.detach(|| self.0.find(name).and_then(linked))
    }

    fn keep(&self, py: Python<'_>, name: &[u8], model: &Model, note: &str) {
        py.detach(|| self.0.keep(name, model.program(), note));
    }
}
