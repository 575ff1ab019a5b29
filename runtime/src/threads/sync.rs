//! What the hand-over is built from. Its test puts loom's types in their place.

pub(super) use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
pub(super) use std::sync::{Condvar, Mutex};
pub(super) use std::thread::sleep;
use std::time::{Duration, Instant};

/// Bridges the gap between two kernels, and between two runs in a loop.
pub(super) const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);

/// Polls `ready`, yielding between polls after `patience`. False if it is time to sleep instead.
pub(super) fn spin_until(ready: impl Fn() -> bool, patience: Duration) -> bool {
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
            waited if waited >= patience => std::thread::yield_now(),
            _ => {}
        }
    }
}
