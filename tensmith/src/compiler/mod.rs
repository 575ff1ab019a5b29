//! The compiler's options.

mod compile;
mod extend;
mod operators;
mod stack;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tensmith_ir::{DType, Function, Target};
use tensmith_passes::Pipeline;
use tensmith_runtime::program::Program;

use crate::pipeline::{Compilation, Observer};
use crate::tune::Records;
use crate::{Model, Result};
pub(crate) use stack::on_large_stack;

/// Compiles models with the options that it is given.
///
/// ```
/// # let onnx = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");
/// let model = tensmith::Compiler::new().shape("pixels", [4, 1, 8, 8]).compile(onnx)?;
/// assert_eq!(model.signature().outputs()[0].to_string(), "probabilities: f32[4, 10]");
/// # Ok::<(), tensmith::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Compiler {
    import: tensmith_frontend::Options,
    /// The operators that files define, by name.
    operators: Vec<(String, PathBuf)>,
    target: Option<String>,
    device: Option<String>,
    pub(crate) weights: Option<DType>,
    /// Each input that is tied, with its output.
    states: Vec<(String, String)>,
    pub(crate) cache_dtype: Option<DType>,
    typical: BTreeMap<String, usize>,
    checked: bool,
    records: Option<PathBuf>,
    caches: bool,
    observer: Observer,
    /// Set once a pass or a back end is added.
    pipeline: Option<Pipeline>,
}

/// How far a compilation has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done. The steps and their names change between versions.
    pub step: &'a str,
    /// Roughly how much of the work is done, from 0 to 1.
    pub fraction: f64,
}

impl Compiler {
    /// A compiler for this machine that keeps dynamic dims dynamic.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins the dims of an input, whatever the model's file says of them. No dims make a scalar.
    pub fn shape(mut self, input: impl Into<String>, dims: impl Into<Vec<usize>>) -> Self {
        self.import = self.import.with_shape(input, dims);
        self
    }

    /// Gives an input this rank, with dynamic dims, unless it declares that rank itself.
    #[doc(hidden)]
    pub fn rank(mut self, input: impl Into<String>, rank: usize) -> Self {
        self.import = self.import.with_rank(input, rank);
        self
    }

    /// Makes these initializers of an ONNX model inputs that a call may leave out. Without this,
    /// a file that lists all its weights as inputs has them compiled in.
    pub fn feed(mut self, initializers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = initializers.into_iter();
        self.import = names.fold(self.import, |import, name| import.with_feed(name));
        self
    }

    /// Names outputs of a TensorFlow GraphDef, such as `logits:0`, or those of an ONNX model that
    /// are to be kept.
    pub fn fetch(mut self, outputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.import = outputs.into_iter().fold(self.import, |import, name| import.with_fetch(name));
        self
    }

    /// Chooses a function of a TensorFlow SavedModel. The default is `serving_default`.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.import = self.import.with_signature(key);
        self
    }

    /// Chooses the kind of CPU, by one of [`Target::NAMES`], or a GPU by `vulkan`. The default is `host`.
    pub fn target(mut self, name: impl Into<String>) -> Self {
        self.target = Some(name.into());
        self
    }

    /// Runs the models that it makes for the target `vulkan` on this GPU, as [`Model::set_device`] does.
    pub fn device(mut self, device: impl Into<String>) -> Self {
        self.device = Some(device.into());
        self
    }

    /// Stores the `f32` weights of matrix products and convolutions as `f16` or `bf16`, and widens
    /// them in registers. That halves the bytes that a run reads, and rounds each weight once.
    ///
    /// `I8` and `I4`, which the command calls `q8` and `q4`, quantise the weights of products and
    /// embeddings in blocks of 32, and round the products' other factor to bytes.
    pub fn weights(mut self, dtype: DType) -> Self {
        self.weights = Some(dtype);
        self
    }

    /// Makes `output` the next value of `input` in a [`Session`](crate::Session). If it is the input
    /// joined with new rows, the state becomes a cache that grows in place.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.states.push((input.into(), output.into()));
        self
    }

    /// Stores caches of wider floats as `f16` or `bf16`, which rounds each element once. By default,
    /// and with `f32`, each keeps its own dtype.
    pub fn cache_dtype(mut self, dtype: DType) -> Self {
        self.cache_dtype = Some(dtype);
        self
    }

    /// What [`weights`](Self::weights) takes for a name that the command and Python take.
    #[doc(hidden)]
    pub fn weights_named(name: &str) -> Result<DType> {
        match (name, name.parse()) {
            ("q8", _) => Ok(DType::I8),
            ("q4", _) => Ok(DType::I4),
            (_, Ok(dtype)) if STORED_FLOATS.contains(&dtype) => Ok(dtype),
            _ => Err(no_such_weights(name)),
        }
    }

    /// Says what size a dynamic dim of the inputs usually has, by its name in the signature. The
    /// model still takes any size; kernels are fused and planned to be fastest near this one.
    pub fn typical(mut self, dim: impl Into<String>, size: usize) -> Self {
        self.typical.insert(dim.into(), size);
        self
    }

    /// Looks for faults of the compiler itself, at a cost in speed: the IR is verified after each
    /// pass, kernels check every memory access, and unwritten memory holds NaNs.
    pub fn checked(mut self, checked: bool) -> Self {
        self.checked = checked;
        self
    }

    /// Takes the schedules that a [`Tuner`](crate::Tuner) recorded in this file, for the same
    /// target. Layers that it has no record of keep their defaults.
    pub fn records(mut self, path: impl Into<PathBuf>) -> Self {
        self.records = Some(path.into());
        self
    }

    /// Lets [`compile`](Self::compile) and [`compile_bytes`](Self::compile_bytes) keep their results
    /// on disk, and find them again for the same model, options, target and compiler. The folder is
    /// `TENSMITH_CACHE_DIR`, or `tensmith` in the user's cache, and holds `TENSMITH_CACHE_MB`.
    pub fn cache(mut self, enabled: bool) -> Self {
        self.caches = enabled;
        self
    }

    /// Calls `report` as each step begins, and as each kernel is done.
    pub fn on_progress(mut self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        self.observer.progress = Some(Arc::new(report));
        self
    }

    /// Calls `show` with the name and the result of each pass, starting with `import`.
    pub fn after_pass(mut self, show: impl Fn(&str, &Function) + Send + Sync + 'static) -> Self {
        self.observer.after_pass = Some(Arc::new(show));
        self
    }

    /// The function with the states that were asked for, beside its own.
    pub(crate) fn tied(&self, function: Function) -> Result<Function> {
        Ok(function.with_tied(self.states.iter().map(|(input, output)| (input, output)))?)
    }

    /// Makes a program runnable, on the device that was asked for.
    pub(crate) fn link(&self, program: Program) -> Result<Model> {
        let model = Model::from_program(program)?;
        self.device.iter().try_for_each(|device| model.set_device(device))?;
        Ok(model)
    }

    fn compilation(&self) -> Result<Compilation> {
        let mut compilation = self.untuned_compilation()?;
        let options = &mut compilation.options;
        if let Some(path) = &self.records {
            Records::read(path, &options.target)?.set_confirmed(&mut options.tuning);
        }
        Ok(compilation)
    }

    pub(crate) fn untuned_compilation(&self) -> Result<Compilation> {
        let target = Target::named(self.target.as_deref().unwrap_or("host"))?;
        let mut options = tensmith_passes::Options::new(target);
        options.checked = self.checked;
        options.typical = self.typical.clone();
        options.weights = match self.weights {
            None | Some(DType::F32) => None,
            Some(DType::I8 | DType::I4) => self.weights,
            Some(dtype) if STORED_FLOATS.contains(&dtype) => self.weights,
            Some(other) => return Err(no_such_weights(&other.to_string())),
        };
        options.cache_dtype = match self.cache_dtype {
            None | Some(DType::F32) => None,
            Some(dtype) if STORED_FLOATS.contains(&dtype) => self.cache_dtype,
            Some(other) => {
                let error =
                    tensmith_ir::Error::invalid(format!("caches cannot be stored as {other}"));
                return Err(error.with_remedy("choose f32, f16 or bf16").into());
            }
        };
        let pipeline = self.pipeline().for_target(&options.target, crate::pipeline::vulkan());
        Ok(Compilation { pipeline, options, observer: self.observer.clone() })
    }
}

/// The floats that weights and caches may be stored as.
const STORED_FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

fn no_such_weights(name: &str) -> crate::Error {
    let error = tensmith_ir::Error::invalid(format!("weights cannot be stored as {name}"));
    error.with_remedy("choose f32, f16 or bf16, or quantise with q8 or q4").into()
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler")
            .field("import", &self.import)
            .field("operators", &self.operators)
            .field("target", &self.target)
            .field("device", &self.device)
            .field("weights", &self.weights)
            .field("states", &self.states)
            .field("cache_dtype", &self.cache_dtype)
            .field("typical", &self.typical)
            .field("checked", &self.checked)
            .field("records", &self.records)
            .field("cache", &self.caches)
            .finish_non_exhaustive()
    }
}
