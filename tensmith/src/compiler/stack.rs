//! The stack that passes run on.

use crate::Result;

/// Passes recurse on nested regions and expressions. The limits on those are set for a stack of
/// this size, of which only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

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
