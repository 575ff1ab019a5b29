//! One run of a model or a session, from C's arrays to C's array.

use std::borrow::Cow;
use std::ffi::c_char;

use tensmith_runtime::{self as runtime, Outputs, RunOptions};

use crate::arguments::{array, check_array, required, text};
use crate::error::{Code, Failure, Result, Status, attempt};
use crate::options::Options;
use crate::port::Ports;
use crate::value::{Loans, Value};

/// The inputs that are not left out, each with its name.
pub(crate) type Inputs<'a> = Vec<(Cow<'a, str>, runtime::Value)>;

/// The arguments of `tensmith_model_run`, after the first.
pub(crate) struct Call<'a> {
    pub options: Option<&'a Options>,
    pub names: *const *const c_char,
    pub inputs: *const Option<&'a Value>,
    pub input_count: usize,
    pub outputs: *mut Option<Box<Value>>,
    pub output_count: usize,
}

impl<'a> Call<'a> {
    /// `ports` are those of the first argument, which is called `what`.
    ///
    /// # Safety
    ///
    /// The arrays are null or as long as their counts, and `names` holds C strings or nulls.
    pub(crate) unsafe fn make(
        &self,
        what: &str,
        ports: Option<&'a Ports>,
        run: impl FnOnce(Inputs<'a>, &RunOptions) -> Result<Outputs>,
    ) -> Status {
        let Self { outputs, output_count, .. } = *self;
        let compute = || {
            let ports = required(ports, what)?;
            if output_count != ports.outputs.len() {
                let count = ports.outputs.len();
                let problem =
                    format!("`output_count` is {output_count}, and the {what} has {count}");
                return Err(Failure::argument(problem));
            }
            let mut loans = Loans::default();
            // SAFETY: by the caller's promise.
            let inputs = unsafe { self.named_inputs(what, ports, &mut loans) }?;
            let options = self.options.map(Options::for_run_starting_now).unwrap_or_default();
            let values = run(inputs, &options)?.into_values().into_iter();
            let detached = values.map(|output| loans.detach(output));
            detached.collect::<runtime::Result<_>>().map_err(Code::Run.by_default())
        };
        // The outputs are written last, since a loop that feeds them back may keep the inputs there.
        let mut results = Vec::new();
        if let Err(failure) = check_array(outputs, output_count, "outputs") {
            return Some(Box::new(failure));
        }
        let status = attempt(|| compute().map(|values| results = values));
        let mut results = results.into_iter().map(Box::new);
        for index in 0..output_count {
            // SAFETY: by the caller's promise there is room for `output_count` handles.
            unsafe { outputs.add(index).write(results.next()) };
        }
        status
    }

    /// # Safety
    ///
    /// As for [`Call::make`].
    unsafe fn named_inputs(
        &self,
        what: &str,
        ports: &'a Ports,
        loans: &mut Loans,
    ) -> Result<Inputs<'a>> {
        // SAFETY: by the caller's promise.
        let inputs = unsafe { array(self.inputs, self.input_count, "inputs") }?;
        let name = |index: usize| {
            if self.names.is_null() {
                let count = ports.inputs.len();
                let excess = || format!("there is no input {index}: the {what} has {count}");
                let name = ports.input_names.get(index).map(|name| Cow::from(name.as_str()));
                return name.ok_or_else(|| Failure::argument(excess()));
            }
            // SAFETY: by the caller's promise.
            Ok(unsafe { text(array(self.names, inputs.len(), "names")?[index], "names[i]") }?
                .to_string_lossy())
        };
        let given = inputs.iter().enumerate().filter_map(|(index, value)| Some((index, (*value)?)));
        let lent = given.map(|(index, value)| {
            Ok((name(index)?, loans.lend(value).map_err(Code::Run.by_default())?))
        });
        lent.collect()
    }
}
