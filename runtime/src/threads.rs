//! A fork-join pool for kernels that last microseconds.
//!
//! A launch's tasks are grouped into units, and each thread is dealt a contiguous share of them, so
//! that consecutive kernels find their data in the same core's cache. A thread takes chunks from
//! the front of its share, then from the back of the others'. The caller waits only for chunks
//! that have been started, never for a worker to wake.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, LazyLock, Mutex, Once, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const MAX_THREADS: usize = 1024;
/// Below this many cycles, forking and moving data between cores costs more than it saves.
const PARALLEL_FROM_CYCLES: u64 = 20_000;
const MIN_CYCLES_PER_UNIT: u64 = 4_000;
const MAX_UNITS_PER_THREAD: u64 = 64;
/// A chunk is this fraction of what is left of a share: few claims, and small ones at the end.
const CHUNKS_PER_SHARE: u32 = 4;
/// Bridges the gap between two kernels, and between two runs in a loop.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);
/// An idle worker then offers its core to whoever else wants it.
const SPIN_BEFORE_YIELD: Duration = Duration::from_micros(20);
const NO_FAILURE: u64 = u64::MAX;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, Into::into));

/// Runs a range of tasks on the numbered thread, and gives a status that is 0 for success.
pub(crate) type Body<'a> = &'a (dyn Fn(usize, Range<i64>) -> i32 + Sync);

/// A thread count, and the workers once a launch has needed them.
#[derive(Default)]
pub(crate) struct Threads {
    /// 0 for one per core.
    requested: AtomicUsize,
    pool: Mutex<Option<Pool>>,
}

impl Threads {
    pub(crate) fn resize(&self, threads: usize) {
        self.requested.store(threads, Relaxed);
    }

    pub(crate) fn count(&self) -> usize {
        match self.requested.load(Relaxed) {
            0 => *CORES,
            threads => threads,
        }
        .min(MAX_THREADS)
    }

    /// How many threads a launch of this size should be given.
    pub(crate) fn count_for(&self, tasks: i64, cycles: u64) -> usize {
        if tasks < 2 || cycles < PARALLEL_FROM_CYCLES { 1 } else { self.count() }
    }

    /// Runs tasks `0..tasks` on threads numbered below `threads`. Gives the status of the first
    /// task that failed, or 0.
    pub(crate) fn run(&self, threads: usize, tasks: i64, cycles: u64, body: Body<'_>) -> i32 {
        // A pool that is busy has the cores anyway, so another caller loses little by working alone.
        if threads > 1
            && let Ok(mut slot) = self.pool.try_lock()
        {
            slot.take_if(|pool| pool.shared.shares.len() != threads || pool.is_orphaned());
            return slot.get_or_insert_with(|| Pool::start(threads)).run(tasks, cycles, body);
        }
        body(0, 0..tasks)
    }
}

struct Job<'a> {
    body: Body<'a>,
    tasks: i64,
    units: u32,
}

impl Job<'_> {
    fn first_task(&self, unit: u32) -> i64 {
        let (unit, units) = (i64::from(unit), i64::from(self.units));
        self.tasks / units * unit + self.tasks % units * unit / units
    }
}

/// One thread's unclaimed units, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    /// The first unit in the high half, the end in the low half.
    units: AtomicU64,
    asleep: AtomicBool,
}

fn pack(units: Range<u32>) -> u64 {
    u64::from(units.start) << 32 | u64::from(units.end)
}

fn unpack(packed: u64) -> Range<u32> {
    (packed >> 32) as u32..packed as u32
}

impl Share {
    fn has_units(&self) -> bool {
        !unpack(self.units.load(SeqCst)).is_empty()
    }

    fn claim(&self, from_front: bool) -> Option<Range<u32>> {
        let mut claimed = 0..0;
        let split = |packed| {
            let Range { start, end } = unpack(packed);
            let count = (end - start).div_ceil(CHUNKS_PER_SHARE);
            let left;
            (claimed, left) = if from_front {
                (start..start + count, start + count..end)
            } else {
                (end - count..end, start..end - count)
            };
            (count > 0).then(|| pack(left))
        };
        self.units.fetch_update(AcqRel, Acquire, split).ok().map(|_| claimed)
    }
}

#[derive(Default)]
struct Shared {
    shares: Box<[Share]>,
    /// The caller's [`Job`]; valid while `unfinished` is not 0.
    job: AtomicPtr<()>,
    unfinished: AtomicU64,
    /// The lowest failed unit in the high half, and its status in the low half.
    failure: AtomicU64,
    stopping: AtomicBool,
    caller_lock: Mutex<()>,
    finished: Condvar,
    oversubscribed: bool,
}

impl Shared {
    /// Runs chunks until none is left to claim.
    fn work(&self, thread: usize) {
        let mut done = 0;
        for owner in (thread..self.shares.len()).chain(0..thread) {
            while let Some(units) = self.shares[owner].claim(owner == thread) {
                // SAFETY: the job was published before its units, and its caller does not return
                // until the units claimed here have been subtracted from `unfinished`.
                let job = unsafe { &*self.job.load(Relaxed).cast::<Job<'_>>() };
                let status =
                    (job.body)(thread, job.first_task(units.start)..job.first_task(units.end));
                if status != 0 {
                    self.failure.fetch_min(pack(units.start..status as u32), Relaxed);
                }
                done += units.len() as u64;
            }
        }
        let was_last = done > 0 && self.unfinished.fetch_sub(done, SeqCst) == done;
        if was_last && self.shares[0].asleep.load(SeqCst) {
            let _guard = self.caller_lock.lock();
            self.finished.notify_one();
        }
    }

    fn serve(&self, thread: usize) {
        let share = &self.shares[thread];
        let wanted = || share.has_units() || self.stopping.load(SeqCst);
        let patience = if self.oversubscribed { Duration::ZERO } else { SPIN_BEFORE_YIELD };
        while !self.stopping.load(SeqCst) {
            if !spin_until(wanted, patience) {
                share.asleep.store(true, SeqCst);
                if !wanted() {
                    thread::park();
                }
                share.asleep.store(false, SeqCst);
            }
            self.work(thread);
        }
    }

    fn wait_for_workers(&self) {
        let finished = || self.unfinished.load(SeqCst) == 0;
        // Yielding to another process would cost a whole time slice on the critical path.
        let patience = if self.oversubscribed { Duration::ZERO } else { SPIN_BEFORE_SLEEP };
        if !spin_until(finished, patience) {
            let guard = self.caller_lock.lock().unwrap_or_else(PoisonError::into_inner);
            self.shares[0].asleep.store(true, SeqCst);
            drop(self.finished.wait_while(guard, |()| !finished()));
            self.shares[0].asleep.store(false, SeqCst);
        }
    }
}

/// Polls `ready`, yielding between polls after `patience`. False if it is time to sleep instead.
fn spin_until(ready: impl Fn() -> bool, patience: Duration) -> bool {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= SPIN_BEFORE_SLEEP => return false,
            waited if waited >= patience => thread::yield_now(),
            _ => {}
        }
    }
}

/// How many forks lie between the first process and this one.
fn fork_depth() -> usize {
    static DEPTH: AtomicUsize = AtomicUsize::new(0);
    static REGISTER: Once = Once::new();
    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Relaxed);
    }
    REGISTER.call_once(|| {
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
    DEPTH.load(Relaxed)
}

struct Pool {
    shared: Arc<Shared>,
    /// Threads 1 and up. If some could not be started, the others take their shares.
    workers: Vec<JoinHandle<()>>,
    fork_depth: usize,
}

impl Pool {
    fn start(threads: usize) -> Self {
        let shares = (0..threads).map(|_| Share::default()).collect();
        let shared =
            Arc::new(Shared { shares, oversubscribed: threads > *CORES, ..Shared::default() });
        let spawn = |thread| {
            let shared = shared.clone();
            let builder = thread::Builder::new().name(format!("tensmith-{thread}"));
            builder.spawn(move || shared.serve(thread)).ok()
        };
        let workers = (1..threads).map_while(spawn).collect();
        Self { shared, workers, fork_depth: fork_depth() }
    }

    /// Whether the workers were left behind in a parent process.
    fn is_orphaned(&self) -> bool {
        self.fork_depth != fork_depth()
    }

    fn run(&mut self, tasks: i64, cycles: u64, body: Body<'_>) -> i32 {
        let shared = &*self.shared;
        let affordable = cycles / MIN_CYCLES_PER_UNIT;
        let threads = (shared.shares.len() as u64).min(tasks as u64).min(affordable).max(1);
        let units = (affordable / threads).clamp(1, MAX_UNITS_PER_THREAD) * threads;
        let job = Job { body, tasks, units: units.min(tasks as u64) as u32 };

        shared.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        shared.failure.store(NO_FAILURE, Relaxed);
        shared.unfinished.store(job.units.into(), Relaxed);
        let boundary =
            |thread: usize| (u64::from(job.units) * thread as u64).div_ceil(threads) as u32;
        for (thread, share) in shared.shares.iter().enumerate().take(threads as usize) {
            share.units.store(pack(boundary(thread)..boundary(thread + 1)), SeqCst);
        }
        let helpers = shared.shares[1..threads as usize].iter().zip(&self.workers);
        for (share, worker) in helpers {
            if share.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }
        shared.work(0);
        shared.wait_for_workers();
        match shared.failure.load(Relaxed) {
            NO_FAILURE => 0,
            failure => unpack(failure).end as i32,
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let workers = std::mem::take(&mut self.workers);
        if self.is_orphaned() {
            // Joining or detaching a thread of another process is undefined.
            return std::mem::forget(workers);
        }
        self.shared.stopping.store(true, SeqCst);
        workers.iter().for_each(|worker| worker.thread().unpark());
        workers.into_iter().for_each(|worker| drop(worker.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_each_task_once(pool: &Threads, threads: usize, tasks: i64, cycles: u64) -> bool {
        let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        let status = pool.run(threads, tasks, cycles, &|thread, range| {
            range.for_each(|task| _ = counts[task as usize].fetch_add(1, Relaxed));
            i32::from(thread >= threads)
        });
        status == 0 && counts.iter().all(|count| count.load(Relaxed) == 1)
    }

    #[test]
    fn every_task_runs_once_with_callers_competing() {
        for threads in [2, 3, 8] {
            let pool = &Threads::default();
            thread::scope(|scope| {
                for seed in 0..3 {
                    scope.spawn(move || {
                        let mut random = fastrand::Rng::with_seed(seed);
                        for _ in 0..1000 {
                            let (tasks, cycles) = (random.i64(1..700), 1 << random.u32(10..30));
                            assert!(runs_each_task_once(pool, threads, tasks, cycles));
                        }
                    });
                }
            });
        }
    }

    #[test]
    fn the_first_failing_task_gives_the_status() {
        let pool = Threads::default();
        let fail_from_300 =
            |_, mut range: Range<i64>| range.find(|&task| task >= 300).unwrap_or(0) as i32;
        for threads in 1..5 {
            assert_eq!(pool.run(threads, 1000, 1 << 30, &fail_from_300), 300);
        }
    }

    #[test]
    fn a_sleeping_worker_wakes_and_then_wakes_the_caller() {
        let pool = Threads::default();
        for _ in 0..2 {
            // Each of the two tasks waits for the other, so they need a thread each.
            let meeting = std::sync::Barrier::new(2);
            let status = pool.run(2, 2, 1 << 30, &|thread, _| {
                meeting.wait();
                thread::sleep(SPIN_BEFORE_SLEEP * 10 * thread as u32);
                thread as i32
            });
            assert_eq!(status, 1);
            thread::sleep(SPIN_BEFORE_SLEEP * 10);
        }
    }

    #[test]
    fn a_forked_child_makes_progress() {
        let pool = Threads::default();
        assert!(runs_each_task_once(&pool, 2, 100, 1 << 30));
        let mut status = -1;
        // SAFETY: the child only uses the pool and the allocator, and leaves without unwinding.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::_exit(i32::from(!runs_each_task_once(&pool, 2, 100, 1 << 30)));
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        assert_eq!(status, 0);
    }
}
