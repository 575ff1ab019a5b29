//! One block of a contraction of block weights with rounded activations, for a tile's registers.
//!
//! ```text
//! for each step of four codes:
//!     each vector of the panel = its planes' words, shifted and masked
//!     each sum += the dot product of that and its row's four bytes, which are in every lane
//! each total += the block's first term, with the sum in place of that term's product
//! ```
//!
//! Without an instruction for a whole step, `pmaddubsw` adds pairs of products in `i16`. As many steps
//! as surely fit are added so, and only then widened. A pair of 8-bit products need not fit, so such
//! codes are taken as two digits of 4 bits.

use tensmith_ir::axes::volume;
use tensmith_ir::fused::{Reduce, TOTAL, is_packed};
use tensmith_ir::scalar::{Access, BinaryOp, Inst};
use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{DType, DotInstruction, DotProduct, Expr, PackedCodes};

use crate::blocks::planes::{Plane, STEP, in_each_byte, planes, words};
use crate::write::{Point, Writer};

/// The largest magnitude of an activation's code.
const LARGEST_ACTIVATION: i64 = 128;
const NIBBLE: i64 = 4;
const WORD_BYTES: usize = size_of::<u32>();

/// A stage's reduction over blocks and their codes, taken apart.
pub(super) struct BlockProduct {
    /// Its term reads a block's dot product as [`TOTAL`].
    reduce: Reduce,
    /// The tensor and the offset of an activation's code, and of its block's first word of weights.
    left: (usize, Expr),
    right: (usize, Expr),
    dot: DotProduct,
    codes: PackedCodes,
    planes: Vec<Plane>,
    length: i64,
    /// The columns in a panel.
    width: i64,
}

impl BlockProduct {
    /// `None` for any other contraction.
    pub fn of(reduce: &Reduce, dot: Option<DotProduct>) -> Option<Self> {
        let packing = reduce.packing.and_then(|packing| Some((packing.width, packing.codes?)));
        let ((width, codes), dot) = packing.zip(dot)?;
        let find = |dtype: DType, packed: bool| {
            let is_it = |load: &Access<'_>| load.dtype == dtype && is_packed(*load) == packed;
            reduce.term.loads().find(is_it).map(|load| (load.input, load.indices[0]))
        };
        let (left, right) = (find(DType::I8, false)?, find(DType::U32, true)?);
        let length = reduce.axes.last()?.1.as_const()?;
        let term = reduce
            .term
            .rewrite(|k, inst| match *inst {
                Inst::Binary(BinaryOp::Mul, a, _) if k.scalar(a).dtype() == DType::I32 => {
                    let total = Access {
                        input: TOTAL,
                        indices: &[],
                        guard: true.into(),
                        dtype: DType::I32,
                    };
                    Some(k.read(total))
                }
                _ => None,
            })
            .ok()?;
        let (reduce, planes) = (Reduce { term, ..reduce.clone() }, planes(codes.bits, length));
        Some(Self { reduce, left, right, dot, codes, planes, length, width })
    }

    /// Adds a block to each total. Each point is at the block's first code.
    pub fn accumulate(&self, w: &mut Writer<'_>, cells: &[(Point, Var)]) {
        let points: Vec<&Point> = cells.iter().map(|(point, _)| point).collect();
        let sums = match self.dot.instruction {
            DotInstruction::QuadSum => self.quad_sums(w, &points),
            _ => self.pair_sums(w, &points),
        };
        for ((point, total), sum) in cells.iter().zip(sums) {
            w.accumulate_with(&self.reduce, point.clone(), Some(sum), *total);
        }
    }

    fn quad_sums(&self, w: &mut Writer<'_>, points: &[&Point]) -> Vec<Var> {
        let lanes = points[0].lanes.count;
        let mut sums = vec![w.value(Rvalue::Const(0), DType::I32, lanes); points.len()];
        for step in 0..self.length / STEP {
            for (point, sum) in points.iter().zip(&mut sums) {
                let codes = self.step_of_codes(w, point, step);
                let codes = w.value(Rvalue::Bitcast(codes), self.dot.factors[0], 4 * lanes);
                let step = Rvalue::QuadSum(*sum, codes, self.step_of_left(w, point, step));
                *sum = w.value(step, DType::I32, lanes);
            }
        }
        sums
    }

    fn pair_sums(&self, w: &mut Writer<'_>, points: &[&Point]) -> Vec<Var> {
        let (lanes, steps) = (points[0].lanes.count, self.length / STEP);
        let (digit_bits, digits) =
            if self.codes.bits == 8 { (NIBBLE, 2) } else { (self.codes.bits, 1) };
        let largest_pair = 2 * ((1 << digit_bits) - 1) * LARGEST_ACTIVATION;
        let at_once = (i64::from(i16::MAX) / largest_pair).min(steps);
        let mut sums: Vec<Option<Var>> = vec![None; points.len()];
        let add = |w: &mut Writer<'_>, sum: &mut Option<Var>, more: Var| {
            *sum = Some(sum.map_or(more, |sum| w.binary(BinaryOp::Add, sum, more)));
        };
        for digit in 0..digits {
            for first in (0..steps).step_by(at_once as usize) {
                let mut pairs: Vec<Option<Var>> = vec![None; points.len()];
                for step in first..steps.min(first + at_once) {
                    for (point, pair) in points.iter().zip(&mut pairs) {
                        let mut codes = self.step_of_codes(w, point, step);
                        if digits > 1 {
                            codes = field(w, codes, digit * digit_bits, (1 << digit_bits) - 1);
                        }
                        let codes = w.value(Rvalue::Bitcast(codes), DType::U8, 4 * lanes);
                        let products = Rvalue::PairSum(codes, self.step_of_left(w, point, step));
                        let products = w.value(products, DType::I16, 2 * lanes);
                        add(w, pair, products);
                    }
                }
                let place =
                    w.value(Rvalue::Const(1 << (digit * digit_bits)), DType::I16, 2 * lanes);
                for (sum, pair) in sums.iter_mut().zip(pairs.into_iter().flatten()) {
                    let widened = w.value(Rvalue::PairSum(pair, place), DType::I32, lanes);
                    add(w, sum, widened);
                }
            }
        }
        sums.into_iter().flatten().collect()
    }

    /// A row's four codes, in every lane.
    fn step_of_left(&self, w: &mut Writer<'_>, point: &Point, step: i64) -> Var {
        let address = w.address(self.left.0, point.in_first_lane(w, self.left.1) + STEP * step);
        let word = w.value(Rvalue::Load(address, None), DType::I32, 1);
        let words = w.splat(word, point.lanes.count);
        w.value(Rvalue::Bitcast(words), DType::I8, 4 * point.lanes.count)
    }

    /// Each column's four codes, in the bytes of its lane.
    fn step_of_codes(&self, w: &mut Writer<'_>, point: &Point, step: i64) -> Var {
        let first = point.in_first_lane(w, self.right.1);
        let mut parts = Vec::new();
        for plane in &self.planes {
            let (word, place) = (step / plane.steps_per_word(), step % plane.steps_per_word());
            let address = w.address(self.right.0, first + (plane.first_word + word) * self.width);
            let word = w.value(Rvalue::Load(address, None), DType::U32, point.lanes.count);
            let mask = plane.mask() << plane.position;
            parts.push(field(w, word, place * plane.width - plane.position, mask));
        }
        parts[1..].iter().fold(parts[0], |low, &high| w.binary(BinaryOp::Or, low, high))
    }

    /// Where each cache line's worth of one block's words starts, from the start of the block.
    fn lines(&self, line_bytes: usize) -> Vec<i64> {
        (0..words(&self.planes) * self.width).step_by(line_bytes / WORD_BYTES).collect()
    }

    /// Asks for this block of the next panel, a little for each `tile`, so that they share the work.
    pub fn prefetch_next_panel(
        &self,
        w: &mut Writer<'_>,
        point: &Point,
        tile: Expr,
        line_bytes: usize,
    ) {
        let Some((_, blocks)) = self.reduce.axes.split_last() else { return };
        let next = point.in_first_lane(w, self.right.1)
            + volume(blocks) * words(&self.planes) * self.width;
        let line = tile % self.lines(line_bytes).len() * (line_bytes / WORD_BYTES);
        w.push(Stmt::Prefetch(w.address(self.right.0, next + line)));
    }

    /// Asks for all of the block that is so many bytes further on, which may be in a later panel.
    pub fn prefetch_ahead(
        &self,
        w: &mut Writer<'_>,
        point: &Point,
        lead_bytes: i64,
        line_bytes: usize,
    ) {
        let block_words = words(&self.planes) * self.width;
        let blocks_ahead = lead_bytes / WORD_BYTES as i64 / block_words;
        let later = point.in_first_lane(w, self.right.1) + blocks_ahead * block_words;
        for line in self.lines(line_bytes) {
            w.push(Stmt::Prefetch(w.address(self.right.0, later + line)));
        }
        for load in self.reduce.term.loads().filter(|load| is_packed(*load)) {
            let later = point.in_first_lane(w, load.indices[0]) + blocks_ahead * self.width;
            w.push(Stmt::Prefetch(w.address(load.input, later)));
        }
    }
}

/// The bits of `mask` in each byte of `words`, once those are shifted down, or up if it is negative.
fn field(w: &mut Writer<'_>, words: Var, shift: i64, mask: i64) -> Var {
    let number = |w: &mut Writer<'_>, n: i64| w.value(Rvalue::Const(n as u64), DType::U32, 1);
    let (distance, mask) = (number(w, shift.abs()), number(w, in_each_byte(mask)));
    let shifted = w.binary(if shift < 0 { BinaryOp::Shl } else { BinaryOp::Shr }, words, distance);
    w.binary(BinaryOp::And, shifted, mask)
}
