//! Loading a model and running it.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use tensmith_runtime::{self as runtime, verify_artifact};

use crate::arguments::{Slot, create, required, text};
use crate::error::{Code, Failure, Status, attempt, free};
use crate::options::Options;
use crate::port::{Port, Ports};
use crate::run::Call;
use crate::value::Value;

const MAX_THREADS: usize = 1024;

/// A `tensmith_model`.
pub(crate) struct Model {
    pub inner: Arc<runtime::Model>,
    ports: Ports,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_model_load(
    path: *const c_char,
    model: Option<&Slot<Model>>,
) -> Status {
    // SAFETY: the header asks for a C string.
    unsafe { open(path, model, |path| runtime::Model::load(path)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_model_read(
    path: *const c_char,
    model: Option<&Slot<Model>>,
) -> Status {
    // SAFETY: the header asks for a C string.
    unsafe { open(path, model, |path| runtime::Model::read(path)) }
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn open(
    path: *const c_char,
    model: Option<&Slot<Model>>,
    from_file: fn(&Path) -> runtime::Result<runtime::Model>,
) -> Status {
    create(model, "model", || {
        // SAFETY: by the caller's promise.
        let path = OsStr::from_bytes(unsafe { text(path, "path") }?.to_bytes());
        let inner = from_file(path.as_ref()).map_err(Code::Artifact.by_default())?;
        Ok(Model { ports: Ports::new(inner.signature()), inner: Arc::new(inner) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_artifact_verify(path: *const c_char) -> Status {
    attempt(|| {
        // SAFETY: the header asks for a C string.
        let path = OsStr::from_bytes(unsafe { text(path, "path") }?.to_bytes());
        verify_artifact(path).map_err(Code::Artifact.by_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_free(model: Option<Box<Model>>) {
    free(model);
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_set_threads(model: Option<&Model>, threads: usize) -> Status {
    attempt(|| {
        if threads > MAX_THREADS {
            let problem = format!("{threads} threads are too many; give at most {MAX_THREADS}");
            return Err(Failure::argument(problem));
        }
        required(model, "model")?.inner.set_threads(threads);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_threads(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.inner.threads())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_input_count(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.ports.inputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_output_count(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.ports.outputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_input(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.ports.inputs.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_output(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.ports.outputs.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_state_count(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.inner.states().len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_state_input(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.ports.inputs.get(model?.inner.program().ties().get(index)?.input)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_state_output(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.ports.outputs.get(model?.inner.program().ties().get(index)?.output)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_model_run(
    model: Option<&Model>,
    options: Option<&Options>,
    names: *const *const c_char,
    inputs: *const Option<&Value>,
    input_count: usize,
    outputs: *mut Option<Box<Value>>,
    output_count: usize,
) -> Status {
    let call = Call { options, names, inputs, input_count, outputs, output_count };
    // SAFETY: the header asks for what the call needs.
    unsafe {
        call.make("model", model.map(|model| &model.ports), |inputs, options| {
            required(model, "model")?
                .inner
                .run_with(inputs, options)
                .map_err(Code::Run.by_default())
        })
    }
}
