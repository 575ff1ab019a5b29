//! One task's loops, down to its steps.

use tensmith_ir::axes::{coordinates, position, volume};
use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Rvalue, Stmt};
use tensmith_ir::{DType, Expr, Reduction, Target};

use super::arguments::{Arguments, Functions, Scratch};
use super::vectors::{apply, load, number, store};
use crate::attention::find::Attention;
use crate::cpu::attention::plan::AttentionPlan;
use crate::write::{Point, Writer};

/// One task, as it is written.
pub(super) struct Task<'a> {
    pub attention: &'a Attention,
    pub arguments: &'a Arguments,
    pub plan: &'a AttentionPlan,
    pub target: &'a Target,
    pub scratch: Scratch,
    pub functions: Functions,
    pub batch: Point,
    pub first_row: Expr,
    pub rows: Expr,
    pub part: Expr,
}

/// A tile of rows against the keys of one span that any of them sees.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub height: i64,
    /// The first row in the block, and how many of the tile's exist.
    pub top: Expr,
    pub rows: Expr,
    pub span_start: Expr,
    pub first_key: Expr,
    pub end_key: Expr,
}

impl Task<'_> {
    pub fn write(&self, w: &mut Writer<'_>, height: i64) {
        let (keys, span) = (self.attention.keys, self.plan.span);
        let tiles = w.simplify(self.rows.ceil_div(height));
        let rows_from = |top: Expr| (self.rows - top).minimum(height);
        w.repeat(0, tiles * height, |w, row| self.start_row(w, row));
        w.repeat(0, tiles, |w, tile| {
            self.note_visible(w, tile, tile * height, rows_from(tile * height))
        });

        let part_keys = self.plan.part_keys.unwrap_or(keys);
        let start = w.define(self.part * part_keys, keys + 1);
        let end = w.define((start + part_keys).minimum(keys), keys + 1);
        w.repeat(0, (end - start).ceil_div(span), |w, n| {
            let span_start = w.define(start + n * span, keys);
            w.repeat(0, tiles, |w, tile| {
                let [first, last] = [0, 1].map(|n| {
                    let bound = load(w, self.scratch.visible, 2 * tile + n, DType::I64, 1);
                    let symbol = w.symbol(true);
                    w.push(Stmt::Bind(symbol, bound));
                    Expr::from(symbol)
                });
                let first_key = w.define(first.maximum(span_start), keys + 1);
                let end_key = w.define(last.minimum(span_start + span).minimum(end), keys + 1);
                let (top, rows) =
                    (tile * height, w.define(rows_from(tile * height), (height + 1).into()));
                let step = Step { height, top, rows, span_start, first_key, end_key };
                w.branch(first_key.less(end_key), |w, sees_any| {
                    if sees_any {
                        self.write_scores(w, &step);
                        w.repeat(0, rows, |w, row| self.write_weights(w, &step, row));
                        self.add_values(w, &step);
                    }
                });
            });
        });
        w.repeat(0, self.rows, |w, row| self.finish_row(w, row));
    }

    /// The attention's axes in one of the block's rows.
    pub fn row(&self, w: &mut Writer<'_>, row: Expr) -> Point {
        let axes = self.attention.row_axes();
        let row = w.define(self.first_row + row, volume(&axes));
        self.batch.and(&Point::scalar(coordinates(row, &axes)))
    }

    /// The vectors that cover `length` elements, as their starts and their lanes.
    pub fn vectors(&self, length: i64) -> Vec<(i64, usize)> {
        let starts = (0..length).step_by(self.plan.lanes as usize);
        starts.map(|start| (start, self.plan.lanes.min(length - start) as usize)).collect()
    }

    /// A tile's rows past the block's last repeat that one's query, and are never stored.
    fn start_row(&self, w: &mut Writer<'_>, row: Expr) {
        let (Scratch { queries, sums, largest, totals, .. }, lanes) =
            (&self.scratch, self.plan.lanes);
        let point = self.row(w, row.minimum(self.rows - 1));
        let query = self.arguments.queries;
        for (start, count) in self.vectors(self.attention.depth) {
            let address = w.address(query.tensor, point.at(w, query.offset) + start);
            let elements = w.value(Rvalue::Load(address, None), DType::F32, count);
            store(w, *queries, row * self.attention.depth + start, elements);
        }
        for (start, count) in self.vectors(self.attention.columns) {
            let zeros = number(w, 0.0, count);
            store(w, *sums, row * self.attention.columns + start, zeros);
        }
        let [zeros, least] = [0.0, f64::NEG_INFINITY].map(|value| number(w, value, lanes as usize));
        store(w, *totals, row * lanes, zeros);
        store(w, *largest, row * lanes, least);
    }

    fn note_visible(&self, w: &mut Writer<'_>, tile: Expr, top: Expr, rows: Expr) {
        let [none, all] =
            [0.into(), self.attention.keys].map(|e| w.value(Rvalue::Index(e), DType::I64, 1));
        let mut range = [none, all];
        if let Some(visible) = self.arguments.visible {
            range = [all, none].map(|start| w.fresh(Rvalue::Copy(start), DType::I64, 1));
            w.repeat(0, rows, |w, row| {
                let point = self.row(w, top + row);
                let [first, end] = visible.map(|own| {
                    let address = w.address(own.tensor, point.at(w, own.offset));
                    let bound = w.value(Rvalue::Load(address, None), own.dtype, 1);
                    w.value(Rvalue::Cast(bound), DType::I64, 1)
                });
                let sees_any = w.binary(BinaryOp::Lt, first, end);
                let [first, end] = [(first, none), (end, all)]
                    .map(|(own, whole)| w.ternary(Rvalue::Select, [sees_any, own, whole]));
                w.combine(Reduction::Min, range[0], first);
                w.combine(Reduction::Max, range[1], end);
            });
        }
        (0..2).for_each(|n| store(w, self.scratch.visible, 2 * tile + n, range[n]));
    }

    fn finish_row(&self, w: &mut Writer<'_>, row: Expr) {
        let (attention, result, lanes) =
            (self.attention, self.arguments.first_result, self.plan.lanes);
        let point = self.row(w, row);
        let place =
            point.at(w, position(&attention.axes)) * self.plan.parts(attention.keys) + self.part;
        let totals = load(w, self.scratch.totals, row * lanes, DType::F32, lanes as usize);
        let total = w.value(Rvalue::Reduce(Reduction::Sum, totals), DType::F32, 1);
        if self.plan.part_keys.is_some() {
            let largest = load(w, self.scratch.largest, row * lanes, DType::F32, 1);
            w.push(Stmt::Store(w.address(result + 1, place), largest, None));
            w.push(Stmt::Store(w.address(result + 2, place), total, None));
        }
        for (start, count) in self.vectors(attention.columns) {
            let mut sums =
                load(w, self.scratch.sums, row * attention.columns + start, DType::F32, count);
            if self.plan.part_keys.is_none() {
                let [reciprocal, is_kept] = [&self.functions.reciprocal, &self.functions.is_kept]
                    .map(|formula| apply(w, formula, total));
                let operands =
                    [is_kept, w.binary(BinaryOp::Mul, sums, reciprocal), number(w, 0.0, count)];
                sums = w.ternary(Rvalue::Select, operands);
            }
            w.push(Stmt::Store(w.address(result, place * attention.columns + start), sums, None));
        }
    }
}
