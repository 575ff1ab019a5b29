//! The compiler's options, and its entry points.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tensmith_frontend::Files;
use tensmith_ir::{DType, Function, Target};
use tensmith_passes::Tuning;
use tensmith_runtime::Model;
use tensmith_runtime::program::Program;

use crate::cache::Cache;
use crate::pipeline::{self, Observer, Pipeline};
use crate::source::Source;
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
    import: tensmith_frontend::Options,
    target: Option<String>,
    weights: Option<DType>,
    checked: bool,
    records: Option<PathBuf>,
    schedule_seed: Option<u64>,
    caches: bool,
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
        self.import = self.import.with_shape(input, dims);
        self
    }

    /// Names outputs of a TensorFlow GraphDef, such as `logits:0`.
    pub fn fetch(mut self, outputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.import = outputs.into_iter().fold(self.import, |import, name| import.with_fetch(name));
        self
    }

    /// Chooses a function of a TensorFlow SavedModel. The default is `serving_default`.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.import = self.import.with_signature(key);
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

    /// Lets [`compile`](Self::compile) and [`compile_bytes`](Self::compile_bytes) keep their results
    /// on disk, and find them again for the same model, options, target and compiler. The folder is
    /// `TENSMITH_CACHE_DIR`, or `tensmith` in the user's cache, and holds `TENSMITH_CACHE_MB`.
    pub fn cache(mut self, enabled: bool) -> Self {
        self.caches = enabled;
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
        self.compile_source(Source::Path(path.as_ref()), &mut |_| Ok(()))
    }

    /// As [`compile`](Self::compile), for the contents of a model that is one file.
    pub fn compile_bytes(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Model> {
        self.compile_source(Source::Bytes(&Bytes::from_owner(bytes)), &mut |_| Ok(()))
    }

    /// As [`compile`](Self::compile), for a target that this machine may be unable to run.
    #[doc(hidden)]
    pub fn program(&self, path: impl AsRef<Path>) -> Result<Program> {
        self.program_of(Source::Path(path.as_ref()), &mut |_| Ok(()))
    }

    /// As [`program`](Self::program), for the contents of a model that is one file.
    #[doc(hidden)]
    pub fn program_from_bytes(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Program> {
        self.program_of(Source::Bytes(&Bytes::from_owner(bytes)), &mut |_| Ok(()))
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
        let pipeline = self.pipeline()?;
        let function = self.import(path)?;
        Ok(on_large_stack(|| pipeline.compile(function))?.save(artifact)?)
    }

    /// Compiles a function that was built, parsed or imported, ready to run here.
    pub fn compile_function(&self, function: Function) -> Result<Model> {
        let pipeline = self.pipeline()?;
        Ok(Model::from_program(detached(on_large_stack(|| pipeline.compile(function))?)?)?)
    }

    /// [`Compiler::compile_function`] with these choices. The schedules are the target's and the
    /// code is for `machine`, so that one CPU can test the vector widths of all.
    #[doc(hidden)]
    pub fn compile_for_test(
        &self,
        function: Function,
        tuning: Tuning,
        machine: Target,
    ) -> Result<Model> {
        let mut pipeline = self.untuned_pipeline()?;
        pipeline.options.tuning = tuning;
        pipeline.options.target.is_optimized = machine.is_optimized;
        Ok(Model::from_program(on_large_stack(|| {
            let lowered = pipeline.run_passes(function, pipeline::PASSES)?;
            pipeline.options.target = machine;
            pipeline::assemble(&lowered, &pipeline.options, &|_| ())
        })?)?)
    }

    /// Reads the model at `path` as graph IR, and does no more.
    pub fn import(&self, path: impl AsRef<Path>) -> Result<Function> {
        self.import_source(Source::Path(path.as_ref()), Files::default())
    }

    /// Runs the named passes on a function, in this order.
    pub fn run_passes(&self, function: Function, passes: &[&str]) -> Result<Function> {
        let pipeline = self.pipeline()?;
        on_large_stack(|| pipeline.run_passes(function, passes))
    }

    fn import_source(&self, source: Source<'_>, files: Files) -> Result<Function> {
        on_large_stack(|| {
            self.observer.begin(pipeline::IMPORT, 0.0);
            let function = source.import(&self.import.clone().with_files(files))?;
            self.observer.show(pipeline::IMPORT, &function);
            Ok(function)
        })
    }

    /// Finds the model in the cache, or compiles it. `preview` can then stop the work once the
    /// model is imported.
    pub(crate) fn compile_source(
        &self,
        source: Source<'_>,
        preview: &mut dyn FnMut(&Function) -> Result<()>,
    ) -> Result<Model> {
        Ok(Model::from_program(self.program_of(source, preview)?)?)
    }

    fn program_of(
        &self,
        source: Source<'_>,
        preview: &mut dyn FnMut(&Function) -> Result<()>,
    ) -> Result<Program> {
        let pipeline = self.pipeline()?;
        // Whoever asks to see the passes wants them run.
        let caches = self.caches && self.observer.after_pass.is_none();
        let cache = if caches { Cache::of_user()? } else { None };
        let options = format!("{:?} {}", self.import, pipeline.options.fingerprint());
        let entry = cache.as_ref().and_then(|cache| cache.entry(source, &options));
        if let Some(program) = entry.as_ref().and_then(|entry| entry.find()) {
            return Ok(program);
        }
        let files = Files::default();
        let function = self.import_source(source, files.clone())?;
        preview(&function)?;
        let program = on_large_stack(|| pipeline.compile(function))?;
        entry.and_then(|entry| entry.keep(&program, &files)).map_or_else(|| detached(program), Ok)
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

#[cfg(feature = "cli")]
impl Compiler {
    /// Compiles for this machine with no fusion and no rewrites, whatever the options say.
    pub(crate) fn compile_plainly(&self, function: Function) -> Result<Model> {
        let mut options = tensmith_passes::Options::new(Target::host()?);
        options.fuses = false;
        let observer = Observer { after_pass: None, ..self.observer.clone() };
        let pipeline = Pipeline { options, observer };
        let program = on_large_stack(|| pipeline.compile_with(function, pipeline::PLAIN_PASSES))?;
        Ok(Model::from_program(program)?)
    }

    /// Refuses options that are wrong, or whose code would not run on this machine.
    pub(crate) fn check_runnable(&self) -> Result<()> {
        let quiet = Self { observer: Observer::default(), ..self.clone() };
        quiet.compile_function(tensmith_ir::Builder::new("empty").finish([])?).map(drop)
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
            .field("cache", &self.caches)
            .finish_non_exhaustive()
    }
}

/// A model that no longer depends on the files that it came from, which may be written again.
fn detached(mut program: Program) -> Result<Program> {
    program.own_constants()?;
    Ok(program)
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
