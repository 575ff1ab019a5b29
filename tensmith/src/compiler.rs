//! The compiler's options, and its entry points.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensmith_ir::{DType, Function, Target};
use tensmith_passes::Tuning;
use tensmith_runtime::Model;
use tensmith_runtime::program::Program;

use crate::format::{self, ImportOptions};
use crate::pipeline::{self, Observer, Pipeline};
use crate::tune::Records;
use crate::{Error, Result, files};

/// Passes recurse on nested regions and expressions. The limits on those are set for a stack of
/// this size, of which only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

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
    import: ImportOptions,
    target: Option<String>,
    weights: Option<DType>,
    checked: bool,
    records: Option<PathBuf>,
    schedule_seed: Option<u64>,
    observer: Observer,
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
        self.import.shapes.insert(input.into(), dims.into());
        self
    }

    /// Names outputs of a TensorFlow GraphDef, such as `logits:0`.
    pub fn fetch(mut self, outputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.import.fetch.extend(outputs.into_iter().map(Into::into));
        self
    }

    /// Chooses a function of a TensorFlow SavedModel. The default is `serving_default`.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.import.signature = Some(key.into());
        self
    }

    /// Chooses the kind of CPU, by one of [`Target::NAMES`]. The default is `host`.
    pub fn target(mut self, name: impl Into<String>) -> Self {
        self.target = Some(name.into());
        self
    }

    /// Stores the `f32` weights of matrix products and convolutions as `f16` or `bf16`, and widens
    /// them in registers. That halves the bytes that a run reads, and rounds each weight once.
    pub fn weights(mut self, dtype: DType) -> Self {
        self.weights = Some(dtype);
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

    /// Draws each choice of a schedule at random, to test those that are not the default.
    #[doc(hidden)]
    pub fn random_schedules(mut self, seed: u64) -> Self {
        self.schedule_seed = Some(seed);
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

    /// Compiles the model at `path`, ready to run here. Its format is told by its content.
    pub fn compile(&self, path: impl AsRef<Path>) -> Result<Model> {
        Ok(Model::from_program(self.program(path.as_ref())?)?)
    }

    /// Compiles the model at `path` to an artifact, which may be for another kind of CPU. If this
    /// fails, a file already at `artifact` is left as it was.
    pub fn compile_to_file(
        &self,
        path: impl AsRef<Path>,
        artifact: impl AsRef<Path>,
    ) -> Result<()> {
        let (path, artifact) = (path.as_ref(), artifact.as_ref());
        files::check_destination(artifact)?;
        if files::are_same(path, artifact) {
            return Err(Error::file(artifact, "is the model itself; name another output file"));
        }
        if self.records.as_ref().is_some_and(|records| files::are_same(records, artifact)) {
            return Err(Error::file(artifact, "holds the records; name another output file"));
        }
        Ok(self.program(path)?.save(artifact)?)
    }

    /// Compiles a function that was built, parsed or imported, ready to run here.
    pub fn compile_function(&self, function: Function) -> Result<Model> {
        let pipeline = self.pipeline()?;
        Ok(Model::from_program(on_large_stack(|| pipeline.compile(function))?)?)
    }

    /// Reads the model at `path` as graph IR, and does no more.
    pub fn import(&self, path: impl AsRef<Path>) -> Result<Function> {
        let path = path.as_ref();
        on_large_stack(|| {
            self.observer.begin(pipeline::IMPORT, 0.0);
            let function = format::import(path, &self.import)?;
            self.observer.show(pipeline::IMPORT, &function);
            Ok(function)
        })
    }

    /// Runs the named passes on a function, in this order.
    pub fn run_passes(&self, function: Function, passes: &[&str]) -> Result<Function> {
        let pipeline = self.pipeline()?;
        on_large_stack(|| pipeline.run_passes(function, passes))
    }

    fn program(&self, path: &Path) -> Result<Program> {
        let pipeline = self.pipeline()?;
        let function = self.import(path)?;
        on_large_stack(|| pipeline.compile(function))
    }

    fn pipeline(&self) -> Result<Pipeline> {
        let mut pipeline = self.untuned_pipeline()?;
        let options = &mut pipeline.options;
        options.tuning = self.schedule_seed.map(Tuning::random).unwrap_or_default();
        if let Some(path) = &self.records {
            Records::read(path, &options.target)?.set_confirmed(&mut options.tuning);
        }
        Ok(pipeline)
    }

    pub(crate) fn untuned_pipeline(&self) -> Result<Pipeline> {
        let target = Target::named(self.target.as_deref().unwrap_or("host"))?;
        let mut options = tensmith_passes::Options::new(target);
        options.checked = self.checked;
        options.weights = match self.weights {
            None | Some(DType::F32) => None,
            Some(DType::F16 | DType::BF16) => self.weights,
            Some(other) => {
                let error =
                    tensmith_ir::Error::invalid(format!("weights cannot be stored as {other}"));
                return Err(error.with_remedy("choose f32, f16 or bf16").into());
            }
        };
        Ok(Pipeline { options, observer: self.observer.clone() })
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler")
            .field("import", &self.import)
            .field("target", &self.target)
            .field("weights", &self.weights)
            .field("checked", &self.checked)
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}

/// Does `work` on a thread of its own, so that the size of the caller's stack does not matter.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let (subscriber, span) =
        (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let traced = || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work));
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("compiler".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, traced).map_err(|cause| {
            tensmith_ir::Error::limit(format!("cannot start the compiler's thread: {cause}"))
                .with_remedy("raise the limits on memory and processes")
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
