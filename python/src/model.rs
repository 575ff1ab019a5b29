//! A compiled model, and one call of it.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tensmith::runtime::program::Program;
use tensmith::runtime::{self, Dim, LaunchRecord, Port, ValueType};
use tensmith::{DType, Outputs, RunOptions, Tensor, Value};

use crate::arrays::{self, Owned};
use crate::errors::{exception, guarded};
use crate::interrupt::{self, CancelFlag};
use crate::session::Session;

/// What a port holds, apart from whether it may be `None`.
struct Content<'a> {
    dtype: DType,
    dims: Option<&'a [Dim]>,
    is_sequence: bool,
}

fn content(ty: &ValueType) -> tensmith::Result<Content<'_>> {
    let (dtype, dims, is_sequence) = match ty {
        ValueType::Optional(inner) => return content(inner),
        ValueType::Tensor { dtype, dims } => (*dtype, Some(&dims[..]), false),
        ValueType::UnrankedTensor { dtype } => (*dtype, None, false),
        ValueType::Sequence { dtype, dims } => (*dtype, dims.as_deref(), true),
        other => Err(tensmith::ir::Error::unsupported(format!("Python has no {other}")))?,
    };
    Ok(Content { dtype, dims, is_sequence })
}

/// The fields of a `tensmith.Port`, in order.
#[derive(IntoPyObject)]
pub struct PortFields<'py>(
    String,
    Bound<'py, PyArrayDescr>,
    Option<Bound<'py, PyTuple>>,
    bool,
    bool,
);

fn describe<'py>(py: Python<'py>, port: &Port) -> PyResult<PortFields<'py>> {
    let Content { dtype, dims, is_sequence } = content(port.ty()).map_err(exception)?;
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.into_py_any(py),
        Dim::Named(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let shape =
        |dims: &[Dim]| PyTuple::new(py, dims.iter().map(size).collect::<PyResult<Vec<_>>>()?);
    let (dtype, shape) = (arrays::descriptor(py, dtype)?.clone(), dims.map(shape).transpose()?);
    Ok(PortFields(port.name().to_owned(), dtype, shape, is_sequence, !port.is_required()))
}

/// A kernel's name, its source nodes and its types, then its start and its duration in nanoseconds.
#[derive(IntoPyObject)]
struct Launch(String, String, String, u128, u128);

impl Launch {
    fn of(LaunchRecord { name, source, types, start, duration, .. }: LaunchRecord) -> Self {
        Self(name, source, types, start.as_nanos(), duration.as_nanos())
    }
}

enum Code {
    Runnable(Arc<tensmith::Model>),
    /// Compiled for another CPU. It can be described and saved.
    Foreign {
        program: Box<Program>,
        missing: String,
    },
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Model {
    code: Code,
    /// Each input's dtype, and whether it is a sequence.
    inputs: HashMap<String, (DType, bool)>,
}

impl Model {
    pub fn new(program: Program) -> tensmith::Result<Self> {
        let expects = |port: &Port| {
            content(port.ty()).map(|held| (port.name().to_owned(), (held.dtype, held.is_sequence)))
        };
        let inputs = program.signature().inputs().iter().map(expects).collect::<Result<_, _>>()?;
        let code = match tensmith::Model::from_program(program.clone()) {
            Err(runtime::Error::UnsupportedCpu { missing }) => {
                Code::Foreign { program: program.into(), missing }
            }
            linked => Code::Runnable(Arc::new(linked?)),
        };
        Ok(Self { code, inputs })
    }

    fn program(&self) -> &Program {
        match &self.code {
            Code::Runnable(model) => model.program(),
            Code::Foreign { program, .. } => program,
        }
    }

    fn runnable(&self) -> PyResult<&Arc<tensmith::Model>> {
        match &self.code {
            Code::Runnable(model) => Ok(model),
            Code::Foreign { missing, .. } => {
                Err(exception(runtime::Error::UnsupportedCpu { missing: missing.clone() }))
            }
        }
    }

    /// Converts the inputs, lets `run` have them without the GIL, and converts its outputs.
    pub fn call<'py>(
        &self,
        inputs: &Bound<'py, PyDict>,
        mirror: bool,
        timeout: Option<f64>,
        cancel: Option<&Bound<'py, CancelFlag>>,
        run: impl FnOnce(&[(&str, Value)], &RunOptions) -> runtime::Result<Outputs> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = inputs.py();
        // Converting a value runs Python code, during which another thread may change the dict.
        let given: Vec<_> = inputs.iter().collect();
        let mut converted = false;
        let named = self.named_inputs(&given, &mut converted)?;

        let mut options = interrupt::interruptible();
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if let Some(deadline) = timeout.and_then(|timeout| Instant::now().checked_add(timeout)) {
            options = options.deadline(deadline);
        }
        if let Some(flag) = cancel {
            options = options.cancel_flag(flag.get().0.clone());
        }
        // The run gets clones, so that the arrays are let go of here, with the GIL held.
        let outputs = py.detach(|| {
            guarded(|| {
                let values = run(&named, &options)?.into_values();
                values.into_iter().map(Owned::new).collect::<runtime::Result<Vec<_>>>()
            })
        });
        let outputs = outputs.map_err(|error| interrupt::take_raised().unwrap_or(error))?;

        let outputs = outputs.into_iter().map(|output| output.into_python(py));
        let outputs = PyList::new(py, outputs.collect::<PyResult<Vec<_>>>()?)?.into_any();
        if mirror && converted {
            return arrays::helpers(py)?.call_method1(intern!(py, "mirror"), (inputs, outputs));
        }
        Ok(outputs)
    }

    /// Each name and value of a call, by [`Model::input`].
    fn named_inputs<'a>(
        &self,
        given: &'a [(Bound<'_, PyAny>, Bound<'_, PyAny>)],
        converted: &mut bool,
    ) -> PyResult<Vec<(&'a str, Value)>> {
        let mut named = Vec::with_capacity(given.len());
        for (name, value) in given {
            let name = name.cast::<PyString>()?.to_str()?;
            named.push((name, self.input(name, value, converted)?));
        }
        Ok(named)
    }

    /// Sets `converted` if the value was not ready to borrow.
    pub fn input(
        &self,
        name: &str,
        value: &Bound<'_, PyAny>,
        converted: &mut bool,
    ) -> PyResult<Value> {
        // The runtime words the errors for an unknown name and a misplaced `None`.
        let Some(&(dtype, is_sequence)) = self.inputs.get(name).filter(|_| !value.is_none()) else {
            return Ok(Value::None);
        };
        let mut tensor = |value: &Bound<'_, PyAny>| match arrays::borrow(value, dtype)? {
            Some(tensor) => Ok(tensor),
            None => {
                *converted = true;
                convert(name, value, dtype)
            }
        };
        if is_sequence && (value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()) {
            let tensors = value.try_iter()?.map(|element| tensor(&element?));
            return Ok(tensors.collect::<PyResult<Vec<_>>>()?.into());
        }
        Ok(tensor(value)?.into())
    }
}

/// An array keeps its own dtype, so that the runtime can say what is wrong with it.
fn convert(name: &str, value: &Bound<'_, PyAny>, expected: DType) -> PyResult<Tensor> {
    let py = value.py();
    let arguments = (name, value, arrays::descriptor(py, expected)?);
    let dense = arrays::helpers(py)?.call_method1(intern!(py, "dense"), arguments)?;
    for &dtype in [expected].iter().chain(DType::ALL) {
        if let Some(tensor) = arrays::borrow(&dense, dtype)? {
            return Ok(tensor);
        }
    }
    let problem = format!("expected {expected} elements, got {}", dense.getattr("dtype")?);
    Err(exception(runtime::Error::Input { name: name.to_owned(), problem }))
}

#[pymethods]
impl Model {
    /// Runs the model, and gives its outputs in order. With `mirror`, they are torch tensors if an
    /// input is one.
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyDict>,
        mirror: bool,
        timeout: Option<f64>,
        cancel: Option<&Bound<'py, CancelFlag>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let model = self.runnable()?;
        self.call(inputs, mirror, timeout, cancel, |named, options| {
            model.run_with(named.iter().cloned(), options)
        })
    }

    /// As `run`, and also gives each launch.
    fn trace<'py>(
        &self,
        inputs: &Bound<'py, PyDict>,
        cancel: Option<&Bound<'py, CancelFlag>>,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<Launch>)> {
        let (model, mut launches) = (self.runnable()?, Vec::new());
        let outputs = self.call(inputs, false, None, cancel, |named, options| {
            let outputs = model.run_with(named.iter().cloned(), &options.clone().profile(true))?;
            launches.extend(outputs.profile().iter().cloned().map(Launch::of));
            Ok(outputs)
        })?;
        Ok((outputs, launches))
    }

    fn session(this: &Bound<'_, Self>) -> PyResult<Session> {
        let session = tensmith::Session::new(this.get().runnable()?.clone());
        Ok(Session::new(this.clone().unbind(), session))
    }

    /// The names of each state's input and output.
    fn states(&self) -> Vec<(&str, &str)> {
        self.program().ties().iter().map(|tie| self.program().tied_names(tie)).collect()
    }

    /// Times many runs, and gives the JSON of `tensmith profile --json`.
    fn profile(
        &self,
        inputs: &Bound<'_, PyDict>,
        runs: Option<NonZeroUsize>,
        statistic: &str,
    ) -> PyResult<String> {
        let model = self.runnable()?;
        let given: Vec<_> = inputs.iter().collect();
        let named = self.named_inputs(&given, &mut false)?;
        let options = interrupt::interruptible();
        // As in `run`, the arrays are let go of here.
        let json = inputs.py().detach(|| {
            let inputs = named.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
            guarded(|| {
                tensmith::cli::profile_as_json(model, inputs.collect(), options, runs, statistic)
            })
        });
        json.map_err(|error| interrupt::take_raised().unwrap_or(error))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| guarded(|| self.program().save(path)))
    }

    /// Raises if this machine cannot run the model.
    fn check_cpu(&self) -> PyResult<()> {
        self.runnable().map(drop)
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<PortFields<'py>>> {
        self.program().signature().inputs().iter().map(|port| describe(py, port)).collect()
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<PortFields<'py>>> {
        self.program().signature().outputs().iter().map(|port| describe(py, port)).collect()
    }

    /// The signature, as the command prints it.
    fn signature(&self) -> String {
        self.program().signature().to_string()
    }

    /// 0 for a model that cannot run here.
    fn threads(&self) -> usize {
        self.runnable().map_or(0, |model| model.threads())
    }

    fn set_threads(&self, threads: usize) {
        if let Code::Runnable(model) = &self.code {
            model.set_threads(threads);
        }
    }
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf, mmap: bool) -> PyResult<Model> {
    let program = || if mmap { Program::load(path) } else { Program::read(path) };
    py.detach(|| guarded(|| Model::new(program()?)))
}
