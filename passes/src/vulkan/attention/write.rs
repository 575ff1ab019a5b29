//! The loops of an attention's workgroup: a block of rows that share their keys, against all of those
//! or one part. A few neighbouring invocations look after each row's softmax.
//!
//! ```text
//! for each span of keys that any of the rows sees:
//!     weights = keys x queries, in shared memory
//!     for each row: the score's formula, the new largest, and weights = exp(score - largest)
//!     sums = sums * exp(old largest - new largest) + weights x values
//! store the sums over their row's total, or all three for merging
//! ```

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Group, TOTAL};
use tensmith_ir::scalar::{Access, BinaryOp, Body};
use tensmith_ir::tir::{BufferId, Kernel, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Reduction, Result, Scalar, Scope, Target};

use super::plan::{AttentionPlan, DEPTH_PART, SPAN};
use crate::attention::find::{Attention, column, depth, key};
use crate::attention::merge::origin;
use crate::legalize::{exp_of_distance, legalize};
use crate::vulkan::indices::cheapened;
use crate::vulkan::plan::Reading;
use crate::vulkan::plan::data::{INVOCATIONS, SIDE};
use crate::vulkan::walk::{VECTOR, Walk};
use crate::vulkan::write::tile::{Factor, Totals, deposit, pitch};
use crate::write::{Effort, Point, Writer};

/// An attention's formulas, on the kernel's tensors.
pub(super) struct Formulas {
    pub query: Body,
    pub key: Body,
    pub value: Body,
    pub score: Body,
    /// The tensors with the first key that a row sees and the end of those, and the row's offset there.
    pub visible: Option<([usize; 2], Expr)>,
    pub first_result: usize,
}

struct Task<'a> {
    attention: &'a Attention,
    formulas: &'a Formulas,
    plan: &'a AttentionPlan,
    /// Formulas of one number, which they read as [`TOTAL`].
    exp: Body,
    origin: Body,
    is_kept: Body,
    batch: Point,
    row_axes: Vec<Axis>,
    /// The numbers of the block of rows and of the part of the keys.
    block: Expr,
    part: Expr,
    /// The row whose softmax the invocation works on, which of how many it is there, and its own
    /// largest score and total so far.
    row: Expr,
    member: Expr,
    members: i64,
    largest: Var,
    total: Var,
    sums: Totals,
    /// In shared memory: `[key, row]`, a number for each invocation, and one for each row.
    weights: BufferId,
    offers: BufferId,
    by_row: BufferId,
}

fn number(w: &mut Writer<'_>, value: f64) -> Var {
    w.fresh(Rvalue::Const(DType::F32.encode(value)), DType::F32, 1)
}

fn apply(w: &mut Writer<'_>, formula: &Body, x: Var) -> Var {
    w.evaluate(formula, &Point::default(), Some(x))
}

/// This maximum drops a NaN, which is quicker. Its weight is NaN all the same.
fn larger(w: &mut Writer<'_>, so_far: Var, other: Var) -> Var {
    let is_larger = w.binary(BinaryOp::Lt, so_far, other);
    w.ternary(Rvalue::Select, [is_larger, other, so_far])
}

fn is_among(key: Expr, [first, end]: [Expr; 2]) -> Expr {
    key.greater_eq(first).and(key.less(end))
}

fn lanes_for(width: i64) -> i64 {
    if width % (SIDE * VECTOR) == 0 { VECTOR } else { 1 }
}

pub(super) fn kernel(
    target: &Target,
    group: &Group,
    attention: &Attention,
    formulas: &Formulas,
    plan: &AttentionPlan,
) -> Result<Kernel> {
    let function = |formula: &dyn for<'s> Fn(Scalar<'s>) -> Scalar<'s>| {
        let scope = Scope::default();
        let x = scope.read(Access {
            input: TOTAL,
            indices: &[],
            guard: true.into(),
            dtype: DType::F32,
        });
        legalize(&scope.finish(formula(x))?, target)
    };
    let mut writer = Writer::for_workgroups(group, INVOCATIONS);
    let (w, batch_axes, row_axes) = (&mut writer, attention.batch_axes(), attention.row_axes());
    let (blocks, parts) =
        (volume(&row_axes).ceil_div(plan.rows), plan.parts(attention.keys).unwrap_or(1.into()));
    let (task, members) = (Expr::from(w.task()), INVOCATIONS / plan.rows);
    let lanes = if attention.columns % VECTOR == 0 { lanes_for(plan.columns) } else { 1 };
    let own = Task {
        attention,
        formulas,
        plan,
        exp: function(&|x| exp_of_distance(x))?,
        origin: function(&|x| origin(x))?,
        is_kept: function(&|total| attention.is_kept(total))?,
        batch: Walk { axes: &batch_axes, lanes: 1 }.point(
            w,
            &Point::default(),
            task / parts / blocks,
        ),
        row_axes: row_axes.clone(),
        block: w.define(task / parts % blocks, blocks),
        part: w.define(task % parts, parts),
        row: w.invocation() / members,
        member: w.invocation() % members,
        members,
        largest: number(w, f64::NEG_INFINITY),
        total: number(w, 0.0),
        sums: Totals::new(w, DType::F32, [plan.rows, plan.columns], lanes),
        weights: w.shared("weights", DType::F32, SPAN * pitch(plan.rows)),
        offers: w.shared("offers", DType::F32, INVOCATIONS),
        by_row: w.shared("by row", DType::F32, plan.rows),
    };
    let seen = own.seen_keys(w);
    let [first, end] = own.spans(seen);
    w.repeat(first, end, |w, span| {
        own.multiply_keys(w, span);
        own.make_weights(w, span, seen);
        own.add_values(w, span, seen);
    });
    own.store(w);

    let rows = volume(&attention.axes);
    let flops = rows * attention.keys * (2 * (attention.depth + attention.columns));
    let tasks = volume(&batch_axes) * blocks * parts;
    writer.finish("attention".to_owned(), tasks, Effort { flops, cycles: flops }).map(cheapened)
}

impl Task<'_> {
    /// Writes statements for one of the block's rows, if that exists.
    fn at_row(
        &self,
        w: &mut Writer<'_>,
        row: Expr,
        mut write: impl FnMut(&mut Writer<'_>, &Point),
    ) {
        let (rows, row) =
            (Walk { axes: &self.row_axes, lanes: 1 }, self.block * self.plan.rows + row);
        w.when(row.less(rows.steps()), |w| {
            let point = rows.point(w, &self.batch, row);
            write(w, &point);
        });
    }

    /// The first key that any of the rows sees, and the end of those. All invocations find the same.
    fn seen_keys(&self, w: &mut Writer<'_>) -> [Expr; 2] {
        let keys = self.attention.keys;
        let mut range = [0.into(), keys];
        if let Some((tensors, offset)) = self.formulas.visible {
            let [none, all] = range.map(|e| w.value(Rvalue::Index(e), DType::I32, 1));
            let seen = [all, none].map(|start| w.fresh(Rvalue::Copy(start), DType::I32, 1));
            w.repeat(0, self.plan.rows, |w, row| {
                self.at_row(w, row, |w, point| {
                    let [first, end] = tensors.map(|tensor| {
                        let address = w.address(tensor, point.at(w, offset));
                        w.value(Rvalue::Load(address, None), DType::I32, 1)
                    });
                    let sees_any = w.binary(BinaryOp::Lt, first, end);
                    let [first, end] = [(first, none), (end, all)]
                        .map(|(own, whole)| w.ternary(Rvalue::Select, [sees_any, own, whole]));
                    w.combine(Reduction::Min, seen[0], first);
                    w.combine(Reduction::Max, seen[1], end);
                });
            });
            // After a fault in an earlier kernel, those tensors could hold anything.
            range = seen.map(|bound| {
                let bound = w.read(bound);
                let bound = w.binary(BinaryOp::Max, bound, none);
                let bound = w.value(Rvalue::Cast(bound), DType::I64, 1);
                let bound = w.bind_size(bound);
                w.define(bound.minimum(keys), keys + 1)
            });
        }
        range
    }

    /// The first span to go through, and the end of those.
    fn spans(&self, seen: [Expr; 2]) -> [Expr; 2] {
        let [first, end] = [seen[0] / SPAN, seen[1].ceil_div(SPAN)];
        match self.plan.part_spans {
            Some(each) => [first.maximum(self.part * each), end.minimum((self.part + 1) * each)],
            None => [first, end],
        }
    }

    fn factor<'f>(
        &self,
        formula: &'f Body,
        axes: &'f [Axis],
        terms: &[Axis],
        width: i64,
        tile: Expr,
    ) -> Factor<'f> {
        let all = [&self.attention.axes[..], axes, terms].concat();
        Factor { formula, axes, width, tile, reading: Reading::choose(formula, axes, terms, &all) }
    }

    fn multiply_keys(&self, w: &mut Writer<'_>, span: Expr) {
        let (keys, terms) =
            ([(key(), self.attention.keys)], [(depth(), self.attention.depth.into())]);
        let factors = [
            self.factor(&self.formulas.key, &keys, &terms, SPAN, span),
            self.factor(&self.formulas.query, &self.row_axes, &terms, self.plan.rows, self.block),
        ];
        let products =
            Totals::new(w, DType::F32, [SPAN, self.plan.rows], lanes_for(self.plan.rows));
        products.add_product(w, factors, &self.batch, &terms, DEPTH_PART);
        products.put(w, self.weights);
        w.push(Stmt::Barrier);
    }

    /// A loop over the invocation's keys of a span, each with the place of its weight.
    fn for_own_keys(&self, w: &mut Writer<'_>, mut write: impl FnMut(&mut Writer<'_>, Expr, Expr)) {
        w.repeat(0, SPAN / self.members, |w, trip| {
            let key = trip * self.members + self.member;
            write(w, key, key * pitch(self.plan.rows) + self.row);
        });
    }

    /// What all of a row's members offer, combined.
    fn gather(
        &self,
        w: &mut Writer<'_>,
        own: Var,
        combine: fn(&mut Writer<'_>, Var, Var) -> Var,
    ) -> Var {
        w.put(self.offers, w.invocation(), own);
        w.push(Stmt::Barrier);
        let all: Vec<Var> = (0..self.members)
            .map(|n| w.fetch(self.offers, self.row * self.members + n, 1))
            .collect();
        all[1..].iter().fold(all[0], |so_far, &other| combine(w, so_far, other))
    }

    fn make_weights(&self, w: &mut Writer<'_>, span: Expr, seen: [Expr; 2]) {
        let before = w.read(self.largest);
        self.for_own_keys(w, |w, in_span, place| {
            let (score, position) = (number(w, f64::NEG_INFINITY), span * SPAN + in_span);
            w.when(position.less(self.attention.keys).and(is_among(position, seen)), |w| {
                self.at_row(w, self.row, |w, point| {
                    let product = w.fetch(self.weights, place, 1);
                    let own = w.evaluate(
                        &self.formulas.score,
                        &point.with(key(), position),
                        Some(product),
                    );
                    w.push(Stmt::Assign(score, own));
                });
            });
            let (score, so_far) = (w.read(score), w.read(self.largest));
            w.put(self.weights, place, score);
            let largest = larger(w, so_far, score);
            w.push(Stmt::Assign(self.largest, largest));
        });
        let own = w.read(self.largest);
        let largest = self.gather(w, own, larger);
        w.push(Stmt::Assign(self.largest, largest));

        let origin = apply(w, &self.origin, largest);
        let weight = |w: &mut Writer<'_>, score: Var| {
            let distance = w.binary(BinaryOp::Sub, score, origin);
            apply(w, &self.exp, distance)
        };
        let scale = weight(w, before);
        w.combine(Reduction::Product, self.total, scale);
        w.when(self.member.equals(0), |w| w.put(self.by_row, self.row, scale));
        self.for_own_keys(w, |w, _, place| {
            let score = w.fetch(self.weights, place, 1);
            let own = weight(w, score);
            w.put(self.weights, place, own);
            w.combine(Reduction::Sum, self.total, own);
        });
        w.push(Stmt::Barrier);
    }

    fn add_values(&self, w: &mut Writer<'_>, span: Expr, seen: [Expr; 2]) {
        let AttentionPlan { columns: width, values_at_once: length, .. } = *self.plan;
        let (keys, columns) =
            ([(key(), self.attention.keys)], [(column(), self.attention.columns.into())]);
        let values = self.factor(&self.formulas.value, &columns, &keys, width, 0.into());
        let shared = w.shared("right", DType::F32, length * pitch(width));
        self.sums.scale(w, self.by_row);
        w.repeat(0, SPAN / length, |w, part| {
            let held =
                values.read(w, &self.batch, &keys, [span * (SPAN / length) + part, length.into()]);
            // A weight of 0 would not keep a NaN out.
            deposit(w, shared, &held, |key| is_among(key, seen));
            w.push(Stmt::Barrier);
            self.sums.multiply(w, [self.weights, shared], part * length, length);
            w.push(Stmt::Barrier);
        });
    }

    fn store(&self, w: &mut Writer<'_>) {
        let (attention, result, parts) =
            (self.attention, self.formulas.first_result, self.plan.parts(self.attention.keys));
        let place = |w: &Writer<'_>, point: &Point| {
            point.at(w, position(&attention.axes)) * parts.unwrap_or(1.into()) + self.part
        };
        let own = w.read(self.total);
        let total = self.gather(w, own, |w, a, b| w.binary(BinaryOp::Add, a, b));
        w.when(self.member.equals(0), |w| match parts {
            None => w.put(self.by_row, self.row, total),
            Some(_) => self.at_row(w, self.row, |w, point| {
                for (tensor, value) in [(result + 1, w.read(self.largest)), (result + 2, total)] {
                    w.push(Stmt::Store(w.address(tensor, place(w, point)), value, None));
                }
            }),
        });
        w.push(Stmt::Barrier);
        self.sums.for_each(w, |w, [row, column], sums| {
            w.when(column.less(attention.columns), |w| {
                self.at_row(w, row, |w, point| {
                    let mut sums = sums;
                    if parts.is_none() {
                        let (total, zero, one) =
                            (w.fetch(self.by_row, row, 1), number(w, 0.0), number(w, 1.0));
                        let reciprocal = w.binary(BinaryOp::Div, one, total);
                        let operands = [
                            apply(w, &self.is_kept, total),
                            w.binary(BinaryOp::Mul, sums, reciprocal),
                            zero,
                        ];
                        sums = w.ternary(Rvalue::Select, operands);
                    }
                    let offset = w.simplify(place(w, point) * attention.columns + column);
                    w.push(Stmt::Store(w.address(result, offset), sums, None));
                });
            });
        });
    }
}
