//! The steps from an imported function to a program, in order.

use std::sync::Arc;

use tensmith_ir::{Arch, Function, Target, Tensor};
use tensmith_passes::emit::{Emitted, emit};
use tensmith_passes::{Options, run_pass};
use tensmith_runtime::Model;
use tensmith_runtime::program::{Cpu, Program};

use crate::{Progress, Result};

/// The step before the passes.
pub(crate) const IMPORT: &str = "import";

/// The passes. They leave a function of kernel launches, builtin calls and control flow.
pub(crate) const PASSES: &[&str] = &[
    // Simplify.
    "canonicalize-bindings",
    "fold-constants",
    "flatten-tuples",
    "promote-sizes",
    "hoist-invariants",
    "eliminate-common-subexpressions",
    "eliminate-dead-code",
    // Rewrite named operators.
    "merge-siblings",
    "recognize-quantized",
    "winograd",
    // Lower to structured computations.
    "lower-ops",
    "eliminate-common-subexpressions",
    "eliminate-dead-code",
    "split-reductions",
    "inline-producers",
    "choose-layouts",
    "pack-operands",
    "hoist-invariants",
    "eliminate-common-subexpressions",
    "prepare-weights",
    "eliminate-dead-code",
    // Make kernels.
    "fuse-and-schedule",
];

/// No more than it takes to make kernels, for a build to check the optimised one against.
#[cfg(feature = "cli")]
pub(crate) const PLAIN_PASSES: &[&str] =
    &["flatten-tuples", "lower-ops", "eliminate-dead-code", "fuse-and-schedule"];

/// The part of a typical compilation that comes before LLVM, for reports of progress.
const PASSES_SHARE: f64 = 0.5;

/// What every step needs to know.
pub(crate) struct Pipeline {
    pub options: Options,
    pub observer: Observer,
}

impl Pipeline {
    /// Takes an imported function all the way.
    pub fn compile(&self, function: Function) -> Result<Program> {
        self.compile_with(function, PASSES)
    }

    /// As [`Pipeline::compile`], with other passes.
    pub fn compile_with(&self, function: Function, passes: &[&str]) -> Result<Program> {
        let lowered = self.run_passes(function, passes)?;
        assemble(&lowered, &self.options, &|done| {
            self.observer.begin("generate code", PASSES_SHARE + (1.0 - PASSES_SHARE) * done);
        })
    }

    pub fn run_passes(&self, mut function: Function, passes: &[&str]) -> Result<Function> {
        let mut options = self.options.clone();
        if options.target.is_optimized {
            options.evaluate = evaluate_natively;
        }
        for (done, pass) in passes.iter().enumerate() {
            self.observer.begin(pass, PASSES_SHARE * done as f64 / passes.len() as f64);
            function = run_pass(pass, function, &options)?;
            self.observer.show(pass, &function);
        }
        Ok(function)
    }
}

/// Compiles the function that prepares the weights for this machine, and runs it.
fn evaluate_natively(function: Function) -> tensmith_ir::Result<Vec<Tensor>> {
    let options = Options::new(Target::host()?);
    let function = run_pass("fuse-and-schedule", function, &options)?;
    let program = assemble(&function, &options, &|_| ()).map_err(tensmith_ir::Error::internal)?;
    let outputs = Model::from_program(program)?.run::<&str, Tensor>([])?;
    outputs.into_values().into_iter().map(|value| Ok(value.into_tensor()?)).collect()
}

/// Turns a fully lowered function into bytecode and object code, which `Model::from_program` runs.
/// `progress` is given the fraction of the kernels that are done.
pub(crate) fn assemble(
    function: &Function,
    options: &Options,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Program> {
    progress(0.0);
    let Emitted { mut program, kernels } = emit(function, options.checked)?;
    let symbols = program.kernels().iter().map(|entry| entry.symbol.clone());
    let kernels: Vec<_> = symbols.zip(kernels.into_iter().map(|kernel| kernel.code)).collect();
    let target = &options.target;
    let report = |done: usize| progress(done as f64 / kernels.len() as f64);
    let objects = tensmith_codegen_llvm::compile(&kernels, target, &report)?;
    let architecture = if target.arch == Arch::AArch64 { "aarch64" } else { "x86_64" }.to_owned();
    let features = target.features.iter().map(|&feature| feature.to_owned()).collect();
    program.set_object_code(Cpu { architecture, features }, objects);
    Ok(program)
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
