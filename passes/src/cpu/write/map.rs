//! The loops of a stage whose vectors go along its last axis.
//!
//! A map, or a reduction across columns:
//!
//! ```text
//! for each row of the block, and each point of the axes between it and the last:
//!     for each step of a few vectors along the last axis, then single vectors, then a tail:
//!         for each tap: totals = reduce(totals, terms)         (if it reduces)
//!         store the elements, for every point of the unrolled axes
//! ```
//!
//! A stencil takes its last axis but one in sets of neighbours. Equal loads are written once, so
//! the neighbours share the elements that their windows have in common:
//!
//! ```text
//! for each row of the block, and each point of the axes between it and the last two:
//!     for each set of neighbours:                              (the last overlaps the one before)
//!         for each vector along the last axis:
//!             for each tap: a total for each neighbour = reduce(total, term)
//!             store each neighbour's elements
//! ```

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::{Body, Inst};
use tensmith_ir::tir::Var;
use tensmith_ir::{Expr, Target, symbols};

use super::prefetch::Streams;
use super::reduced_loops::Reducer;
use crate::cpu::grid::Block;
use crate::cpu::interior::Interior;
use crate::cpu::plan::{MapPlan, StencilPlan};
use crate::write::{Point, Writer};

pub(super) fn write_map(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &MapPlan,
    block: &Block,
) {
    let map = Map { target, stage, plan, block };
    for_each_row(w, stage, block, &mut |w, row| match stage.axes[block.row_axes..].split_last() {
        None => map.write_points(w, std::slice::from_ref(row), &Streams::default()),
        Some((&last, between)) => w.nest(between, row, &mut |w, point| {
            map.write_last_axis(w, std::slice::from_ref(point), last);
        }),
    });
}

pub(super) fn write_stencil(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &StencilPlan,
    block: &Block,
) {
    let [between @ .., (axis, extent), last] = &stage.axes[block.row_axes..] else {
        return write_map(w, target, stage, &plan.map, block);
    };
    let (axis, extent, map) = (*axis, *extent, Map { target, stage, plan: &plan.map, block });
    let interior = (plan.has_interior)
        .then(|| Interior::of(stage, axis, plan.points, &|guard| guard.uses(axis)))
        .flatten();
    let write_sets = |w: &mut Writer<'_>,
                      point: &Point,
                      count: i64,
                      interior: Option<&Interior>| {
        w.repeat(0, extent.ceil_div(count), |w, set| {
            let first = w.define((set * count).minimum(extent - count), extent - count + 1);
            let points: Vec<Point> = (0..count).map(|n| point.with(axis, first + n)).collect();
            let Some(interior) = interior else { return map.write_last_axis(w, &points, *last) };
            w.branch(points[0].at(w, interior.condition), |w, is_inside| {
                let stage = if is_inside { &interior.stage } else { stage };
                Map { stage, ..map }.write_last_axis(w, &points, *last);
            });
        });
    };
    for_each_row(w, stage, block, &mut |w, row| {
        w.nest(between, row, &mut |w, point| {
            w.branch(extent.greater_eq(plan.points), |w, has_a_set| match has_a_set {
                true => write_sets(w, point, plan.points, interior.as_ref()),
                false => write_sets(w, point, 1, None),
            });
        });
    });
}

fn for_each_row<'g>(
    w: &mut Writer<'g>,
    stage: &Stage,
    block: &Block,
    write: &mut dyn FnMut(&mut Writer<'g>, &Point),
) {
    // Each side knows the choice, and so computes only its own formula.
    let choice = choice_by_sizes(&stage.element).unwrap_or(true.into());
    w.branch(choice, |w, _| {
        w.repeat(0, block.rows, |w, row| {
            let point = block.row(w, stage, row);
            write(w, &point);
        });
    });
}

/// A condition that picks between two formulas, and is the same for all elements.
fn choice_by_sizes(body: &Body) -> Option<Expr> {
    body.insts().iter().find_map(|(inst, _)| {
        let Inst::Select(condition, ..) = *inst else { return None };
        let Inst::Index(condition) = body.insts()[condition].0 else { return None };
        symbols::is_uniform(condition).then_some(condition)
    })
}

#[derive(Clone, Copy)]
struct Map<'a> {
    target: &'a Target,
    stage: &'a Stage,
    plan: &'a MapPlan,
    block: &'a Block,
}

impl Map<'_> {
    /// The loop of vectors, for one point of the other axes or for a set of neighbours.
    fn write_last_axis(&self, w: &mut Writer<'_>, points: &[Point], (axis, extent): Axis) {
        // Neighbours are side by side already.
        let vectors = if points.len() == 1 { self.plan.vectors } else { 1 };
        let streams = Streams::new(w, self.target, self.stage, &self.plan.prefetch.tensors);
        let span = w.span(extent, self.plan.lanes, vectors);
        let range = self.block.columns.unwrap_or((0.into(), extent));
        w.vector_loop(range, span, &mut |w, indices, lanes| {
            let mut vectors = Vec::new();
            for point in points {
                vectors.extend(indices.iter().map(|&index| point.along(axis, index, lanes)));
            }
            self.write_points(w, &vectors, &streams);
        });
    }

    /// Computes and stores the elements at `points`, side by side.
    fn write_points(&self, w: &mut Writer<'_>, points: &[Point], streams: &Streams) {
        let mut points = points.to_vec();
        for &(axis, extent) in &self.stage.unrolled {
            let count = extent.as_const().unwrap_or(0);
            let copies = |point: Point| (0..count).map(move |n| point.with(axis, n));
            points = points.into_iter().flat_map(copies).collect();
        }
        streams.request(w, &points, 1, &|_| self.plan.prefetch.lead.into());
        let totals = self.write_reduction(w, &points);
        for (n, point) in points.iter().enumerate() {
            w.store(self.stage, point, totals.get(n).copied());
        }
    }

    /// The total at each point; none if the stage does not reduce.
    fn write_reduction(&self, w: &mut Writer<'_>, points: &[Point]) -> Vec<Var> {
        let Some(reduce) = &self.stage.reduce else { return Vec::new() };
        let lanes: Vec<usize> = points.iter().map(|point| point.lanes.count).collect();
        Reducer { reduce, plan: self.plan.loops }.write(
            w,
            &reduce.axes,
            &lanes,
            &|w, tap, totals| {
                for (point, &total) in points.iter().zip(totals) {
                    w.accumulate(reduce, point.and(tap), total);
                }
            },
        )
    }
}
