//! The process's workers, which all models borrow, for one launch at a time.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::CORES;
use super::handover::{self, Caller, Worker};
use super::job::Job;
use crate::address_space::check_room_for_thread;
use crate::float_mode::StandardFloatMode;

const STACK_BYTES: usize = 2 << 20;
/// Once two calls have wanted workers at the same time, each keeps to an even part for this long.
const SHARING_TIME: Duration = Duration::from_millis(100);
/// How long after a thread could not be started the next is tried.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// A fork leaves the parent's pool behind, with its threads and with whoever held its lock.
static CURRENT: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

#[derive(Default)]
pub(super) struct Pool {
    /// How many runs are under way. Each has a core's worth of work itself.
    calls: AtomicUsize,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    /// The last are lent first, so a thread keeps its number and its cache from launch to launch.
    idle: Vec<WorkerThread>,
    lent: usize,
    shares_until: Option<Instant>,
    starts_from: Option<Instant>,
}

struct WorkerThread {
    worker: Arc<Worker>,
    handle: JoinHandle<()>,
}

impl AsRef<Worker> for WorkerThread {
    fn as_ref(&self) -> &Worker {
        &self.worker
    }
}

impl WorkerThread {
    fn start(number: usize) -> Option<Self> {
        // Leaving as much as the workers so far have taken keeps about half for tensors.
        check_room_for_thread(STACK_BYTES, number).ok()?;
        let (worker, (started, has_started)) = (Arc::new(Worker::default()), mpsc::channel());
        let served = worker.clone();
        let builder = thread::Builder::new().name(format!("tensmith-{number}"));
        let handle = builder.stack_size(STACK_BYTES).spawn(move || {
            let _mode = StandardFloatMode::enter();
            _ = started.send(());
            served.serve();
        });
        // The next check of room must see the memory that this thread takes as it starts.
        handle.ok().filter(|_| has_started.recv().is_ok()).map(|handle| Self { worker, handle })
    }
}

impl Roster {
    /// Starts workers until `count` are idle, or until one cannot be started.
    fn fill(&mut self, count: usize) {
        while self.idle.len() < count && self.starts_from.is_none_or(|time| Instant::now() >= time)
        {
            match WorkerThread::start(self.lent + self.idle.len() + 1) {
                Some(worker) => self.idle.insert(0, worker),
                None => self.starts_from = Some(Instant::now() + RETRY_TIME),
            }
        }
    }

    /// How many workers one of `calls` may borrow, if all together are to keep `cores` busy.
    fn allowance(&mut self, cores: usize, calls: usize) -> usize {
        let free = cores.saturating_sub(calls + self.lent);
        if calls == 1 {
            return free;
        }
        let now = Instant::now();
        if self.lent > 0 {
            self.shares_until = Some(now + SHARING_TIME);
        }
        let is_sharing = self.shares_until.is_some_and(|time| now < time);
        if is_sharing { free.min(cores.div_ceil(calls) - 1) } else { free }
    }
}

impl Pool {
    /// The pool of this process.
    pub(super) fn current() -> &'static Self {
        let mut pool = CURRENT.load(Acquire);
        if pool.is_null() {
            forget_pool_after_forks();
            // Of threads that race here, the losers leak a few bytes.
            let new = Box::into_raw(Box::default());
            pool = CURRENT.compare_exchange(pool, new, AcqRel, Acquire).err().unwrap_or(new);
        }
        // SAFETY: pools are never freed.
        unsafe { &*pool }
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a run for as long as the result lives.
    pub(super) fn count_call(&self) -> CountedCall<'_> {
        self.calls.fetch_add(1, Relaxed);
        CountedCall(self)
    }

    /// Lends up to `helpers` workers, as far as other calls leave cores free, and one more if the
    /// caller needs a `substitute`. A model that asks for more `threads` than cores gets them.
    pub(super) fn lend(&self, helpers: usize, threads: usize, substitute: bool) -> Crew<'_> {
        let (cores, calls) = (CORES.get().max(threads), self.calls.load(Relaxed).max(1));
        let mut crew =
            Crew { pool: self, process: CURRENT.load(Relaxed), workers: SmallVec::new() };
        if substitute || (helpers > 0 && calls < cores) {
            let mut roster = self.roster();
            let count = helpers.min(roster.allowance(cores, calls)) + usize::from(substitute);
            roster.fill(count);
            let kept = roster.idle.len().saturating_sub(count);
            crew.workers.extend(roster.idle.drain(kept..).rev());
            roster.lent += crew.len();
        }
        crew
    }

    /// Ends the idle workers beyond the first `kept`.
    pub(super) fn shrink_to(&self, kept: usize) {
        let mut roster = self.roster();
        let excess = roster.idle.len().saturating_sub(kept);
        let dismissed: Vec<_> = roster.idle.drain(..excess).collect();
        drop(roster);
        dismissed.iter().for_each(|thread| thread.worker.dismiss());
        dismissed.into_iter().for_each(|thread| drop(thread.handle.join()));
    }
}

/// It takes no lock, which a fork could inherit. Threads that race here register it twice, to no harm.
fn forget_pool_after_forks() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        CURRENT.store(ptr::null_mut(), Relaxed);
    }
    if !IS_REGISTERED.load(Acquire) {
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_REGISTERED.store(true, Release);
    }
}

pub(crate) struct CountedCall<'a>(&'a Pool);

impl Drop for CountedCall<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

/// Borrowed workers, which go back when this is dropped.
pub(super) struct Crew<'a> {
    pool: &'a Pool,
    /// What [`CURRENT`] was when they were borrowed.
    process: *mut Pool,
    workers: SmallVec<[WorkerThread; 8]>,
}

impl Crew<'_> {
    pub(super) fn len(&self) -> usize {
        self.workers.len()
    }

    /// Whether this is a child process, and the workers are the parent's.
    pub(super) fn is_forked(&self) -> bool {
        CURRENT.load(Relaxed) != self.process
    }

    /// See [`handover::share`].
    pub(super) fn share(&self, job: &Job<'_>, caller: &Caller<'_>) {
        // SAFETY: the workers are off the roster, and a crew neither leaves its thread nor is in
        // reach of the tasks.
        unsafe { handover::share(job, &self.workers, caller) };
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        if self.is_forked() {
            // Joining or detaching a thread of another process is undefined.
            std::mem::forget(std::mem::take(&mut self.workers));
        } else if !self.workers.is_empty() {
            let mut roster = self.pool.roster();
            roster.lent -= self.workers.len();
            roster.idle.extend(self.workers.drain(..).rev());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_at_once_share_the_cores_evenly_and_one_alone_has_them_all() {
        let mut roster = Roster::default();
        assert_eq!(roster.allowance(16, 1), 15);
        assert_eq!(roster.allowance(16, 2), 14, "the other call has asked for no workers");
        roster.lent = 14;
        assert_eq!(roster.allowance(16, 2), 0);
        roster.shares_until = roster.shares_until.map(|time| time + Duration::from_secs(3600));
        roster.lent = 0;
        assert_eq!([2, 16, 1].map(|calls| roster.allowance(16, calls)), [7, 0, 15]);
    }
}
