//! One compilation: the passes of `tensmith-passes`, with the code generators for CPUs and GPUs.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tensmith_frontend::Files;
use tensmith_ir::{Function, Target, Tensor};
use tensmith_passes::cpu::Cpu;
use tensmith_passes::vulkan::Vulkan;
use tensmith_passes::{CodeError, Options, Pass, Pipeline};
use tensmith_runtime::program::Program;
use tensmith_runtime::{Model, RunOptions};

use crate::{Error, Progress, Result};

/// The step before the passes.
pub(crate) const IMPORT: &str = "import";

/// The name that stands for every pass, in order.
pub(crate) const ALL_PASSES: &str = "all";

/// No more than it takes to make kernels, for a build to check the optimised one against.
#[cfg(feature = "cli")]
pub(crate) const PLAIN_PASSES: &[&str] =
    &["flatten-tuples", "lower-ops", "eliminate-dead-code", "fuse-and-schedule"];

/// The part of a typical compilation that comes before LLVM, for reports of progress.
const PASSES_SHARE: f64 = 0.5;

/// How often the pages of a model's file are let go while its weights are prepared.
const RELEASE_INTERVAL: Duration = Duration::from_millis(50);

/// **Unstable.** The default back end: the CPU's, with LLVM as its code generator.
pub fn cpu() -> Cpu {
    Cpu::new(|target, kernels, progress| {
        Ok(tensmith_codegen_llvm::compile(kernels, target, progress)?)
    })
}

/// The back end for GPUs, with SPIR-V as its code.
pub(crate) fn vulkan() -> Vulkan<Cpu> {
    Vulkan::new(cpu(), |kernels, program| {
        let _span = tracing::info_span!("spirv", kernels = kernels.len()).entered();
        let mut shaders = Vec::new();
        for &(number, (symbol, code)) in kernels {
            shaders.extend(tensmith_codegen_spirv::compile(symbol, number, code)?);
        }
        program.set_shaders(shaders);
        Ok(())
    })
}

/// What every step of a compilation needs to know.
#[derive(Clone)]
pub(crate) struct Compilation {
    pub pipeline: Pipeline,
    pub options: Options,
    pub observer: Observer,
}

impl Compilation {
    /// With the default back end, and nobody to follow it.
    pub fn new(options: Options) -> Self {
        Self { pipeline: Pipeline::new(cpu()), options, observer: Observer::default() }
    }

    /// Takes an imported function all the way.
    pub fn compile(&self, function: Function) -> Result<Program> {
        self.assemble(&self.run_passes(function, &[ALL_PASSES])?)
    }

    pub fn run_passes(&self, mut function: Function, names: &[&str]) -> Result<Function> {
        tensmith_passes::Estimates::check(&function, &self.options)?;
        let mut options = self.options.clone();
        if options.target.is_optimized {
            options.evaluate = evaluate_natively;
        }
        let mut passes: Vec<&Pass> = Vec::new();
        for &name in names {
            match name {
                ALL_PASSES => passes.extend(self.pipeline.passes()),
                name => passes.push(self.pipeline.find(name)?),
            }
        }
        for (done, pass) in passes.iter().enumerate() {
            self.observer.begin(pass.name(), PASSES_SHARE * done as f64 / passes.len() as f64);
            // A pass may have looked at every weight.
            Files::release_pages();
            function = pass.run(function, &options, &|name, f| self.observer.show(name, f))?;
        }
        Ok(function)
    }

    /// Turns a function of kernels into bytecode and object code, which `Model::from_program` runs.
    pub fn assemble(&self, function: &Function) -> Result<Program> {
        let report = |done: f64| {
            self.observer.begin("generate code", PASSES_SHARE + (1.0 - PASSES_SHARE) * done);
        };
        self.pipeline.assemble(function, &self.options, &report).map_err(typed)
    }
}

/// Gives our own errors their types back. Another back end's is known only by its text.
fn typed(error: CodeError) -> Error {
    let as_ours = error.downcast().map(|ours| Error::Compile(*ours));
    let as_llvms = as_ours.or_else(|other| other.downcast().map(|llvms| Error::Codegen(*llvms)));
    as_llvms.unwrap_or_else(|other| {
        tensmith_ir::Error::unsupported(format!("the back end failed: {other}")).into()
    })
}

/// Compiles the function that prepares the weights for this machine, and runs it.
fn evaluate_natively(function: Function) -> tensmith_ir::Result<Vec<Tensor>> {
    let host = Compilation::new(Options::new(Target::host()?));
    let function = tensmith_passes::run_pass("fuse-and-schedule", function, &host.options)?;
    let program = host.assemble(&function).map_err(tensmith_ir::Error::internal)?;
    // Each weight is read once, so the model's file need never be in memory beside all its copies.
    let released = Mutex::new(Instant::now());
    let as_it_goes = RunOptions::default().cancel_when(move || {
        if let Ok(mut released) = released.lock()
            && released.elapsed() > RELEASE_INTERVAL
        {
            Files::release_pages();
            *released = Instant::now();
        }
        false
    });
    let outputs = Model::from_program(program)?.run_with::<&str, Tensor>([], &as_it_goes)?;
    Files::release_pages();
    outputs.into_values().into_iter().map(|value| Ok(value.into_tensor()?)).collect()
}

type OnProgress = dyn Fn(Progress<'_>) + Send + Sync;
type AfterPass = dyn Fn(&str, &Function) + Send + Sync;

/// Whoever follows a compilation.
#[derive(Clone, Default)]
pub(crate) struct Observer {
    pub progress: Option<Arc<OnProgress>>,
    pub after_pass: Option<Arc<AfterPass>>,
}

impl Observer {
    pub fn begin(&self, step: &str, fraction: f64) {
        self.progress.iter().for_each(|report| report(Progress { step, fraction }));
    }

    pub fn show(&self, pass: &str, function: &Function) {
        self.after_pass.iter().for_each(|show| show(pass, function));
    }
}
