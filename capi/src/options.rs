//! Timeouts and cancelling.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tensmith_runtime::RunOptions;

use crate::arguments::{Slot, create, required};
use crate::error::{Failure, Status, attempt, free};

/// A `tensmith_run_options`.
pub(crate) struct Options {
    /// The bits of an `f64`.
    timeout_seconds: AtomicU64,
    cancelled: Arc<AtomicBool>,
}

impl Options {
    pub(crate) fn for_run_starting_now(&self) -> RunOptions {
        let timeout =
            Duration::try_from_secs_f64(f64::from_bits(self.timeout_seconds.load(Relaxed)));
        let deadline = timeout.ok().and_then(|timeout| Instant::now().checked_add(timeout));
        let options = RunOptions::default().cancel_flag(self.cancelled.clone());
        deadline.into_iter().fold(options, RunOptions::deadline)
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_run_options_new(options: Option<&Slot<Options>>) -> Status {
    create(options, "options", || {
        Ok(Options { timeout_seconds: f64::INFINITY.to_bits().into(), cancelled: Arc::default() })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_run_options_free(options: Option<Box<Options>>) {
    free(options);
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_run_options_set_timeout(options: Option<&Options>, seconds: f64) -> Status {
    attempt(|| {
        if seconds.is_nan() || seconds < 0.0 {
            return Err(Failure::argument(format!("the timeout is {seconds}; give 0 or more")));
        }
        required(options, "options")?.timeout_seconds.store(seconds.to_bits(), Relaxed);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_run_options_set_cancelled(options: Option<&Options>, cancelled: bool) {
    if let Some(options) = options {
        options.cancelled.store(cancelled, Relaxed);
    }
}
