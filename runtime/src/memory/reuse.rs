//! Keeps freed blocks, whose pages are warm, for later runs of any model.
//!
//! A block remembers which model last needed it. It goes back to the system when that model is
//! dropped, or has gone on for a while without it. Calls that alternate between sizes thus keep
//! their memory. A run that is far larger than any before may well be the only one, so its huge
//! blocks go back at once.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::budget::LIMIT;
use super::{Block, lock_briefly, trim_heap};
use crate::Result;

/// The allocator recycles smaller tensors well enough by itself.
pub(crate) const POOLED_FROM: usize = 16 << 10;
const MAX_POOLED_TENSORS: usize = 512;
/// An arena segment up to this size stays with its frame. A power of two, so that rounding a
/// size up does not take it past this.
pub(crate) const MAX_PRIVATE_SEGMENT: usize = 1 << 20;
/// A segment that is this many times too large serves a run, but is not needed by it.
const OVERSIZED: usize = 4;
const HUGE_BYTES: usize = 64 << 20;

/// A sequence of this many tensors may leave much in the allocator's hands.
const LONG_SEQUENCE: usize = 512;

const STALE_AFTER_RUNS: u64 = 256;
/// A block is stale once its model has made so many runs, and so much time has passed.
const STALE_AFTER: [(u64, Duration); 3] =
    [(STALE_AFTER_RUNS, Duration::ZERO), (4, Duration::from_secs(2)), (0, Duration::from_secs(30))];
const RUNS_PER_SWEEP: u64 = 8;
/// The count of runs of a model that is gone.
const DROPPED: u64 = u64::MAX;

/// Both hold the oldest first.
static TENSORS: Mutex<Shelf> = Mutex::new(Shelf::EMPTY);
static SEGMENTS: Mutex<Shelf> = Mutex::new(Shelf::EMPTY);

/// A model, as its blocks know it.
#[derive(Clone, Default)]
pub(crate) struct User(Arc<History>);

#[derive(Default)]
struct History {
    /// How many runs have ended.
    runs: AtomicU64,
    /// The size of the last huge block that was over twice any before it.
    record_bytes: AtomicUsize,
    /// The number, from 1, of the run that set the record; 0 once another has needed a huge block.
    record_run: AtomicU64,
    /// The number of the run after which the heap is to be trimmed, or 0.
    trimming_run: AtomicU64,
}

impl User {
    pub(crate) fn end_run(&self) {
        let runs = self.0.runs.fetch_add(1, Relaxed) + 1;
        if runs.is_multiple_of(RUNS_PER_SWEEP) || runs == self.0.record_run.load(Relaxed) {
            free_stale_blocks();
        }
        if runs == self.0.trimming_run.load(Relaxed) {
            self.0.trimming_run.store(0, Relaxed);
            trim_heap();
        }
    }

    /// Notes that the present run has made a sequence of this length.
    pub(crate) fn note_sequence(&self, length: usize) {
        if length >= LONG_SEQUENCE {
            self.0.trimming_run.store(self.0.runs.load(Relaxed) + STALE_AFTER_RUNS, Relaxed);
        }
    }

    /// Frees the model's blocks, and makes its outputs free theirs when they are dropped.
    pub(crate) fn retire(&self) {
        self.0.runs.store(DROPPED, Relaxed);
        free_stale_blocks();
        if self.0.trimming_run.load(Relaxed) != 0 {
            trim_heap();
        }
    }

    fn new_block(&self, bytes: usize) -> Result<Block> {
        let (block, history) = (Block::with_room_to_grow(bytes)?, &*self.0);
        if block.capacity() >= HUGE_BYTES {
            let run = history.runs.load(Relaxed) + 1;
            if bytes / 2 > history.record_bytes.load(Relaxed) {
                history.record_bytes.store(bytes, Relaxed);
                history.record_run.store(run, Relaxed);
            } else if history.record_run.load(Relaxed) != run {
                history.record_run.store(0, Relaxed);
            }
        }
        Ok(block)
    }

    /// Whether a block of this size is not worth keeping, however lately it was needed.
    fn is_done_with(&self, bytes: usize) -> bool {
        let runs = self.0.runs.load(Relaxed);
        let record_stands = || (1..=runs).contains(&self.0.record_run.load(Relaxed));
        runs == DROPPED || (bytes >= HUGE_BYTES && record_stands())
    }
}

/// When a block was last needed.
struct Need {
    user: User,
    run: u64,
    time: Instant,
}

impl Need {
    fn now(user: User) -> Self {
        Self { run: user.0.runs.load(Relaxed), user, time: Instant::now() }
    }

    fn is_stale(&self, bytes: usize, now: Instant) -> bool {
        let runs = self.user.0.runs.load(Relaxed);
        let has_passed = |&(count, time): &(u64, Duration)| {
            runs.saturating_sub(self.run) >= count && now - self.time >= time
        };
        self.user.is_done_with(bytes) || STALE_AFTER.iter().any(has_passed)
    }
}

/// A block for an arena segment or for scratch memory.
pub(crate) struct Segment {
    pub(crate) block: Block,
    /// `None` if it is private to its frame.
    need: Option<Need>,
}

impl Segment {
    /// The tightest of a frame's `spares` that fits, or else a new one in place of the largest.
    pub(crate) fn private(spares: &mut Vec<Block>, bytes: usize) -> Result<Self> {
        let spare = best_fit(spares.iter(), bytes).map(|at| spares.swap_remove(at));
        let fitting = spare.filter(|block| block.capacity() >= bytes);
        Ok(Self { block: fitting.map_or_else(|| Block::with_room_to_grow(bytes), Ok)?, need: None })
    }

    /// The same from those that all frames share.
    pub(crate) fn shared(user: &User, bytes: usize) -> Result<Self> {
        let spare = lock_briefly(&SEGMENTS).and_then(|mut shelf| {
            let at = best_fit(shelf.blocks.iter().map(|(block, _)| block), bytes)?;
            shelf.remove(at)
        });
        let (block, need) = match spare.filter(|(block, _)| block.capacity() >= bytes) {
            Some((block, need)) if block.capacity() / OVERSIZED > bytes => (block, need),
            Some((block, _)) => (block, Need::now(user.clone())),
            None => (user.new_block(bytes)?, Need::now(user.clone())),
        };
        Ok(Self { block, need: Some(need) })
    }

    /// Puts it back among the frame's `spares`, or those that all share.
    pub(crate) fn release(self, spares: &mut Vec<Block>) {
        let Some(need) = self.need else { return spares.push(self.block) };
        if let Some(mut shelf) = lock_briefly(&SEGMENTS) {
            shelf.push(self.block, need);
        }
    }
}

fn best_fit<'a>(blocks: impl Iterator<Item = &'a Block>, bytes: usize) -> Option<usize> {
    let misfit = |block: &Block| (block.capacity() < bytes, block.capacity().abs_diff(bytes));
    blocks.enumerate().min_by_key(|(_, block)| misfit(block)).map(|(at, _)| at)
}

/// A block of at least `bytes` with arbitrary contents, for a tensor.
pub(crate) fn tensor_block(user: &User, bytes: usize) -> Result<Block> {
    let fits =
        |(block, _): &(Block, Need)| (bytes..=bytes.saturating_mul(2)).contains(&block.capacity());
    let kept = lock_briefly(&TENSORS).and_then(|mut shelf| {
        let at = shelf.blocks.iter().rposition(fits)?;
        shelf.remove(at)
    });
    kept.map_or_else(|| user.new_block(bytes), |(block, _)| Ok(block))
}

/// Keeps the block of a tensor that `user` made.
pub(crate) fn keep_tensor_block(block: Block, user: User) {
    let (need, mut evicted) = (Need::now(user), Vec::new());
    if !need.user.is_done_with(block.capacity())
        && let Some(mut shelf) = lock_briefly(&TENSORS)
    {
        shelf.push(block, need);
        while shelf.blocks.len() > MAX_POOLED_TENSORS || shelf.bytes > LIMIT.get() / 14 {
            evicted.push(shelf.remove(0));
        }
    }
}

pub(super) fn free_all_blocks() {
    free_blocks(|_, _| true);
}

fn free_stale_blocks() {
    let mut now = None;
    free_blocks(|block, need| {
        need.is_stale(block.capacity(), *now.get_or_insert_with(Instant::now))
    });
}

fn free_blocks(mut is_unwanted: impl FnMut(&Block, &Need) -> bool) {
    // Unmapping is slow, so it waits until the locks are released.
    let mut unwanted = Vec::new();
    for mut shelf in [&TENSORS, &SEGMENTS].into_iter().filter_map(lock_briefly) {
        for at in (0..shelf.blocks.len()).rev() {
            let (block, need) = &shelf.blocks[at];
            if is_unwanted(block, need) {
                unwanted.push(shelf.remove(at));
            }
        }
    }
}

/// Blocks that are not in use.
struct Shelf {
    blocks: VecDeque<(Block, Need)>,
    bytes: usize,
}

impl Shelf {
    const EMPTY: Self = Self { blocks: VecDeque::new(), bytes: 0 };

    fn push(&mut self, block: Block, need: Need) {
        self.bytes += block.capacity();
        self.blocks.push_back((block, need));
    }

    fn remove(&mut self, at: usize) -> Option<(Block, Need)> {
        self.blocks.remove(at).inspect(|(block, _)| self.bytes -= block.capacity())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_goes_stale_by_its_own_model_s_runs_and_by_time() {
        let is_stale_after = |runs: u64, seconds| {
            let need = Need::now(User::default());
            need.user.0.runs.store(runs, Relaxed);
            need.is_stale(POOLED_FROM, need.time + Duration::from_secs(seconds))
        };
        for (runs, seconds) in [(200, 1), (2, 20)] {
            assert!(!is_stale_after(runs, seconds));
        }
        for (runs, seconds) in [(300, 0), (8, 3), (0, 60), (DROPPED, 0)] {
            assert!(is_stale_after(runs, seconds));
        }
    }
}
