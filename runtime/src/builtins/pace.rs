//! Lets a long builtin be stopped.

use crate::Result;

/// A fraction of a millisecond, where a step is about one element's work.
const STEPS_PER_POLL: usize = 1 << 16;

/// A plain pass over elements counts its steps after this many.
pub(super) const STRETCH: usize = 1 << 14;

/// Counts a builtin's steps on one thread, and now and then asks whether the run is to stop.
pub struct Pace<'a> {
    poll: &'a dyn Fn() -> Result<()>,
    steps: usize,
}

impl<'a> Pace<'a> {
    pub(super) fn new(poll: &'a dyn Fn() -> Result<()>) -> Self {
        Self { poll, steps: 0 }
    }

    /// Counts work, in steps of about one element each, and fails once the run is to stop.
    #[inline]
    pub fn advance(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps < STEPS_PER_POLL {
            return Ok(());
        }
        self.steps = 0;
        (self.poll)()
    }

    /// Calls `update` on matching parts of two runs of bytes. No part cuts an element.
    #[inline]
    pub(super) fn update(
        &mut self,
        target: &mut [u8],
        source: &[u8],
        update: impl Fn(&mut [u8], &[u8]),
    ) -> Result<()> {
        const PART_BYTES: usize = 16 << 20;
        if source.len() <= PART_BYTES {
            update(target, source);
            return self.advance(source.len());
        }
        target.chunks_mut(PART_BYTES).zip(source.chunks(PART_BYTES)).try_for_each(|(to, from)| {
            update(to, from);
            self.advance(from.len())
        })
    }
}
