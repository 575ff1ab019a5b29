//! Moves elements between the lanes of several vectors.

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Rvalue, Var};

use super::writer::Writer;

/// x86 shuffles most cheaply within parts of a vector that have this many bytes.
const PART_BYTES: usize = 16;

impl Writer<'_> {
    /// The listed lanes of two vectors of one type, laid end to end.
    pub fn shuffle(&mut self, a: Var, b: Var, picks: impl IntoIterator<Item = usize>) -> Var {
        let picks: Vec<usize> = picks.into_iter().collect();
        if picks.iter().copied().eq(0..self.ty(a).lanes) {
            return a;
        }
        let lanes = picks.len();
        self.value(Rvalue::Shuffle(a, b, picks), self.ty(a).dtype, lanes)
    }

    /// The listed lanes of any number of vectors of one type, laid end to end.
    pub fn pick(&mut self, vectors: &[Var], picks: impl IntoIterator<Item = usize>) -> Var {
        if vectors.len() <= 2 {
            return self.shuffle(vectors[0], vectors[vectors.len() - 1], picks);
        }
        let lanes = 2 * self.ty(vectors[0]).lanes;
        let joined: Vec<Var> = vectors.chunks(2).map(|pair| self.pick(pair, 0..lanes)).collect();
        self.pick(&joined, picks)
    }

    /// One vector with the first lane of each of `vectors`, then the second of each, and so on.
    pub fn interleave(&mut self, vectors: &[Var]) -> Var {
        let (count, lanes) = (vectors.len(), self.ty(vectors[0]).lanes);
        self.pick(vectors, (0..count * lanes).map(|n| n % count * lanes + n / count))
    }

    /// One vector whose lanes are the totals of as many vectors, a power of two. Each level combines
    /// neighbouring lanes, and so puts two vectors into one.
    pub fn total_of_each(&mut self, op: BinaryOp, vectors: &[Var]) -> Var {
        let (first, second) = vectors.split_at(vectors.len() / 2);
        if first.is_empty() {
            return second[0];
        }
        let (first, second) = (self.total_of_each(op, first), self.total_of_each(op, second));
        let lanes = self.ty(first).lanes;
        let [even, odd] =
            [0, 1].map(|start| self.shuffle(first, second, (start..2 * lanes).step_by(2)));
        self.binary(op, even, odd)
    }

    /// The columns of the matrix that has these `rows`.
    ///
    /// It is made a square whose side is a power of two. Rounds of interleaving transpose each block
    /// that is one part wide, and each later round swaps the corners of blocks that are twice as large.
    pub fn transpose(&mut self, rows: &[Var]) -> Vec<Var> {
        let (height, width) = (rows.len(), self.ty(rows[0]).lanes);
        let side = height.max(width).next_power_of_two();
        let part = side.min(PART_BYTES / self.ty(rows[0]).dtype.size());
        let widened = |n: usize| {
            let row = rows[n.min(height - 1)];
            self.shuffle(row, row, (0..side).map(|lane| lane.min(width - 1)))
        };
        let mut rows: Vec<Var> = (0..side).map(widened).collect();
        for _ in 0..part.ilog2() {
            let zipped = |n: usize| {
                let (first, half) = (n / part * part + n % part / 2, n % 2 * part / 2);
                let pick =
                    |lane: usize| lane / part * part + half + lane % part / 2 + lane % 2 * side;
                self.shuffle(rows[first], rows[first + part / 2], (0..side).map(pick))
            };
            rows = (0..side).map(zipped).collect();
        }
        for bit in (part.ilog2()..side.ilog2()).map(|level| 1 << level) {
            let swapped = |n: usize| {
                let pick =
                    |lane: usize| (lane & !bit | n & bit) + usize::from(lane & bit != 0) * side;
                self.shuffle(rows[n & !bit], rows[n | bit], (0..side).map(pick))
            };
            rows = (0..side).map(swapped).collect();
        }
        rows[..width].iter().map(|&column| self.shuffle(column, column, 0..height)).collect()
    }
}
