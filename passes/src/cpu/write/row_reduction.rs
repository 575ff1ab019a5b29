//! The loops of a reduction whose vectors go along its last reduced axis.
//!
//! ```text
//! for each row of the block, and each point of the other parallel axes:
//!     a few vectors of totals = identity
//!     for each point of the other reduced axes:
//!         for each step of a few vectors along the last reduced axis, then the rest:
//!             each total = reduce(total, its vector of terms)
//!     combine the vectors, and then their lanes
//!     store the element
//! ```
//!
//! For a short row, combining the lanes is most of the work. So the totals of as many rows as there are
//! lanes wait in scratch memory, and are combined together.

use tensmith_ir::fused::{Reduce, Stage};
use tensmith_ir::tir::{Address, Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Sym};

use super::reduced_loops::Reducer;
use crate::cpu::grid::Block;
use crate::cpu::plan::RowReductionPlan;
use crate::write::{Point, Span, Writer};

pub(super) fn write(w: &mut Writer<'_>, stage: &Stage, plan: &RowReductionPlan, block: &Block) {
    let Some(reduce) = &stage.reduce else { return };
    let Some((&(axis, extent), outer_axes)) = reduce.axes.split_last() else { return };
    let reducer = Reducer { reduce, plan: plan.loops };
    let span = w.span(extent, plan.lanes, plan.vectors);
    // A tail of known length has lanes of its own, and so a total of its own.
    let tail = span.left.as_const().filter(|&left| left > 0);
    let whole = (0..plan.vectors).map(|_| plan.lanes);
    let lanes: Vec<usize> = whole.chain(tail).map(|count| count as usize).collect();

    let is_short = extent.less_eq(plan.lanes).and(
        plan.has_short_rows && extent.as_const().is_none() && block.row_axes == stage.axes.len(),
    );
    w.branch(is_short, |w, is_short| {
        if is_short {
            return write_short_rows(w, stage, reduce, plan.lanes, block);
        }
        w.repeat(0, block.rows, |w, row| {
            let row = block.row(w, stage, row);
            w.nest(&stage.axes[block.row_axes..], &row, &mut |w, point| {
                let totals = reducer.write(w, outer_axes, &lanes, &|w, outer, totals| {
                    add_last_axis(w, reducer, &point.and(outer), (axis, span), totals);
                });
                let (whole, tail) = totals.split_at(plan.vectors as usize);
                let total = combine_all(w, reduce, whole, tail.first().copied());
                w.store(stage, point, Some(total));
            });
        });
    });
}

/// The version for rows that fit in one vector.
fn write_short_rows(w: &mut Writer<'_>, stage: &Stage, reduce: &Reduce, width: i64, block: &Block) {
    let ((axis, extent), dtype, count) = (reduce.axes[0], reduce.term.dtype(), width as usize);
    let buffer = w.scratch(dtype, (width * width).into());
    let at = |offset: Expr| Address { buffer, offset };
    w.repeat(0, block.rows.ceil_div(width), |w, set| {
        let rows = w.define((block.rows - set * width).minimum(width), (width + 1).into());
        // The rows that the last set lacks have no terms.
        w.repeat(0, width, |w, row| {
            let total = w.new_total(reduce, count);
            w.tail(row.less(rows).select(extent, 0), width, &mut |w, lanes| {
                let point = block.row(w, stage, set * width + row);
                w.accumulate(reduce, point.along(axis, lanes.index(), lanes), total);
            });
            w.push(Stmt::Store(at(row * width), total, None));
        });
        let load = |row: i64| w.fresh(Rvalue::Load(at((row * width).into()), None), dtype, count);
        let vectors: Vec<Var> = (0..width).map(load).collect();
        let totals = w.total_of_each(reduce.kind.op(), &vectors);
        w.push(Stmt::Store(at(0.into()), totals, None));
        w.repeat(0, rows, |w, row| {
            let (total, point) = (
                w.fresh(Rvalue::Load(at(row), None), dtype, 1),
                block.row(w, stage, set * width + row),
            );
            w.store(stage, &point, Some(total));
        });
    });
}

/// Adds all terms along the last reduced axis to `totals`.
fn add_last_axis(
    w: &mut Writer<'_>,
    reducer: Reducer<'_>,
    point: &Point,
    (axis, span): (Sym, Span),
    totals: &[Var],
) {
    let add_range = |w: &mut Writer<'_>, range: (Expr, Expr), totals: &[Var]| {
        w.vector_loop(range, span, &mut |w, indices, lanes| {
            let is_short_tail = lanes.count != span.width as usize;
            let totals = if is_short_tail { &totals[totals.len() - 1..] } else { totals };
            for (&index, &total) in indices.iter().zip(totals) {
                w.accumulate(reducer.reduce, point.along(axis, index, lanes), total);
            }
        });
    };
    let (extent, step) = (span.extent, span.width * span.vectors);
    let Some(steps_per_part) = reducer.plan.partial_sums(extent / step) else {
        return add_range(w, (0.into(), extent), totals);
    };
    let length = step * steps_per_part;
    w.repeat(0, extent.ceil_div(length), |w, part| {
        let range = (part * length, ((part + 1) * length).minimum(extent));
        reducer.in_partial_sums(w, totals, |w, partial| add_range(w, range, partial));
    });
}

/// One number from the totals of the whole vectors and of the tail.
fn combine_all(w: &mut Writer<'_>, reduce: &Reduce, whole: &[Var], tail: Option<Var>) -> Var {
    let op = reduce.kind.op();
    let vector = whole[1..].iter().fold(whole[0], |so_far, &total| w.binary(op, so_far, total));
    let mut across_lanes = |var: Var| match w.ty(var).lanes {
        1 => var,
        _ => w.value(Rvalue::Reduce(reduce.kind, var), reduce.term.dtype(), 1),
    };
    let (total, tail) = (across_lanes(vector), tail.map(across_lanes));
    tail.map_or(total, |tail| w.binary(op, total, tail))
}
