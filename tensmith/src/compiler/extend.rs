//! Passes and back ends from outside.

use tensmith_passes::{Backend, Pass, Phase, Pipeline};

use super::Compiler;

impl Compiler {
    /// **Unstable.** Runs `pass` at the start of `phase`. Its result is verified, and it has a name
    /// for [`after_pass`](Self::after_pass) and [`run_passes`](Self::run_passes) like any other.
    ///
    /// A compiler with a pass or a back end from outside does not use the cache.
    pub fn pass(self, phase: Phase, pass: Pass) -> Self {
        Self { pipeline: Some(self.pipeline().with_pass(phase, pass)), ..self }
    }

    /// **Unstable.** Plans, writes and compiles kernels with `backend`, in place of
    /// [`cpu`](crate::cpu). Weights are still prepared by this machine's CPU.
    pub fn backend(self, backend: impl Backend) -> Self {
        Self { pipeline: Some(self.pipeline().with_backend(backend)), ..self }
    }

    pub(super) fn pipeline(&self) -> Pipeline {
        self.pipeline.clone().unwrap_or_else(|| Pipeline::new(crate::cpu()))
    }

    /// Whether a compilation calls code that is not Tensmith's, and shows it the function.
    pub(super) fn runs_outside_code(&self) -> bool {
        self.observer.after_pass.is_some()
            || self.import.runs_outside_code()
            || self.pipeline.is_some()
    }
}
