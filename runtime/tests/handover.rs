//! The threads' hand-over under loom, which tries the interleavings and the stale reads that the
//! memory model allows. It reports a data race on a cell, and a thread that sleeps for ever.

#[path = "../src/threads/handover.rs"]
mod handover;
#[path = "../src/threads/job.rs"]
mod job;

mod sync {
    use std::time::Duration;

    pub use loom::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
    pub use loom::sync::{Condvar, Mutex};

    /// One look stands for any number.
    pub fn spin_until(ready: impl Fn() -> bool, _patience: Duration) -> bool {
        ready()
    }

    pub fn sleep(_: Duration) {
        loom::thread::yield_now();
    }
}

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use handover::{Caller, Worker};
use job::Job;
use loom::cell::Cell;

/// A number for each task, which only the hand-over keeps from races.
struct Counts(Vec<Cell<usize>>);

// SAFETY: loom fails the test at any access that is not ordered.
unsafe impl Sync for Counts {}

impl Counts {
    fn new(tasks: usize) -> Self {
        Self((0..tasks).map(|_| Cell::new(0)).collect())
    }

    fn add(&self, tasks: Range<i64>) {
        tasks.map(|task| &self.0[task as usize]).for_each(|count| count.set(count.get() + 1));
    }

    /// Shares a job in which each task adds 1, and the last then fails with 7.
    fn share(&self, workers: &[Arc<Worker>], before_own_tasks: &dyn Fn()) -> i32 {
        let count = self.0.len();
        let body = |_, tasks: Range<i64>| {
            self.add(tasks.clone());
            if tasks.end == count as i64 { 7 } else { 0 }
        };
        let mut job = Job::new(&body, 0..count as i64, count as u32, count);
        let run = |tasks| {
            before_own_tasks();
            body(0, tasks)
        };
        let caller = Caller { run: &run, poll: &|| (), is_forked: &|| false, give_up: &|| () };
        // SAFETY: each test has one caller.
        unsafe { handover::share(&job, workers, &caller) };
        job.status()
    }

    fn get(&self) -> Vec<usize> {
        self.0.iter().map(Cell::get).collect()
    }
}

/// Explores `call` with this many workers, and up to this many interruptions of a running thread.
fn explore(workers: usize, preemptions: usize, call: fn(&[Arc<Worker>])) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let workers: Vec<Arc<Worker>> = (0..workers).map(|_| Arc::default()).collect();
        let start = |worker: Arc<Worker>| loom::thread::spawn(move || worker.serve());
        let threads: Vec<_> = workers.iter().cloned().map(start).collect();
        call(&workers);
        workers.iter().for_each(|worker| worker.dismiss());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn each_job_sees_the_results_of_the_one_before() {
    explore(1, 2, |workers| {
        let counts = Counts::new(2);
        for round in 1..=2 {
            assert_eq!((counts.share(workers, &|| ()), counts.get()), (7, vec![round; 2]));
        }
    });
}

#[test]
fn two_workers_and_the_caller_run_each_task_once() {
    explore(2, 1, |workers| {
        let counts = Counts::new(3);
        assert_eq!((counts.share(workers, &|| ()), counts.get()), (7, vec![1; 3]));
    });
}

#[test]
fn a_substitute_does_all_the_work_of_a_caller_that_only_polls() {
    explore(1, 3, |workers| {
        let counts = Counts::new(1);
        let status = counts.share(workers, &|| unreachable!("the caller has no share"));
        assert_eq!((status, counts.get()), (7, vec![1]));
    });
}

#[test]
fn a_caller_that_panics_outlasts_its_workers() {
    explore(1, 3, |workers| {
        let counts = Counts::new(2);
        let share = || counts.share(workers, &|| resume_unwind(Box::new(())));
        _ = catch_unwind(AssertUnwindSafe(share));
        // These writes race with a worker that still has the job.
        counts.add(0..2);
    });
}
