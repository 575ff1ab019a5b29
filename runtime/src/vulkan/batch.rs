//! The work of one submission, as plain data, with a barrier wherever a command must wait.
//!
//! Addresses and sizes are no part of the commands, but lie beside them as parameters. So runs
//! whose shapes are equal have equal commands, and so do many whose shapes are not.

use std::collections::HashMap;

use ash::vk;

use super::memory::{Block, Handle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    /// `parameters` is the byte at which its own start.
    Dispatch { pipeline: vk::Pipeline, parameters: u32, workgroups: [u32; 2] },
    /// Copies the start of `from` to `offset` in `to`.
    Copy { from: Handle, to: Handle, offset: u64, bytes: u64 },
    /// Fills a buffer with NaNs.
    Poison(Handle),
    /// Later commands wait for the earlier ones.
    Barrier,
    /// Writes the time into the query of this number.
    Timestamp(u32),
    /// Sets the second word of a status, and lets the CPU see all that was written.
    End(Handle),
}

/// A command's use of one tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    buffer: u64,
    loan: u64,
    /// During one loan, the tensors in a buffer either start at one place or do not overlap.
    offset: u64,
    pub(super) address: u64,
    writes: bool,
}

impl Access {
    pub(crate) fn new(block: &Block, offset: u64, writes: bool) -> Self {
        let (buffer, address) = (block.handle().number, block.address().wrapping_add(offset));
        Self { buffer, loan: block.loan, offset, address, writes }
    }
}

/// What the commands since the last barrier have done to one buffer.
#[derive(Default)]
struct Touched {
    loan: u64,
    /// By offset, whether that tensor was written.
    tensors: HashMap<u64, bool>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Command>,
    pub parameters: Vec<u64>,
    pub timestamps: u32,
    touched: HashMap<u64, Touched>,
}

impl Batch {
    /// Adds a command. One that `is_timed` runs alone, between two timestamps.
    pub fn push(&mut self, command: Command, accesses: &[Access], is_timed: bool) {
        if is_timed || accesses.iter().any(|access| self.must_wait(access)) {
            self.commands.push(Command::Barrier);
            self.touched.clear();
        }
        for &Access { buffer, loan, offset, writes, .. } in accesses {
            let touched = self.touched.entry(buffer).or_default();
            touched.loan = loan;
            *touched.tensors.entry(offset).or_default() |= writes;
        }
        if is_timed {
            let [start, end] = [0, 1].map(|n| Command::Timestamp(self.timestamps + n));
            self.commands.extend([start, command, end]);
            self.timestamps += 2;
        } else {
            self.commands.push(command);
        }
    }

    fn must_wait(&self, access: &Access) -> bool {
        self.touched.get(&access.buffer).is_some_and(|touched| {
            let same_tensor = touched.tensors.get(&access.offset);
            touched.loan != access.loan || same_tensor.is_some_and(|&wrote| wrote || access.writes)
        })
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.parameters.clear();
        self.touched.clear();
        self.timestamps = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command is the buffer, loan and offset that it reads, and those that it writes. Gives the
    /// positions of the commands that wait.
    fn waiting(commands: &[[[u64; 3]; 2]]) -> Vec<usize> {
        let mut batch = Batch::default();
        let waits =
            |&(_, &[read, written]): &(usize, &[[u64; 3]; 2])| {
                let accesses =
                    [(read, false), (written, true)].map(|([buffer, loan, offset], writes)| {
                        Access { buffer, loan, offset, address: 0, writes }
                    });
                let before = batch.commands.len();
                batch.push(Command::Timestamp(0), &accesses, false);
                batch.commands[before] == Command::Barrier
            };
        commands.iter().enumerate().filter(waits).map(|(at, _)| at).collect()
    }

    const X: [u64; 3] = [0, 0, 0];
    const A: [u64; 3] = [1, 0, 0];
    const B: [u64; 3] = [1, 0, 64];
    const C: [u64; 3] = [1, 0, 128];

    #[test]
    fn commands_that_share_only_what_they_read_run_side_by_side() {
        assert_eq!(waiting(&[[X, A], [X, B], [X, C]]), [0_usize; 0]);
    }

    #[test]
    fn a_command_waits_for_whatever_wrote_or_still_reads_its_tensors() {
        assert_eq!(waiting(&[[X, A], [X, B], [A, C], [B, X]]), [2]);
        assert_eq!(waiting(&[[A, B], [X, A]]), [1]);
        assert_eq!(waiting(&[[X, A], [X, A]]), [1]);
    }

    #[test]
    fn a_buffer_that_is_lent_again_may_overlap_anything_that_it_held() {
        assert_eq!(waiting(&[[B, C], [X, [1, 1, 0]]]), [1]);
    }
}
