//! Fork and join, for kernels that last from microseconds to hours.
//!
//! A launch borrows workers from the process's `pool`, and `handover` lends them a `job`.
//!
//! Only the caller's thread may ask whether the run is to stop. It asks between slices of tasks,
//! and then raises a flag that the workers and the kernels watch. Where one task is long, a worker
//! takes the caller's place, so that the caller is free to ask.

mod handover;
mod job;
mod pool;
mod sync;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use handover::Caller;
use job::{Body, Job};
use pool::{CountedCall, Crew, Pool};

use crate::lazy_number::LazyNumber;
use crate::program::STOPPED;

const MAX_THREADS: usize = 1024;
/// Below this many cycles, forking and moving data between cores costs more than it saves.
const PARALLEL_FROM_CYCLES: u64 = 20_000;
const MIN_CYCLES_PER_UNIT: u64 = 4_000;
const MAX_UNITS_PER_THREAD: u64 = 64;
/// About a millisecond. A thread does no more than this, or one task, before it looks up.
const SLICE_CYCLES: u64 = 1 << 22;
/// A longer launch is several jobs, so that workers can move between calls that run at once.
const JOB_CYCLES_PER_THREAD: u64 = 1 << 28;
/// A task of this length needs a substitute for the caller. So does a long launch, since only
/// the mean of its tasks is known.
const LONG_TASK_CYCLES: u64 = 1 << 26;
const LONG_LAUNCH_CYCLES_PER_THREAD: u64 = 1 << 30;

static CORES: LazyNumber =
    LazyNumber::new(|| std::thread::available_parallelism().map_or(1, Into::into));
static MODELS: AtomicUsize = AtomicUsize::new(0);

/// One model's thread count. The workers last for as long as any model does.
pub(crate) struct Threads {
    /// 0 for one per core.
    requested: AtomicUsize,
}

impl Threads {
    pub(crate) fn new() -> Self {
        MODELS.fetch_add(1, Relaxed);
        Self { requested: AtomicUsize::new(0) }
    }

    pub(crate) fn resize(&self, threads: usize) {
        self.requested.store(threads, Relaxed);
    }

    pub(crate) fn count(&self) -> usize {
        match self.requested.load(Relaxed) {
            0 => CORES.get(),
            threads => threads,
        }
        .min(MAX_THREADS)
    }

    /// How many threads a launch of this size should be given.
    pub(crate) fn count_for(&self, tasks: i64, cycles: u64) -> usize {
        if tasks < 2 || cycles < PARALLEL_FROM_CYCLES {
            return 1;
        }
        // Each gets scratch memory, which stays in place if the count is the same for all launches.
        self.count().min(CORES.get().max(tasks as usize))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let is_last = MODELS.fetch_sub(1, Relaxed) == 1;
        Pool::current().shrink_to(if is_last { 0 } else { CORES.get() });
    }
}

/// Tells other runs, for as long as the result lives, that this thread is using a core.
pub(crate) fn count_call() -> CountedCall<'static> {
    Pool::current().count_call()
}

/// Tells a run's threads to stop. They read it often, so it has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct StopFlag(pub(crate) AtomicBool);

/// The tasks of one launch.
pub(crate) struct Tasks<'a> {
    /// At least 1.
    pub(crate) count: i64,
    /// An estimate for all of them.
    pub(crate) cycles: u64,
    /// The body is given thread numbers below this.
    pub(crate) threads: usize,
    pub(crate) stop: &'a StopFlag,
    /// Is asked on the caller's thread. `None` if nothing can stop the run.
    pub(crate) should_stop: Option<&'a dyn Fn() -> bool>,
}

impl Tasks<'_> {
    /// Runs them. Gives the status of the first that failed, or 0.
    pub(crate) fn run(&self, body: Body<'_>) -> i32 {
        if self.threads == 1 && self.cycles <= SLICE_CYCLES {
            return body(0, 0..self.count);
        }
        self.run_in(&Pool::current, body)
    }

    fn run_in<'p>(&self, pool: &dyn Fn() -> &'p Pool, body: Body<'_>) -> i32 {
        let affordable = (self.cycles / MIN_CYCLES_PER_UNIT).clamp(1, self.threads as u64);
        let threads = affordable.min(self.count as u64);
        let needs_substitute = self.should_stop.is_some()
            && (self.cycles / self.count as u64 >= LONG_TASK_CYCLES
                || self.cycles / threads >= LONG_LAUNCH_CYCLES_PER_THREAD);
        let mut first = 0;
        loop {
            let helpers = threads.min((self.count - first) as u64) as usize - 1;
            let crew = pool().lend(helpers, self.threads, needs_substitute);
            let sharing = crew.len() + usize::from(!needs_substitute);
            let length = match crew.len() {
                0 => self.tasks_in(SLICE_CYCLES),
                _ => (self.tasks_in(JOB_CYCLES_PER_THREAD).max(MAX_UNITS_PER_THREAD as i64))
                    .saturating_mul(sharing as i64),
            };
            let tasks = first..first.saturating_add(length).min(self.count);
            let status = match crew.len() {
                0 => body(0, tasks.clone()),
                _ => self.share(&crew, sharing, tasks.clone(), body),
            };
            // What the parent's workers had begun is lost to a child, which does it again.
            if !crew.is_forked() {
                first = tasks.end;
            }
            if status != 0 || first == self.count {
                return status;
            }
            drop(crew);
            self.poll();
            if self.stop.0.load(Relaxed) {
                return STOPPED;
            }
        }
    }

    /// How many tasks take about `cycles`; at least one.
    fn tasks_in(&self, cycles: u64) -> i64 {
        if self.cycles <= cycles {
            return self.count;
        }
        (cycles / self.cycles.div_ceil(self.count as u64)).max(1) as i64
    }

    fn poll(&self) {
        if !self.stop.0.load(Relaxed) && self.should_stop.is_some_and(|ask| ask()) {
            self.stop.0.store(true, Relaxed);
        }
    }

    fn share(&self, crew: &Crew<'_>, threads: usize, tasks: Range<i64>, body: Body<'_>) -> i32 {
        let (slice, stop) = (self.tasks_in(SLICE_CYCLES), self.stop);
        let in_slices = move |thread: usize, tasks: Range<i64>, before_slice: &dyn Fn()| {
            let mut first = tasks.start;
            while first < tasks.end {
                before_slice();
                let end = first.saturating_add(slice).min(tasks.end);
                match if stop.0.load(Relaxed) { STOPPED } else { body(thread, first..end) } {
                    0 => first = end,
                    status => return status,
                }
            }
            0
        };
        let is_short = slice == self.count;
        let on_worker = move |thread, tasks| in_slices(thread, tasks, &|| ());
        let affordable = self.cycles / MIN_CYCLES_PER_UNIT / threads as u64;
        let units = affordable.clamp(1, MAX_UNITS_PER_THREAD) * threads as u64;
        let units = units.min((tasks.end - tasks.start) as u64) as u32;
        let mut job = Job::new(if is_short { body } else { &on_worker }, tasks, units, threads);
        job.is_crowded = threads > CORES.get();
        let poll = || self.poll();
        let caller = Caller {
            run: &|tasks| if is_short { body(0, tasks) } else { in_slices(0, tasks, &poll) },
            poll: &poll,
            is_forked: &|| crew.is_forked(),
            give_up: &|| stop.0.store(true, Relaxed),
        };
        crew.share(&job, &caller);
        job.status()
    }
}
