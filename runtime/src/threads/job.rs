//! One launch, as the threads that share it see it.
//!
//! Its tasks are grouped into units, and each thread is dealt a contiguous share of them, so that
//! consecutive kernels find their data in the same core's cache. A thread takes chunks from the
//! front of its share, then from the back of the others'.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::sync::AtomicU64;

/// A chunk is this fraction of what is left of a share: few claims, and small ones at the end.
const CHUNKS_PER_SHARE: u32 = 4;
const NO_FAILURE: u64 = u64::MAX;

/// Runs a range of tasks on the numbered thread, and gives a status that is 0 for success.
pub(crate) type Body<'a> = &'a (dyn Fn(usize, Range<i64>) -> i32 + Sync);

/// One thread's unclaimed units, on a cache line of its own: the first in the high half, and the
/// end in the low half.
#[repr(align(128))]
struct Share(AtomicU64);

fn pack(units: Range<u32>) -> u64 {
    u64::from(units.start) << 32 | u64::from(units.end)
}

fn unpack(packed: u64) -> Range<u32> {
    (packed >> 32) as u32..packed as u32
}

impl Share {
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
        self.0.fetch_update(Relaxed, Relaxed, split).ok().map(|_| claimed)
    }
}

/// The atomics here only divide the work. Handing the job over and back orders all else.
pub(super) struct Job<'a> {
    body: Body<'a>,
    tasks: Range<i64>,
    units: u32,
    shares: SmallVec<[Share; 8]>,
    /// The lowest failed unit in the high half, and its status in the low half.
    failure: AtomicU64,
    /// What a worker panicked with.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Whether there are more threads than cores, so that spinning would hold one of them up.
    pub(super) is_crowded: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(body: Body<'a>, tasks: Range<i64>, units: u32, threads: usize) -> Self {
        let edge =
            |thread: usize| (u64::from(units) * thread as u64).div_ceil(threads as u64) as u32;
        let share = |thread| Share(AtomicU64::new(pack(edge(thread)..edge(thread + 1))));
        Self {
            body,
            tasks,
            units,
            shares: (0..threads).map(share).collect(),
            failure: AtomicU64::new(NO_FAILURE),
            panic: Mutex::new(None),
            is_crowded: false,
        }
    }

    pub(super) fn threads(&self) -> usize {
        self.shares.len()
    }

    fn first_task(&self, unit: u32) -> i64 {
        let (unit, units) = (i64::from(unit), i64::from(self.units));
        let count = self.tasks.end - self.tasks.start;
        self.tasks.start + count / units * unit + count % units * unit / units
    }

    /// Gives chunks of tasks to `run` until none is left to claim.
    pub(super) fn work(&self, thread: usize, run: &dyn Fn(Range<i64>) -> i32) {
        for owner in (thread..self.shares.len()).chain(0..thread) {
            while let Some(units) = self.shares[owner].claim(owner == thread) {
                let status = run(self.first_task(units.start)..self.first_task(units.end));
                if status != 0 {
                    self.failure.fetch_min(pack(units.start..status as u32), Relaxed);
                }
            }
        }
    }

    /// A worker's part. A panic is kept for the caller.
    pub(super) fn help(&self, thread: usize) {
        let work = || self.work(thread, &|tasks| (self.body)(thread, tasks));
        if let Err(cause) = catch_unwind(AssertUnwindSafe(work)) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
            // There may be nobody else to claim the rest.
            self.work(thread, &|_| 0);
        }
    }

    /// The status of the first task that failed, or 0. A worker's panic goes on from here.
    pub(super) fn status(&mut self) -> i32 {
        if let Ok(Some(cause)) = self.panic.get_mut().map(Option::take) {
            resume_unwind(cause);
        }
        match self.failure.load(Relaxed) {
            NO_FAILURE => 0,
            failure => unpack(failure).end as i32,
        }
    }
}
