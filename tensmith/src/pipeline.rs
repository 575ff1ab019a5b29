//! The steps from an imported function to a program, in order.

use std::sync::Arc;

use tensmith_ir::{Function, Target};
use tensmith_runtime::program::Program;

use crate::{Progress, Result};

/// The passes. They leave a function of kernel launches, calls and control flow.
pub(crate) const PASSES: &[&str] = &[];

/// The step before the passes.
pub(crate) const IMPORT: &str = "import";

/// The name of every pass, whether the pipeline runs it or not.
pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    PASSES.iter().copied()
}

/// What every step needs to know.
pub(crate) struct Pipeline {
    pub target: Target,
    pub checked: bool,
    pub observer: Observer,
}

impl Pipeline {
    /// Takes an imported function all the way.
    pub fn compile(&self, function: Function) -> Result<Program> {
        self.run_passes(function, PASSES)?;
        let cause = format!("there is no back end for {} yet ({})", self.target.name, self.checked);
        Err(tensmith_ir::Error::unsupported(cause).with_remedy("use --interpret").into())
    }

    pub fn run_passes(&self, function: Function, _passes: &[&str]) -> Result<Function> {
        self.observer.show(IMPORT, &function);
        Ok(function)
    }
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
    /// Announces a step, which is timed until the result is dropped.
    pub fn begin(&self, step: &str, done: usize) -> tracing::span::EnteredSpan {
        if let Some(report) = &self.progress {
            // The import, the passes, and code generation.
            report(Progress { step, done, total: PASSES.len() + 2 });
        }
        tracing::info_span!("step", name = step).entered()
    }

    fn show(&self, pass: &str, function: &Function) {
        if let Some(show) = &self.after_pass {
            show(pass, function);
        }
    }
}
