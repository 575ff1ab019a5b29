//! Stopping a run: by Ctrl-C, or from another thread.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tensmith::RunOptions;

/// How long native code goes on before Python's signal handlers get a turn. Taking the GIL from a
/// busy thread costs 5 ms.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static NEXT_CHECK: Cell<Option<Instant>> = const { Cell::new(None) };
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Options for a run that starts now on this thread, and stops if a signal's handler raises.
pub fn interruptible() -> RunOptions {
    NEXT_CHECK.set(Some(Instant::now() + SIGNAL_INTERVAL));
    RunOptions::default().cancel_when(handler_raised)
}

/// The exception that stopped this thread's run, if one did.
pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

fn handler_raised() -> bool {
    if NEXT_CHECK.get().is_none_or(|due| Instant::now() < due) {
        return false;
    }
    // SAFETY: both calls only read the caller's identity.
    if unsafe { libc::syscall(libc::SYS_gettid) != libc::c_long::from(libc::getpid()) } {
        // Python runs handlers in the main thread alone.
        NEXT_CHECK.set(None);
        return false;
    }
    let raised = Python::attach(|py| py.check_signals()).err();
    NEXT_CHECK.set(Some(Instant::now() + SIGNAL_INTERVAL));
    let stops = raised.is_some();
    RAISED.set(raised);
    stops
}

/// Stops the runs that it was given to, while it is raised.
#[pyclass(frozen, module = "tensmith._native")]
#[derive(Default)]
pub struct CancelFlag(pub Arc<AtomicBool>);

#[pymethods]
impl CancelFlag {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[getter]
    fn raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[setter]
    fn set_raised(&self, raised: bool) {
        self.0.store(raised, Ordering::Relaxed);
    }
}
