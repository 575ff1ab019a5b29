//! Loading a model and running it.

use std::borrow::Cow;
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tensmith_runtime::verify_artifact;
use tensmith_runtime::{self as runtime, RunOptions};

use crate::arguments::{Slot, array, check_array, create, required, text};
use crate::error::{Code, Failure, Result, Status, attempt, free};
use crate::options::Options;
use crate::port::Port;
use crate::value::{Loans, Value};

const MAX_THREADS: usize = 1024;

/// A `tensmith_model`.
pub(crate) struct Model {
    inner: runtime::Model,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

impl Model {
    fn input_name(&self, index: usize) -> Result<&str> {
        let ports = self.inner.signature().inputs();
        let excess = || format!("there is no input {index}: the model has {}", ports.len());
        ports.get(index).map(|port| port.name()).ok_or_else(|| Failure::argument(excess()))
    }

    fn run(
        &self,
        inputs: &[(Cow<str>, &Value)],
        options: &RunOptions,
    ) -> runtime::Result<Vec<Value>> {
        let mut loans = Loans::default();
        let lent = inputs.iter().map(|(name, value)| Ok((name, loans.lend(value)?)));
        let outputs = self.inner.run_with(lent.collect::<runtime::Result<Vec<_>>>()?, options)?;
        outputs.into_values().into_iter().map(|output| loans.detach(output)).collect()
    }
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
        let [inputs, outputs] = [inner.signature().inputs(), inner.signature().outputs()]
            .map(|ports| ports.iter().map(Port::new).collect());
        Ok(Model { inner, inputs, outputs })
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
    model.map_or(0, |model| model.inputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_output_count(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.outputs.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_input(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.inputs.get(index)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_output(model: Option<&Model>, index: usize) -> Option<&Port> {
    model?.outputs.get(index)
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
    let compute = || {
        let model = required(model, "model")?;
        if output_count != model.outputs.len() {
            let count = model.outputs.len();
            let problem = format!("`output_count` is {output_count}, and the model has {count}");
            return Err(Failure::argument(problem));
        }
        // SAFETY: the header asks for `input_count` handles, and for as many C strings or none.
        let named = unsafe { named_inputs(model, names, array(inputs, input_count, "inputs")?) }?;
        let options = options.map(Options::for_run_starting_now).unwrap_or_default();
        model.run(&named, &options).map_err(Code::Run.by_default())
    };
    // The outputs are written last, since a loop that feeds them back may keep the inputs there.
    let mut results = Vec::new();
    if let Err(failure) = check_array(outputs, output_count, "outputs") {
        return Some(Box::new(failure));
    }
    let status = attempt(|| compute().map(|values| results = values));
    let mut results = results.into_iter().map(Box::new);
    for index in 0..output_count {
        // SAFETY: the header asks for room for `output_count` handles.
        unsafe { outputs.add(index).write(results.next()) };
    }
    status
}

/// The inputs that are not left out, each with its name.
///
/// # Safety
///
/// Unless it is null, `names` points to a C string or null for each input, unchanged for `'a`.
unsafe fn named_inputs<'a>(
    model: &'a Model,
    names: *const *const c_char,
    inputs: &[Option<&'a Value>],
) -> Result<Vec<(Cow<'a, str>, &'a Value)>> {
    let name = |index: usize| {
        if names.is_null() {
            return model.input_name(index).map(Cow::from);
        }
        // SAFETY: by the caller's promise.
        Ok(unsafe { text(array(names, inputs.len(), "names")?[index], "names[i]") }?
            .to_string_lossy())
    };
    let given = inputs.iter().enumerate().filter_map(|(index, value)| Some((index, (*value)?)));
    given.map(|(index, value)| Ok((name(index)?, value))).collect()
}
