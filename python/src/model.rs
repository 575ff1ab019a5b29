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
use tensmith::runtime::{self, Dim, ElementType, LaunchRecord, Port, ValueType};
use tensmith::{DType, Maps, Outputs, RunOptions, Tensor, Value};

use crate::arrays::{self, Owned};
use crate::devices::device_of;
use crate::errors::{exception, guarded};
use crate::interrupt::{self, CancelFlag};
use crate::session::Session;
use crate::text;

/// What a port holds, apart from whether it may be `None`.
struct Content<'a> {
    element: ElementType,
    dims: Option<&'a [Dim]>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Array,
    Sequence,
    Maps { keys: ElementType },
}

fn content(ty: &ValueType) -> tensmith::Result<Content<'_>> {
    use ElementType::Number;
    let (element, dims, form) = match ty {
        ValueType::Optional(inner) => return content(inner),
        ValueType::Tensor { dtype, dims } => (Number(*dtype), Some(&dims[..]), Form::Array),
        ValueType::UnrankedTensor { dtype } => (Number(*dtype), None, Form::Array),
        ValueType::Sequence { dtype, dims } => (Number(*dtype), dims.as_deref(), Form::Sequence),
        ValueType::Strings { dims } => (ElementType::String, Some(&dims[..]), Form::Array),
        &ValueType::Maps { keys, values, ref dims } if dims.len() <= 1 => {
            (values, Some(&dims[..]), Form::Maps { keys })
        }
        other => Err(tensmith::ir::Error::unsupported(format!("Python has no {other}")))?,
    };
    Ok(Content { element, dims, form })
}

/// The fields of a `tensmith.Port`, in order.
#[derive(IntoPyObject)]
pub struct PortFields<'py>(
    String,
    Bound<'py, PyArrayDescr>,
    Option<Bound<'py, PyTuple>>,
    bool,
    bool,
    Option<Bound<'py, PyArrayDescr>>,
);

fn describe<'py>(py: Python<'py>, port: &Port) -> PyResult<PortFields<'py>> {
    let Content { element, dims, form } = content(port.ty()).map_err(exception)?;
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.into_py_any(py),
        Dim::Named(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let shape =
        |dims: &[Dim]| PyTuple::new(py, dims.iter().map(size).collect::<PyResult<Vec<_>>>()?);
    let dtype = |element| match element {
        ElementType::Number(dtype) => arrays::descriptor(py, dtype).cloned(),
        // Importing the helpers reports a missing NumPy as an `ImportError`.
        _ => arrays::helpers(py).map(|_| PyArrayDescr::object(py)),
    };
    let keys = if let Form::Maps { keys } = form { Some(dtype(keys)?) } else { None };
    let (name, shape) = (port.name().to_owned(), dims.map(shape).transpose()?);
    Ok(PortFields(name, dtype(element)?, shape, form == Form::Sequence, !port.is_required(), keys))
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
    /// Compiled for another CPU, or for a GPU where there is none. It can be described and saved.
    Foreign {
        program: Box<Program>,
        refusal: PyErr,
    },
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Model {
    code: Code,
    inputs: HashMap<String, (ElementType, Form)>,
}

impl Model {
    pub fn new(program: Program) -> tensmith::Result<Self> {
        let expects = |port: &Port| {
            content(port.ty()).map(|held| (port.name().to_owned(), (held.element, held.form)))
        };
        let inputs = program.signature().inputs().iter().map(expects).collect::<Result<_, _>>()?;
        let code = match tensmith::Model::from_program(program.clone()) {
            Err(
                error @ (runtime::Error::UnsupportedCpu { .. } | runtime::Error::Device { .. }),
            ) => Code::Foreign { program: program.into(), refusal: exception(error) },
            linked => Code::Runnable(Arc::new(linked?)),
        };
        Ok(Self { code, inputs })
    }

    pub fn program(&self) -> &Program {
        match &self.code {
            Code::Runnable(model) => model.program(),
            Code::Foreign { program, .. } => program,
        }
    }

    fn runnable(&self) -> PyResult<&Arc<tensmith::Model>> {
        match &self.code {
            Code::Runnable(model) => Ok(model),
            // A new exception each time, since each collects a traceback.
            Code::Foreign { refusal, .. } => Err(Python::attach(|py| {
                PyErr::from_type(refusal.get_type(py), refusal.value(py).to_string())
            })),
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
        let Some(&(element, form)) = self.inputs.get(name).filter(|_| !value.is_none()) else {
            return Ok(Value::None);
        };
        let mut array = |value: &Bound<'_, PyAny>, element| -> PyResult<Value> {
            let ElementType::Number(dtype) = element else {
                return text::strings(name, value).map(Into::into);
            };
            let borrowed = arrays::borrow(value, dtype)?;
            *converted |= borrowed.is_none();
            borrowed.map_or_else(|| convert(name, value, dtype), Ok).map(Into::into)
        };
        match form {
            Form::Sequence
                if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() =>
            {
                let tensor =
                    |item: PyResult<_>| array(&item?, element)?.into_tensor().map_err(exception);
                Ok(value.try_iter()?.map(tensor).collect::<PyResult<Vec<_>>>()?.into())
            }
            Form::Maps { keys } => {
                let parts =
                    arrays::helpers(value.py())?.call_method1("keys_and_values", (name, value))?;
                let maps = Maps::new(
                    array(&parts.get_item(0)?, keys)?,
                    array(&parts.get_item(1)?, element)?,
                );
                let refused = |cause: runtime::Error| runtime::Error::Input {
                    name: name.to_owned(),
                    problem: cause.to_string(),
                };
                Ok(maps.map_err(refused).map_err(exception)?.into())
            }
            _ => array(value, element),
        }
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
    fn check_machine(&self) -> PyResult<()> {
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

    /// The number of its GPU.
    fn device(&self, py: Python<'_>) -> PyResult<Option<usize>> {
        if self.program().shaders().is_none() {
            return Ok(None);
        }
        device_of(py, self.runnable()?)
    }

    fn set_device(&self, py: Python<'_>, device: &str) -> PyResult<()> {
        let model = self.runnable()?;
        py.detach(|| guarded(|| model.set_device(device)))
    }
}

#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf, mmap: bool) -> PyResult<Model> {
    let program = || if mmap { Program::load(path) } else { Program::read(path) };
    py.detach(|| guarded(|| Model::new(program()?)))
}
