//! The compiler's entry points.

use std::path::Path;

use bytes::Bytes;
use tensmith_frontend::{Files, Options};
use tensmith_ir::{Function, Target};
use tensmith_passes::Tuning;
use tensmith_runtime::program::Program;
use tensmith_runtime::{Model, builtins};

use super::{Compiler, on_large_stack};
use crate::cache::{Cache, NamedModels};
use crate::source::Source;
use crate::{Error, Result, files, pipeline};

/// Turns an imported function into the one to compile, and may suit the options to it. It must keep
/// no expression.
type Adapter<'a> = &'a mut dyn FnMut(Function, &mut tensmith_passes::Options) -> Result<Function>;

impl Compiler {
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
        self.check_output(path, artifact)?;
        let program = self.freeing_expressions(|compiler| {
            let compilation = compiler.compilation()?;
            let function = compiler.import(path)?;
            on_large_stack(|| compilation.compile(function))
        })?;
        Ok(program.save(artifact)?)
    }

    /// Compiles a function that was built, parsed or imported, ready to run here.
    ///
    /// The caller may hold its expressions, so those made for it are never freed: some hundreds of
    /// kilobytes for each distinct function. Compiling a file or bytes leaves nothing behind.
    pub fn compile_function(&self, function: Function) -> Result<Model> {
        self.link(detached(self.program_of_function(function)?)?)
    }

    /// **Unstable.** Compiles a function to an artifact, which may be for another kind of CPU. If
    /// this fails, a file already at `artifact` is left as it was.
    pub fn compile_function_to_file(
        &self,
        function: Function,
        artifact: impl AsRef<Path>,
    ) -> Result<()> {
        self.check_destination(artifact.as_ref())?;
        Ok(self.program_of_function(function)?.save(artifact.as_ref())?)
    }

    fn program_of_function(&self, function: Function) -> Result<Program> {
        let compilation = self.compilation()?;
        on_large_stack(|| {
            // A program can carry a value or a size out of the branch that made it.
            tensmith_ir::verify(&function)
                .map_err(|error| tensmith_ir::Error::invalid(error.cause()))?;
            compilation.compile(self.tied(function)?)
        })
    }

    /// Refuses a place for the artifact of the model at `path` where something would be lost.
    pub(crate) fn check_output(&self, path: &Path, artifact: &Path) -> Result<()> {
        self.check_destination(artifact)?;
        match files::are_same(path, artifact) {
            true => Err(Error::file(artifact, "is the model itself; name another output file")),
            false => Ok(()),
        }
    }

    /// Refuses a place for an artifact that cannot be written, or that holds one of the options.
    fn check_destination(&self, artifact: &Path) -> Result<()> {
        files::check_destination(artifact)?;
        if self.records.as_ref().is_some_and(|records| files::are_same(records, artifact)) {
            return Err(Error::file(artifact, "holds the records; name another output file"));
        }
        self.check_output_is_no_operator(artifact)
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
        let mut compilation = self.untuned_compilation()?;
        compilation.options.tuning = tuning;
        compilation.options.target.is_optimized = machine.is_optimized;
        Ok(Model::from_program(on_large_stack(|| {
            let lowered = compilation.run_passes(self.tied(function)?, &[pipeline::ALL_PASSES])?;
            compilation.options.target = machine;
            compilation.assemble(&lowered)
        })?)?)
    }

    /// Reads the model at `path` as graph IR, and does no more.
    pub fn import(&self, path: impl AsRef<Path>) -> Result<Function> {
        self.import_source(Source::Path(path.as_ref()), &self.import_options()?)
    }

    /// Runs the named passes on a function, in this order. The name `all` stands for them all.
    pub fn run_passes(&self, function: Function, passes: &[&str]) -> Result<Function> {
        let compilation = self.compilation()?;
        on_large_stack(|| compilation.run_passes(self.tied(function)?, passes))
    }

    fn import_source(&self, source: Source<'_>, options: &Options) -> Result<Function> {
        on_large_stack(|| {
            self.observer.begin(pipeline::IMPORT, 0.0);
            let function = self.tied(source.import(options)?)?;
            self.observer.show(pipeline::IMPORT, &function);
            Ok(function)
        })
    }

    /// Finds the model in the cache, or compiles it. `preview` can then stop the work once the
    /// model is imported; it must keep no expression.
    pub(crate) fn compile_source(
        &self,
        source: Source<'_>,
        preview: &mut dyn FnMut(&Function) -> Result<()>,
    ) -> Result<Model> {
        self.link(self.program_of(source, preview)?)
    }

    fn program_of(
        &self,
        source: Source<'_>,
        preview: &mut dyn FnMut(&Function) -> Result<()>,
    ) -> Result<Program> {
        self.program_of_adapted(source, "", &mut |function, _| {
            preview(&function).map(|()| function)
        })
    }

    /// Finds or compiles what `adapt` makes of the model. `name` stands for it in the cache's key.
    pub(crate) fn program_of_adapted(
        &self,
        source: Source<'_>,
        name: &str,
        adapt: Adapter<'_>,
    ) -> Result<Program> {
        self.freeing_expressions(|compiler| compiler.find_or_compile(source, name, adapt))
    }

    fn find_or_compile(
        &self,
        source: Source<'_>,
        name: &str,
        adapt: Adapter<'_>,
    ) -> Result<Program> {
        let mut compilation = self.compilation()?;
        let import = self.import_options()?;
        let cache = self.usable_cache()?;
        let options = format!("{name} {}", self.fingerprint(&import, &compilation));
        let entry = cache.as_ref().and_then(|cache| cache.entry(source, &options));
        if let Some(program) = entry.as_ref().and_then(|entry| entry.find()) {
            return Ok(program);
        }
        let files = Files::default();
        let function = self.import_source(source, &import.with_files(files.clone()))?;
        let function = adapt(function, &mut compilation.options)?;
        let program = on_large_stack(|| compilation.compile(function))?;
        entry.and_then(|entry| entry.keep(&program, &files)).map_or_else(|| detached(program), Ok)
    }

    /// The part of the cache where a caller keeps what it compiled with these options, under names
    /// of its own. It is `None` if the cache is not to be used.
    #[doc(hidden)]
    pub fn named_models(&self) -> Result<Option<NamedModels>> {
        let options = self.fingerprint(&self.import_options()?, &self.compilation()?);
        Ok(self.usable_cache()?.map(|cache| NamedModels::new(cache, &options)))
    }

    fn usable_cache(&self) -> Result<Option<Cache>> {
        // Whoever asks to see the passes wants them run, and no key could stand for outside code.
        if !self.caches || self.runs_outside_code() {
            return Ok(None);
        }
        // Their results may be folded into an artifact, and no key can tell when their code changes.
        if builtins::any_registered() {
            tracing::info!("the cache is not used: the program has registered builtins");
            return Ok(None);
        }
        Cache::of_user()
    }

    /// All that decides what a model compiles to, apart from the model and the compiler's build.
    fn fingerprint(&self, import: &Options, compilation: &pipeline::Compilation) -> String {
        format!("{import:?} {:?} {}", self.states, compilation.options.fingerprint())
    }
}

#[cfg(feature = "cli")]
impl Compiler {
    /// Compiles for this machine with no fusion and no rewrites, whatever the options say.
    pub(crate) fn compile_plainly(&self, function: Function) -> Result<Model> {
        let mut options = tensmith_passes::Options::new(Target::host()?);
        options.fuses = false;
        let mut plain = pipeline::Compilation::new(options);
        plain.observer.progress = self.observer.progress.clone();
        let program = on_large_stack(|| {
            plain.assemble(&plain.run_passes(function, pipeline::PLAIN_PASSES)?)
        })?;
        Ok(Model::from_program(program)?)
    }

    /// The same options, for this machine. Records are for one target only.
    pub(crate) fn for_host(&self) -> Self {
        Self { target: None, device: None, records: None, ..self.clone() }
    }

    pub(crate) fn without_states(self) -> Self {
        Self { states: Vec::new(), ..self }
    }

    /// Refuses options that are wrong, or whose code would not run on this machine.
    pub(crate) fn check_runnable(&self) -> Result<()> {
        let mut quiet = Self { observer: pipeline::Observer::default(), ..self.clone() };
        quiet.typical.clear();
        quiet
            .without_states()
            .compile_function(tensmith_ir::Builder::new("empty").finish([])?)?
            .device()?;
        Ok(())
    }
}

/// A model that no longer depends on the files that it came from, which may be written again.
fn detached(mut program: Program) -> Result<Program> {
    program.own_constants()?;
    Ok(program)
}
