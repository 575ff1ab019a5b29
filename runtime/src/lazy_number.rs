//! Numbers that are found out once.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A lazy number other than 0. Unlike `LazyLock` it never waits, so a child that was forked while
/// another thread was finding it does not hang.
pub(crate) struct LazyNumber {
    known: AtomicUsize,
    find: fn() -> usize,
}

impl LazyNumber {
    pub(crate) const fn new(find: fn() -> usize) -> Self {
        Self { known: AtomicUsize::new(0), find }
    }

    pub(crate) fn get(&self) -> usize {
        if self.known.load(Relaxed) == 0 {
            _ = self.known.compare_exchange(0, (self.find)(), Relaxed, Relaxed);
        }
        self.known.load(Relaxed)
    }
}
