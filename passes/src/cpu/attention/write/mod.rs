//! The loops of an attention's kernel. A task is a block of rows that share their keys, against all
//! of those or one part.
//!
//! ```text
//! copy the block's queries; its sums and totals = 0, and its largest scores = minus infinity
//! for each span of the part:
//!     for each tile of rows that sees any key of the span:
//!         scores = queries x those keys                                     (`products`)
//!         for each row: the score's formula, the new largest, and weights   (`weights`)
//!         sums = sums * exp(old largest - new largest) + weights x values   (`products`)
//! for each row: store its sums over its total, or all three for merging
//! ```

mod products;
mod weights;

use tensmith_ir::axes::{coordinates, position, volume};
use tensmith_ir::fused::{Group, TOTAL};
use tensmith_ir::scalar::{Access, BinaryOp, Body};
use tensmith_ir::tir::{Address, BufferId, Kernel, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Reduction, Result, Scalar, Scope, Target};

use super::find::Attention;
use super::merge::origin;
use super::plan::AttentionPlan;
use crate::legalize::legalize;
use crate::write::{Effort, Lanes, Point, Writer};

/// Elements of one of the kernel's tensors.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub tensor: usize,
    pub dtype: DType,
    /// In the attention's axes.
    pub offset: Expr,
}

pub(super) struct Arguments {
    /// Its offset is that of a query's first element.
    pub queries: Located,
    pub keys: Located,
    pub values: Located,
    /// The first key that a row sees, and the end of those.
    pub visible: Option<[Located; 2]>,
    pub score: Body,
    pub first_result: usize,
}

/// A block's rows in scratch memory.
struct Scratch {
    queries: BufferId,
    sums: BufferId,
    /// A vector for each row: its largest score in every lane, and its total spread over them.
    largest: BufferId,
    totals: BufferId,
    /// For each tile of rows, the first key that any sees and the end of those.
    visible: BufferId,
    /// For each row of one tile: a span of scores or weights, and a vector of what scales its sums.
    weights: BufferId,
    scales: BufferId,
}

/// Legalised formulas of one vector, which they read as [`TOTAL`].
struct Functions {
    score: Body,
    exp: Body,
    origin: Body,
    widen_key: Body,
    widen_value: Body,
    /// Of a total: what multiplies a row's sums, and whether they are kept at all.
    reciprocal: Body,
    is_kept: Body,
}

/// One task, as it is written.
struct Task<'a> {
    attention: &'a Attention,
    arguments: &'a Arguments,
    plan: &'a AttentionPlan,
    target: &'a Target,
    scratch: Scratch,
    functions: Functions,
    batch: Point,
    first_row: Expr,
    rows: Expr,
    part: Expr,
}

/// A tile of rows against the keys of one span that any of them sees.
#[derive(Clone, Copy)]
struct Step {
    height: i64,
    /// The first row in the block, and how many of the tile's exist.
    top: Expr,
    rows: Expr,
    span_start: Expr,
    first_key: Expr,
    end_key: Expr,
}

pub(super) fn kernel(
    target: &Target,
    group: &Group,
    attention: &Attention,
    arguments: &Arguments,
    plan: &AttentionPlan,
) -> Result<Kernel> {
    let mut w = Writer::new(group);
    let (batch_axes, rows) = (attention.batch_axes(), volume(&attention.row_axes()));
    let (batches, blocks, parts) =
        (volume(&batch_axes), rows.ceil_div(plan.block_rows), plan.parts(attention.keys));
    let (number, tasks) = (w.task(), batches * blocks * parts);
    w.bound(number, tasks);
    let part = w.define(number % parts, parts);
    let first_row = w.define(number / parts % blocks * plan.block_rows, rows);
    let batch = w.define(number / parts / blocks, batches);
    let task = Task {
        attention,
        arguments,
        plan,
        target,
        scratch: Scratch::new(&mut w, attention, plan),
        functions: Functions::new(target, attention, arguments)?,
        batch: Point::scalar(coordinates(batch, &batch_axes)),
        first_row,
        rows: w.define((rows - first_row).minimum(plan.block_rows), (plan.block_rows + 1).into()),
        part,
    };
    let (few_rows, few_height) = plan.few.unzip();
    w.branch(few_rows.map_or(false.into(), |few| rows.equals(few)), |w, is_few| {
        task.write(w, few_height.filter(|_| is_few).unwrap_or(plan.tile_rows));
    });

    let flops = batches * rows * attention.keys * (2 * (attention.depth + attention.columns));
    let bytes = [(arguments.keys, attention.depth), (arguments.values, attention.columns)]
        .map(|(own, length)| batches * attention.keys * length * own.dtype.size());
    let cycles = flops / (target.vector_units as i64 * plan.lanes)
        + (bytes[0] + bytes[1]) * 1000 / target.memory_bytes_per_kilocycle;
    w.finish("attention".to_owned(), tasks, Effort { flops, cycles })
}

impl Scratch {
    fn new(w: &mut Writer<'_>, attention: &Attention, plan: &AttentionPlan) -> Self {
        let height = plan.few.map_or(0, |(_, height)| height).max(plan.tile_rows);
        let rows = plan.block_rows + height;
        let mut floats = |count: i64| w.scratch(DType::F32, count.into());
        Self {
            queries: floats(rows * attention.depth),
            sums: floats(rows * attention.columns),
            largest: floats(rows * plan.lanes),
            totals: floats(rows * plan.lanes),
            weights: floats(height * plan.span),
            scales: floats(height * plan.lanes),
            visible: w.scratch(DType::I64, (2 * rows).into()),
        }
    }
}

impl Functions {
    fn new(target: &Target, attention: &Attention, arguments: &Arguments) -> Result<Self> {
        let of = |dtype: DType, formula: &dyn for<'s> Fn(Scalar<'s>) -> Scalar<'s>| {
            let scope = Scope::default();
            let x = scope.read(Access { input: TOTAL, indices: &[], guard: true.into(), dtype });
            legalize(&scope.finish(formula(x))?, target)
        };
        Ok(Self {
            score: legalize(&arguments.score, target)?,
            exp: of(DType::F32, &|x| x.exp())?,
            origin: of(DType::F32, &|x| origin(x))?,
            widen_key: of(arguments.keys.dtype, &|x| x.widen())?,
            widen_value: of(arguments.values.dtype, &|x| x.widen())?,
            reciprocal: of(DType::F32, &|total| 1.0 / total)?,
            is_kept: of(DType::F32, &|total| attention.is_kept(total))?,
        })
    }
}

impl Task<'_> {
    fn write(&self, w: &mut Writer<'_>, height: i64) {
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
    fn row(&self, w: &mut Writer<'_>, row: Expr) -> Point {
        let axes = self.attention.row_axes();
        let row = w.define(self.first_row + row, volume(&axes));
        self.batch.and(&Point::scalar(coordinates(row, &axes)))
    }

    /// The vectors that cover `length` elements, as their starts and their lanes.
    fn vectors(&self, length: i64) -> Vec<(i64, usize)> {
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

/// Reads scratch memory, which changes, so that the load is shared with no other.
fn load(w: &mut Writer<'_>, buffer: BufferId, offset: Expr, dtype: DType, lanes: usize) -> Var {
    w.fresh(Rvalue::Load(Address { buffer, offset }, None), dtype, lanes)
}

fn store(w: &mut Writer<'_>, buffer: BufferId, offset: Expr, value: Var) {
    w.push(Stmt::Store(Address { buffer, offset }, value, None));
}

fn number(w: &mut Writer<'_>, value: f64, lanes: usize) -> Var {
    w.value(Rvalue::Const(DType::F32.encode(value)), DType::F32, lanes)
}

fn apply(w: &mut Writer<'_>, formula: &Body, x: Var) -> Var {
    let lanes = Lanes { count: w.ty(x).lanes, mask: None };
    w.evaluate(formula, &Point { lanes, ..Point::default() }, Some(x))
}
