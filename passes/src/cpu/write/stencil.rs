//! The loops of a stage that takes its last axis but one in sets of neighbours.
//!
//! Equal loads are written once, so the neighbours share the elements that their windows have in common:
//!
//! ```text
//! for each row of the block, and each point of the axes between it and the last two:
//!     for each set of neighbours:                              (the last overlaps the one before)
//!         for each vector along the last axis:
//!             for each tap: a total for each neighbour = reduce(total, term)
//!             store each neighbour's elements
//! ```
//!
//! In a transposition they share whole vectors that run across them, and exchange those in registers.
//! There the last vector overlaps the one before too, so that no square is cut short.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::Stage;
use tensmith_ir::tir::Stmt;
use tensmith_ir::{Expr, Target};

use super::map::{Map, for_each_row, write_map};
use super::prefetch::Streams;
use crate::analysis::strides::is_consecutive;
use crate::cpu::grid::Block;
use crate::cpu::interior::Interior;
use crate::cpu::plan::{MapPlan, Prefetch, StencilPlan};
use crate::write::{Point, Writer};

pub(super) fn write(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &StencilPlan,
    block: &Block,
) {
    let [between @ .., neighbours, last] = &stage.axes[block.row_axes..] else {
        return write_map(w, target, stage, &plan.map, block);
    };
    let map = Map { target, stage, plan: &plan.map, block, middle: None };
    let stencil = Stencil { map, points: plan.points, neighbours: *neighbours, last: *last };
    let interior = (plan.has_interior)
        .then(|| Interior::of(stage, neighbours.0, plan.points, &|guard| guard.uses(neighbours.0)))
        .flatten();
    let lanes = last.1.as_const().map_or(plan.map.lanes, |extent| extent.min(plan.map.lanes));
    let transposes = stage.reduce.is_none();
    let has_a_set =
        neighbours.1.greater_eq(plan.points).and(last.1.greater_eq(lanes).or(!transposes));
    for_each_row(w, stage, block, &mut |w, row| {
        w.nest(between, row, &mut |w, point| {
            w.branch(has_a_set, |w, has_a_set| match has_a_set {
                true if transposes => stencil.write_squares(w, point, lanes),
                true => stencil.write_sets(w, point, interior.as_ref()),
                // Across so few points, a vector would gather more than it has use for.
                false if transposes => {
                    let plan = &MapPlan {
                        lanes: 1,
                        vectors: 1,
                        prefetch: Prefetch::default(),
                        reordered_rows: Prefetch::default(),
                        ..plan.map
                    };
                    Stencil { points: 1, map: Map { plan, ..map }, ..stencil }
                        .write_sets(w, point, None);
                }
                false => Stencil { points: 1, ..stencil }.write_sets(w, point, None),
            });
        });
    });
}

#[derive(Clone, Copy)]
struct Stencil<'a> {
    map: Map<'a>,
    points: i64,
    neighbours: Axis,
    last: Axis,
}

/// Covers a range of an axis, which has at least `count` points, with sets of that many. `write` is
/// given the first of each.
fn in_sets(
    w: &mut Writer<'_>,
    (range, extent): (Option<(Expr, Expr)>, Expr),
    count: i64,
    write: impl FnOnce(&mut Writer<'_>, Expr),
) {
    let (start, end) = range.unwrap_or((0.into(), extent));
    w.repeat(0, (end - start).ceil_div(count), |w, set| {
        let first = w.define((start + set * count).minimum(end - count), extent - count + 1);
        write(w, first);
    });
}

impl Stencil<'_> {
    fn write_sets(&self, w: &mut Writer<'_>, point: &Point, interior: Option<&Interior>) {
        let (map, (axis, extent)) = (self.map, self.neighbours);
        in_sets(w, (map.block.neighbours, extent), self.points, |w, first| {
            let points: Vec<Point> =
                (0..self.points).map(|n| point.with(axis, first + n)).collect();
            let Some(interior) = interior else {
                return map.write_last_axis(w, &points, self.last);
            };
            w.branch(points[0].at(w, interior.condition), |w, is_inside| {
                let stage = if is_inside { &interior.stage } else { map.stage };
                Map { stage, ..map }.write_last_axis(w, &points, self.last);
            });
        });
    }

    fn write_squares(&self, w: &mut Writer<'_>, point: &Point, lanes: i64) {
        let (map, (axis, extent)) = (self.map, self.neighbours);
        in_sets(w, (map.block.neighbours, extent), self.points, |w, first| {
            in_sets(w, (map.block.columns, self.last.1), lanes, |w, column| {
                self.prefetch_next_set(w, point.with(axis, first), column, lanes);
                let lanes = w.lanes(lanes);
                let point = point.along(self.last.0, column + lanes.index(), lanes);
                let points = point.neighbours(axis, first, self.points as usize);
                map.write_points(w, &points, &Streams::default());
            });
        });
    }

    /// Each square reads a cache line of so many rows that the hardware follows none of them.
    fn prefetch_next_set(&self, w: &mut Writer<'_>, point: Point, column: Expr, lanes: i64) {
        let Map { stage, target, plan, .. } = self.map;
        for load in stage.loads().filter(|load| plan.prefetch.tensors.contains(&load.input)) {
            let offset = load.indices[0];
            let is_known = !stage.element.is_from_data(offset);
            if is_known && is_consecutive(offset, self.neighbours.0) {
                let lead = 2 * target.cache_line_bytes / load.dtype.size() - 1;
                for lane in 0..lanes {
                    let offset = point.with(self.last.0, column + lane).at(w, offset) + lead;
                    w.push(Stmt::Prefetch(w.address(load.input, offset)));
                }
            }
        }
    }
}
