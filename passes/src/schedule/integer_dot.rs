//! Integer contractions that multiply several consecutive terms in each 32-bit lane.

use tensmith_ir::scalar::{BinaryOp, Body};
use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{DType, Target};

use super::vectorize::Point;
use super::writer::Writer;
use crate::fusion::stage::panel_column;

impl Writer {
    /// Adds `run` terms from `point` on to `total`: four products of bytes, or two of `i16` and
    /// a byte. The term has one load on each side; see [`crate::structured::integer_run`].
    pub fn accumulate_run(
        &mut self,
        target: &Target,
        term: &Body,
        point: Point,
        run: i64,
        total: Var,
    ) {
        let lanes = point.lanes.count;
        let count = lanes * run as usize;
        let (mut left, mut right) = (None, None);
        for load in term.loads() {
            let offset = point.at(self, load.indices[0]).replace(point.lanes.symbol(), 0);
            let address = self.address(load.input, offset);
            if load.indices[0].uses(panel_column()) {
                right = Some(self.value(Rvalue::Load(address, None), load.dtype, count));
            } else {
                let address = self.guarded(address, point.at(self, load.guard), run as usize);
                let word = self.value(Rvalue::Load(address, None), DType::I32, 1);
                let words = self.splat(word, lanes);
                left = Some(self.value(Rvalue::Bitcast(words), load.dtype, count));
            }
        }
        let (Some(left), Some(right)) = (left, right) else { return };
        if target.quad_sum_factors() == Some([left, right].map(|factor| self.ty(factor).dtype)) {
            let before = self.read(total);
            let after = self.value(Rvalue::QuadSum(before, left, right), DType::I32, lanes);
            return self.push(Stmt::Assign(total, after));
        }
        let pairs = match run {
            2 => Rvalue::PairSum(left, self.value(Rvalue::Cast(right), DType::I16, count)),
            _ => {
                let halves = self.value(Rvalue::PairSum(left, right), DType::I16, count / 2);
                Rvalue::PairSum(halves, self.value(Rvalue::Const(1), DType::I16, count / 2))
            }
        };
        let (before, sums) = (self.read(total), self.value(pairs, DType::I32, lanes));
        let after = self.binary(BinaryOp::Add, before, sums);
        self.push(Stmt::Assign(total, after));
    }
}
