//! How a caller lends a job on its stack to workers, and knows that they have let go of it.
//!
//! Each worker has one word of state, which the worker and its present caller change:
//!
//! | From | To | By | Meaning |
//! |---|---|---|---|
//! | `IDLE` | `ASLEEP` | worker | it has spun for long enough |
//! | `IDLE`, `ASLEEP` | `OFFERED` | caller | there is a job; this publishes it |
//! | `OFFERED` | `WORKING` | worker | it takes the job |
//! | `OFFERED` | `IDLE` | caller | the job is done without it, so nobody waits for it to wake |
//! | `WORKING` | `AWAITED` | caller | the caller goes to sleep |
//! | `WORKING`, `AWAITED` | `IDLE` | worker | it has let go of the job; this publishes its results |
//! | `IDLE`, `ASLEEP` | `DISMISSED` | pool | its thread is to end |
//!
//! `tests/handover.rs` runs this file and `job.rs` under loom, so they use only `super::sync`.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::job::Job;
use super::sync::{AtomicPtr, AtomicU8, AtomicUsize, Condvar, Mutex, sleep, spin_until};

const IDLE: u8 = 0;
const ASLEEP: u8 = 1;
const OFFERED: u8 = 2;
const WORKING: u8 = 3;
const AWAITED: u8 = 4;
const DISMISSED: u8 = 5;

/// How long a thread spins before it offers its core to others. Yielding would cost the caller a
/// whole time slice on the critical path, so it never does.
const WORKER_PATIENCE: Duration = Duration::from_micros(20);
const CALLER_PATIENCE: Duration = Duration::MAX;
/// How often a sleeping caller looks up.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// What a worker's thread shares with its callers, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Worker {
    state: AtomicU8,
    /// The offer: a [`Job`], and the worker's number in it.
    job: AtomicPtr<()>,
    thread: AtomicUsize,
    /// Held from the last look at `state` until sleep, so that no wake-up is lost.
    lock: Mutex<()>,
    changed: Condvar,
}

impl Worker {
    /// Takes offers until it is dismissed.
    pub(super) fn serve(&self) {
        let mut patience = WORKER_PATIENCE;
        loop {
            if !spin_until(|| self.state.load(Relaxed) != IDLE, patience) {
                self.sleep();
            }
            match self.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed) {
                Ok(_) => {}
                Err(DISMISSED) => return,
                Err(_) => continue,
            }
            // SAFETY: the job was published with the offer, and `share` neither returns nor
            // unwinds while the state is `WORKING` or `AWAITED`.
            let job = unsafe { &*self.job.load(Relaxed).cast::<Job<'_>>() };
            patience = if job.is_crowded { Duration::ZERO } else { WORKER_PATIENCE };
            job.help(self.thread.load(Relaxed));
            self.change_to(IDLE);
        }
    }

    pub(super) fn dismiss(&self) {
        self.change_to(DISMISSED);
    }

    fn sleep(&self) {
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        if self.state.compare_exchange(IDLE, ASLEEP, Relaxed, Relaxed).is_ok() {
            while self.state.load(Relaxed) == ASLEEP {
                guard = self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Publishes what this thread has written, and wakes the other side if it sleeps.
    fn change_to(&self, state: u8) {
        if matches!(self.state.swap(state, Release), ASLEEP | AWAITED) {
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }

    /// Takes the offer back, or waits until the worker has let go of the job.
    fn recall(&self, patience: Duration, caller: &Caller<'_>) {
        let has_let_go = || matches!(self.state.load(Acquire), IDLE | ASLEEP);
        let is_withdrawn = self.state.load(Relaxed) == OFFERED
            && self.state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok();
        if is_withdrawn || spin_until(has_let_go, patience) {
            return;
        }
        _ = self.state.compare_exchange(WORKING, AWAITED, Relaxed, Relaxed);
        while !(caller.is_forked)() {
            let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            if has_let_go() {
                return;
            }
            drop(self.changed.wait_timeout(guard, POLL_INTERVAL));
            (caller.poll)();
        }
    }
}

/// What the caller's thread does during a job.
pub(super) struct Caller<'a> {
    /// Runs tasks as thread 0.
    pub(super) run: &'a dyn Fn(Range<i64>) -> i32,
    /// Is called now and then while it waits.
    pub(super) poll: &'a dyn Fn(),
    /// Whether one of those forked and this is the child, which has no workers to wait for.
    pub(super) is_forked: &'a dyn Fn() -> bool,
    /// Is called if one of those panics, to make the workers end soon.
    pub(super) give_up: &'a dyn Fn(),
}

/// Does a job with `workers` as its last threads. The caller is thread 0 if that is left, and
/// otherwise only polls.
///
/// # Safety
///
/// Nobody else may offer a job to these workers, or dismiss them, until this ends.
pub(super) unsafe fn share<W: AsRef<Worker>>(job: &Job<'_>, workers: &[W], caller: &Caller<'_>) {
    let first = job.threads() - workers.len();
    for (thread, worker) in (first..).zip(workers.iter().map(W::as_ref)) {
        worker.job.store(ptr::from_ref(job).cast_mut().cast(), Relaxed);
        worker.thread.store(thread, Relaxed);
        worker.change_to(OFFERED);
    }
    let recall_all = |patience, caller: &Caller<'_>| {
        let present = workers.iter().take_while(|_| !(caller.is_forked)());
        present.for_each(|worker| worker.as_ref().recall(patience, caller));
    };
    let own_part = || {
        if first > 0 {
            job.work(0, caller.run);
        }
        // Recalling the offers before one is taken would leave the work undone.
        let is_waiting = |worker: &W| worker.as_ref().state.load(Relaxed) == OFFERED;
        while first == 0 && workers.iter().all(is_waiting) && !(caller.is_forked)() {
            sleep(POLL_INTERVAL);
            (caller.poll)();
        }
        let has_a_core = first > 0 && !job.is_crowded;
        recall_all(if has_a_core { CALLER_PATIENCE } else { Duration::ZERO }, caller);
    };
    // The job must outlive the workers' use of it, whatever happens here.
    if let Err(cause) = catch_unwind(AssertUnwindSafe(own_part)) {
        (caller.give_up)();
        recall_all(Duration::ZERO, &Caller { poll: &|| (), ..*caller });
        resume_unwind(cause);
    }
}
