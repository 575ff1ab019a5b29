//! The passes in order, for one back end.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use tensmith_ir::runtime::program::Program;
use tensmith_ir::{Error, Function, Result, Target};

use crate::backend::{Backend, CodeError, NamedCode};
use crate::cpu::Cpu;
use crate::emit::{Emitted, emit};
use crate::options::Options;
use crate::pass::{Pass, Phase};
use crate::vulkan::Vulkan;
use crate::{fuse, graph, kernels, operators, structured};

/// One entry of the pipeline.
#[derive(Clone, Debug)]
enum Entry {
    Pass(Pass),
    /// Where the passes that a program adds for this phase go.
    Added(Phase),
}

/// The list of passes. `is_own` says that the back end is this crate's, so that its kernels need
/// not be verified outside tests.
fn entries<B: Backend>(backend: &Arc<B>, is_own: bool) -> Vec<Entry> {
    let pass = |name, rule: fn(&Function, &Options) -> Result<Function>| {
        vec![Entry::Pass(Pass::own(name, rule))]
    };
    let added = |phase| vec![Entry::Added(phase)];
    let of_backend = |phase| backend.passes(phase).into_iter().map(Entry::Pass).collect();
    let with_backend = |name, rule: fn(&Function, &Options, &B) -> Result<Function>| {
        let backend = Arc::clone(backend);
        Pass::own(name, move |function, options| rule(function, options, &backend))
    };
    let hoist = || pass("hoist-invariants", graph::hoist::run);
    let merge_equal = || pass("eliminate-common-subexpressions", graph::common::run);
    let drop_dead = || pass("eliminate-dead-code", graph::dead::run);
    let make_kernels = [
        vec![with_backend("fuse", fuse::run)],
        backend.group_passes(),
        vec![with_backend("plan-kernels", kernels::plan)],
        vec![with_backend("write-kernels", kernels::write)],
    ]
    .concat();
    [
        // Simplify.
        pass("canonicalize-bindings", graph::bindings::run),
        pass("fold-constants", graph::fold::run),
        pass("flatten-tuples", graph::tuples::run),
        pass("promote-sizes", graph::sizes::run),
        hoist(),
        merge_equal(),
        drop_dead(),
        // Rewrite named operators.
        added(Phase::Operators),
        pass("grow-caches", operators::caches::run),
        pass("split-experts", operators::experts::run),
        pass("tie-weights", operators::ties::run),
        pass("quantize-weights", operators::quantize_weights::run),
        pass("merge-siblings", operators::siblings::run),
        vec![Entry::Pass(with_backend("recognize-quantized", operators::quantized::run))],
        of_backend(Phase::Operators),
        // From here on no pass knows an operator by name.
        vec![Entry::Pass(with_backend("lower-ops", graph::lower::run))],
        merge_equal(),
        drop_dead(),
        added(Phase::Computations),
        pass("narrow-results", structured::narrow::run),
        pass("split-reductions", structured::split::run),
        of_backend(Phase::Computations),
        vec![Entry::Pass(with_backend("inline-producers", structured::inline::run))],
        pass("choose-layouts", structured::layout::run),
        added(Phase::Layouts),
        of_backend(Phase::Layouts),
        // Do the work on weights now.
        hoist(),
        merge_equal(),
        pass("prepare-weights", structured::weights::run),
        drop_dead(),
        // Make kernels.
        vec![Entry::Pass(Pass::sequence("fuse-and-schedule", make_kernels, is_own))],
    ]
    .concat()
}

type Supply = dyn Fn(&Target, &[NamedCode], &mut Program, &(dyn Fn(usize) + Sync)) -> Result<(), CodeError>
    + Send
    + Sync;

/// **Unstable.** The way from an imported function to a program, for one back end.
#[derive(Clone)]
pub struct Pipeline {
    entries: Vec<Entry>,
    added: Vec<(Phase, Pass)>,
    supply: Arc<Supply>,
    has_own_backend: bool,
}

impl Pipeline {
    /// The pipeline for a CPU.
    pub fn new(cpu: Cpu) -> Self {
        Self::for_backend(cpu, true)
    }

    fn for_backend(backend: impl Backend, is_own: bool) -> Self {
        let backend = Arc::new(backend);
        let entries = entries(&backend, is_own);
        let supply: Arc<Supply> = Arc::new(move |target, kernels, program, progress| {
            backend.supply(target, kernels, program, progress)
        });
        Self { entries, added: Vec::new(), supply, has_own_backend: is_own }
    }

    /// The same pipeline with `gpu` as its back end, if `target` is a GPU. A back end that came by
    /// [`Pipeline::with_backend`] stays.
    #[must_use]
    pub fn for_target(self, target: &Target, gpu: Vulkan<Cpu>) -> Self {
        match target.is_gpu && self.has_own_backend {
            true => Self { added: self.added, ..Self::for_backend(gpu, true) },
            false => self,
        }
    }

    /// The same pipeline for another back end. The passes that were added stay.
    #[must_use]
    pub fn with_backend(self, backend: impl Backend) -> Self {
        Self { added: self.added, ..Self::for_backend(backend, false) }
    }

    /// The same pipeline with `pass` at the start of `phase`, after any that were added before.
    #[must_use]
    pub fn with_pass(mut self, phase: Phase, pass: Pass) -> Self {
        self.added.push((phase, pass));
        self
    }

    /// The passes in order. They leave a function of kernel launches, builtin calls and control flow.
    pub fn passes(&self) -> Vec<&Pass> {
        let mut passes = Vec::new();
        for entry in &self.entries {
            match entry {
                Entry::Pass(pass) => passes.push(pass),
                Entry::Added(phase) => {
                    let added = self.added.iter().filter(|(own, _)| own == phase);
                    passes.extend(added.map(|(_, pass)| pass));
                }
            }
        }
        passes
    }

    fn by_name(&self) -> IndexMap<&'static str, &Pass> {
        let all = self.passes().into_iter().flat_map(|pass| pass.parts().iter().chain([pass]));
        all.map(|pass| (pass.name(), pass)).collect()
    }

    /// The names that [`Pipeline::find`] takes.
    pub fn names(&self) -> Vec<&'static str> {
        self.by_name().into_keys().collect()
    }

    /// The pass called `name`.
    pub fn find(&self, name: &str) -> Result<&Pass> {
        let known = self.by_name();
        known.get(name).copied().ok_or_else(|| {
            let names: Vec<&str> = known.keys().copied().collect();
            Error::invalid(format!("there is no pass `{name}`"))
                .with_remedy(format!("choose from {}", names.join(", ")))
        })
    }

    /// Turns a function that has been through all passes into bytecode and object code. `progress`
    /// is given the fraction of the kernels that are done.
    pub fn assemble(
        &self,
        function: &Function,
        options: &Options,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Program, CodeError> {
        progress(0.0);
        let Emitted { mut program, kernels } = emit(function, options)?;
        let names = program.kernels().iter().map(|entry| entry.symbol.clone());
        let kernels: Vec<NamedCode> = names.zip(kernels.into_iter().map(|k| k.code)).collect();
        let report = |done: usize| progress(done as f64 / kernels.len() as f64);
        (self.supply)(&options.target, &kernels, &mut program, &report)?;
        Ok(program)
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.passes()).finish()
    }
}

/// The names that [`run_pass`] takes for a CPU.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    Pipeline::new(Cpu::default()).names().into_iter()
}

/// Runs the pass called `name`.
pub fn run_pass(name: &str, function: Function, options: &Options) -> Result<Function> {
    let pipeline = Pipeline::new(Cpu::default()).for_target(&options.target, Vulkan::default());
    pipeline.find(name)?.run(function, options, &|_, _| ())
}
