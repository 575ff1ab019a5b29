//! A model with the state that it carries. `tensmith/_state.py` makes threads take turns with it.

use std::sync::{Mutex, TryLockError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensmith::runtime;

use crate::arrays::Owned;
use crate::errors::guarded;
use crate::model::Model;

#[pyclass(frozen, module = "tensmith._native")]
pub struct Session {
    model: Py<Model>,
    session: Mutex<tensmith::Session>,
}

impl Session {
    pub fn new(model: Py<Model>, session: tensmith::Session) -> Self {
        Self { model, session: Mutex::new(session) }
    }

    /// Waiting could last for ever: in a signal's handler, or in the child of a fork.
    fn with<T>(
        &self,
        work: impl FnOnce(&mut tensmith::Session) -> runtime::Result<T>,
    ) -> runtime::Result<T> {
        match self.session.try_lock() {
            Ok(mut session) => work(&mut session),
            Err(TryLockError::Poisoned(poisoned)) => work(&mut poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(runtime::Error::Invalid(
                "the session is in the midst of a call; use another session of the model".into(),
            )),
        }
    }
}

#[pymethods]
impl Session {
    /// As `Model.run`.
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyDict>,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.model.get().call(inputs, true, timeout, None, |named, options| {
            self.with(|session| session.run_with(named.iter().cloned(), options))
        })
    }

    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self::new(self.model.clone_ref(py), guarded(|| self.with(|own| Ok(own.clone())))?))
    }

    fn reset(&self) -> PyResult<()> {
        guarded(|| {
            self.with(|session| {
                session.reset();
                Ok(())
            })
        })
    }

    fn truncate(&self, length: usize) -> PyResult<()> {
        guarded(|| self.with(|session| session.truncate(length)))
    }

    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let read = || self.with(|session| Owned::new(session.state(name)?.into()));
        py.detach(|| guarded(read))?.into_python(py)
    }

    fn set_state(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        // An unknown name has no dtype to convert to, and the session words that error.
        let tensor = self.model.get().input(name, value, &mut false)?;
        let write = || {
            self.with(|session| match tensor.as_tensor() {
                Ok(tensor) => session.set_state(name, tensor.clone()),
                Err(error) => session.state(name).and(Err(error)),
            })
        };
        value.py().detach(|| guarded(write))
    }
}
