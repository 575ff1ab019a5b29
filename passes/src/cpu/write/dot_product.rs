//! One step of an integer contraction that multiplies several consecutive terms in each lane.
//!
//! The left factor's terms are 32 bits together, and are copied to every lane. Packing has put the
//! same terms of each column together in the right factor.

use tensmith_ir::fused::{Reduce, is_packed};
use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{DType, DotInstruction, DotProduct};

use crate::write::{Point, Writer};

/// Adds the terms from `point` on to `total`. The term has one load on each side.
pub(super) fn accumulate(
    w: &mut Writer<'_>,
    dot: DotProduct,
    reduce: &Reduce,
    point: &Point,
    total: Var,
) {
    let (lanes, terms) = (point.lanes.count, dot.terms as usize);
    let count = lanes * terms;
    let (mut left, mut right) = (None, None);
    for load in reduce.term.loads() {
        let address = w.address(load.input, point.in_first_lane(w, load.indices[0]));
        if is_packed(load) {
            right = Some(w.value(Rvalue::Load(address, None), load.dtype, count));
        } else {
            let address = w.guarded(address, point.at(w, load.guard), terms);
            let word = w.value(Rvalue::Load(address, None), DType::I32, 1);
            let words = w.splat(word, lanes);
            left = Some(w.value(Rvalue::Bitcast(words), load.dtype, count));
        }
    }
    let (Some(left), Some(right)) = (left, right) else { return };
    let pairs = match dot.instruction {
        DotInstruction::QuadSum => {
            let before = w.read(total);
            let after = w.value(Rvalue::QuadSum(before, left, right), DType::I32, lanes);
            return w.push(Stmt::Assign(total, after));
        }
        DotInstruction::PairSumTwice => {
            let halves = w.value(Rvalue::PairSum(left, right), DType::I16, count / 2);
            Rvalue::PairSum(halves, w.value(Rvalue::Const(1), DType::I16, count / 2))
        }
        DotInstruction::PairSum => {
            Rvalue::PairSum(left, w.value(Rvalue::Cast(right), DType::I16, count))
        }
    };
    let (before, sums) = (w.read(total), w.value(pairs, DType::I32, lanes));
    let after = w.binary(reduce.kind.op(), before, sums);
    w.push(Stmt::Assign(total, after));
}
