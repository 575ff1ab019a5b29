//! Shares a builtin's rows among the model's threads.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::{Args, Pace};
use crate::error::invalid;
use crate::threads::{StopFlag, Tasks};
use crate::{Error, Result};

/// Does a range of rows.
type Work<'a> = &'a (dyn Fn(Range<usize>, &mut Pace<'_>) -> Result<()> + Sync);

/// A slice that threads write in disjoint parts.
struct Divided<'a, T> {
    start: *mut T,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element goes to one thread.
unsafe impl<T: Send> Sync for Divided<'_, T> {}

impl<'a, T> Divided<'a, T> {
    /// # Safety
    /// The part must lie in the slice, and overlap no other that is in use.
    unsafe fn part(&self, elements: Range<usize>) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(elements.start), elements.len()) }
    }
}

impl Args<'_> {
    /// Fills `target` on the model's threads. `work` is given the number of a first row, and a run
    /// of whole rows from that one on. It counts its steps, so that the run can be stopped.
    ///
    /// The runs differ from call to call, so a row's result must not depend on them, nor on what
    /// the row held: after a fork it may be done again. Of several errors, the first row's is given.
    pub fn for_rows<T: Send>(
        &mut self,
        target: &mut [T],
        row_len: usize,
        steps_per_row: usize,
        work: impl Fn(usize, &mut [T], &mut Pace<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        if !target.len().is_multiple_of(row_len) {
            return Err(invalid!("{} elements are no whole rows of {row_len}", target.len()));
        }
        let count = target.len() / row_len.max(1);
        let target = Divided { start: target.as_mut_ptr(), borrow: PhantomData };
        self.share(count, steps_per_row, &|rows, pace| {
            // SAFETY: the rows are below `count`, and no two threads are given the same.
            work(rows.start, unsafe { target.part(rows.start * row_len..rows.end * row_len) }, pace)
        })
    }

    fn share(&mut self, count: usize, steps_per_row: usize, work: Work<'_>) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.tasks = self.tasks.max(count);
        let steps = count.saturating_mul(steps_per_row);
        let (options, threads) = (self.options, self.threads);
        let threads = threads.map_or(1, |threads| threads.count_for(count as i64, steps as u64));
        if threads == 1 {
            return work(0..count, &mut self.pace);
        }
        // What the builtin's error will be. Being stopped counts as a failure before the first row.
        let failure = Mutex::new(None::<(i64, Error)>);
        let fail = |row: i64, cause| {
            let mut first = failure.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|(earlier, _)| row < *earlier) {
                *first = Some((row, cause));
            }
        };
        let (stop, caller) = (StopFlag::default(), thread::current().id());
        let should_stop = || options.poll().map_err(|cause| fail(-1, cause)).is_err();
        // The estimate of steps may be far too low, so the caller also asks from inside its rows.
        let watch = || {
            if thread::current().id() == caller && should_stop() {
                stop.0.store(true, Relaxed);
            }
            if stop.0.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
        };
        let should_stop = options.may_stop().then_some(&should_stop as _);
        let tasks =
            Tasks { count: count as i64, cycles: steps as u64, threads, stop: &stop, should_stop };
        let status = tasks.run(&|_, rows| {
            let outcome = work(rows.start as usize..rows.end as usize, &mut Pace::new(&watch));
            outcome.map_err(|cause| fail(rows.start, cause)).is_err().into()
        });
        match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some((_, cause)) => Err(cause),
            None if status != 0 => Err(Error::Cancelled),
            None => Ok(()),
        }
    }
}
