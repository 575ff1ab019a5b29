//! Where passes run: their thread, and the table of their expressions.

use std::sync::Arc;

use tensmith_ir::arith::interning::{carrying_table, with_permanent_table, with_temporary_table};
use tensmith_runtime::address_space::check_room_for_thread;
use tensmith_runtime::float_mode::StandardFloatMode;
use tensmith_runtime::program::Program;

use super::{Compiler, Progress};
use crate::Result;

/// Passes recurse on nested regions and expressions. The limits on those are set for a stack of
/// this size, of which only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Does `work` on a thread of its own, so that neither the size of the caller's stack nor its
/// floating-point mode matters.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let (subscriber, span) =
        (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let traced = carrying_table(|| {
        let _mode = StandardFloatMode::enter();
        tracing::dispatcher::with_default(&subscriber, || span.in_scope(work))
    });
    let refused = |cause: &dyn std::fmt::Display| {
        tensmith_ir::Error::limit(format!("cannot start the compiler's thread: {cause}"))
            .with_remedy("raise the limits on memory and processes")
    };
    check_room_for_thread(STACK_BYTES, 1).map_err(|_| refused(&"out of memory"))?;
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("compiler".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, traced).map_err(|cause| refused(&cause))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Compiler {
    /// Does a whole compilation, from reading the model on, and then frees its expressions.
    ///
    /// `compile` must use the compiler that it is given, and must neither take a function from
    /// outside nor leave one there.
    #[allow(unsafe_code)]
    pub(super) fn freeing_expressions(
        &self,
        compile: impl FnOnce(&Self) -> Result<Program>,
    ) -> Result<Program> {
        // Whoever is shown the functions, or helps to build them, may keep their expressions.
        if self.runs_outside_code() {
            return compile(self);
        }
        let mut compiler = self.clone();
        if let Some(report) = self.observer.progress.clone() {
            let report = move |progress: Progress<'_>| with_permanent_table(|| report(progress));
            compiler.observer.progress = Some(Arc::new(report));
        }
        // SAFETY: programs and errors hold no expressions, only the library's own operators and
        // passes run, and the user's callback has the permanent table and is shown none. A logger
        // or a tracing subscriber is shown none either, and is trusted not to make and keep its own.
        unsafe { with_temporary_table(|| compile(&compiler)) }
    }
}
