//! One row's step of the running softmax: from its products with some keys to their weights.

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Reduction};

use super::task::{Step, Task};
use super::vectors::{apply, load, number, store};
use crate::attention::find::key;
use crate::write::{Lanes, Point, Writer};

impl Task<'_> {
    pub(super) fn write_weights(&self, w: &mut Writer<'_>, step: &Step, row: Expr) {
        let (scratch, width) = (&self.scratch, self.plan.lanes);
        let (count, point) = (width as usize, self.row(w, step.top + row));
        let (own, place) = ((step.top + row) * width, |n: Expr| {
            row * self.plan.span + n * width - step.span_start
        });

        let before = load(w, scratch.largest, own, DType::F32, count);
        let largest = w.fresh(Rvalue::Copy(before), DType::F32, count);
        let score = |w: &mut Writer<'_>, n: Expr, lanes: Lanes| {
            let products = load(w, scratch.weights, place(n), DType::F32, count);
            let scores =
                self.scores(w, &point.along(key(), n * width + lanes.index(), lanes), products);
            store(w, scratch.weights, place(n), scores);
            // This maximum drops a NaN, which is quicker. Its weight is NaN all the same.
            let so_far = w.read(largest);
            let is_larger = w.binary(BinaryOp::Lt, so_far, scores);
            let larger = w.ternary(Rvalue::Select, [is_larger, scores, so_far]);
            w.push(Stmt::Assign(largest, larger));
        };
        let (first, whole) = (step.first_key / width, step.end_key / width);
        w.repeat(first, whole, |w, n| {
            let lanes = w.lanes(width);
            score(w, n, lanes);
        });
        w.tail(step.end_key % width, width, &mut |w, lanes| score(w, whole, lanes));

        let largest = w.read(largest);
        let largest = largest_in_all_lanes(w, largest);
        store(w, scratch.largest, own, largest);
        let origin = apply(w, &self.functions.origin, largest);
        let weight = |w: &mut Writer<'_>, scores: Var| {
            let distance = w.binary(BinaryOp::Sub, scores, origin);
            apply(w, &self.functions.exp, distance)
        };
        let total = w.fresh(Rvalue::Const(0), DType::F32, count);
        w.repeat(first, step.end_key.ceil_div(width), |w, n| {
            let scores = load(w, scratch.weights, place(n), DType::F32, count);
            let weights = weight(w, scores);
            store(w, scratch.weights, place(n), weights);
            w.combine(Reduction::Sum, total, weights);
        });
        let scale = weight(w, before);
        store(w, scratch.scales, row * width, scale);
        let operands = [load(w, scratch.totals, own, DType::F32, count), scale, w.read(total)];
        let total = w.ternary(Rvalue::MulAdd, operands);
        store(w, scratch.totals, own, total);
    }

    /// The scores at `point`, and minus infinity in the lanes that it leaves out.
    fn scores(&self, w: &mut Writer<'_>, point: &Point, products: Var) -> Var {
        let scores = w.evaluate(&self.functions.score, point, Some(products));
        let hidden = number(w, f64::NEG_INFINITY, point.lanes.count);
        point.lanes.mask.map_or(scores, |mask| w.ternary(Rvalue::Select, [mask, scores, hidden]))
    }
}

/// There is no NaN among them.
fn largest_in_all_lanes(w: &mut Writer<'_>, mut values: Var) -> Var {
    let count = w.ty(values).lanes;
    for distance in (0..count.ilog2()).rev().map(|level| 1 << level) {
        let partners = (0..count).map(|lane| lane ^ distance).collect();
        let others = w.value(Rvalue::Shuffle(values, values, partners), DType::F32, count);
        let is_larger = w.binary(BinaryOp::Lt, values, others);
        values = w.ternary(Rvalue::Select, [is_larger, others, values]);
    }
    values
}
