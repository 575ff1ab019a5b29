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
//! A last axis of a few points would leave most lanes idle. Vectors then go along the axis before it,
//! one for each of those points, and are interleaved as they are stored.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::{Body, Inst};
use tensmith_ir::tir::Var;
use tensmith_ir::{Expr, Target, symbols};

use super::needed_steps::needed_steps;
use super::prefetch::Streams;
use super::reduced_loops::Reducer;
use crate::cpu::grid::Block;
use crate::cpu::middle::Middle;
use crate::cpu::plan::MapPlan;
use crate::write::{Point, Writer};

pub(super) fn write_map(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &MapPlan,
    block: &Block,
) {
    let inside_row = &stage.axes[block.row_axes..];
    let along = inside_row[..inside_row.len() - usize::from(plan.is_interleaved)].split_last();
    let middle = along.filter(|_| plan.has_middle).and_then(|(last, _)| Middle::of(stage, last.0));
    let map = Map { target, stage, plan, block, middle: middle.as_ref() };
    for_each_row(w, stage, block, &mut |w, row| match along {
        None => map.write_points(w, std::slice::from_ref(row), &Streams::default()),
        Some((&last, between)) => w.nest(between, row, &mut |w, point| {
            map.write_last_axis(w, std::slice::from_ref(point), last);
        }),
    });
}

pub(super) fn for_each_row<'g>(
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
pub(super) struct Map<'a> {
    pub target: &'a Target,
    pub stage: &'a Stage,
    pub plan: &'a MapPlan,
    pub block: &'a Block,
    pub middle: Option<&'a Middle>,
}

impl Map<'_> {
    /// The loop of vectors, for one point of the other axes or for a set of neighbours.
    pub fn write_last_axis(&self, w: &mut Writer<'_>, points: &[Point], (axis, extent): Axis) {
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
            self.prefetch_later_rows(w, &vectors);
            let Some(middle) = self.middle else { return self.write_points(w, &vectors, &streams) };
            let first = indices[0].replace(lanes.symbol(), 0);
            let last = (first + indices.len() * lanes.count).minimum(extent) - 1;
            w.branch(points[0].at(w, middle.holds(first, last)), |w, is_straight| {
                let stage = if is_straight { &middle.stage } else { self.stage };
                Map { stage, ..*self }.write_points(w, &vectors, &streams);
            });
        });
    }

    fn prefetch_later_rows(&self, w: &mut Writer<'_>, points: &[Point]) {
        let (plan, [.., (rows, _), _]) = (&self.plan.reordered_rows, &self.stage.axes[..]) else {
            return;
        };
        if plan.tensors.is_empty() {
            return;
        }
        let streams = Streams::new(w, self.target, self.stage, &plan.tensors);
        let later = |point: &Point| {
            let mut later = point.clone();
            later.axes.iter_mut().filter(|own| own.0 == *rows).for_each(|own| own.1 += plan.lead);
            later
        };
        streams.request(w, &points.iter().map(later).collect::<Vec<_>>(), 1, &|_| 0.into());
    }

    /// Computes and stores the elements at `points`, side by side.
    pub fn write_points(&self, w: &mut Writer<'_>, points: &[Point], streams: &Streams) {
        let mut points = points.to_vec();
        let turns = self.stage.axes.last().filter(|_| self.plan.is_interleaved);
        for &(axis, extent) in self.stage.unrolled.iter().chain(turns) {
            let count = extent.as_const().unwrap_or(0);
            let copies = |point: Point| (0..count).map(move |n| point.with(axis, n));
            points = points.into_iter().flat_map(copies).collect();
        }
        streams.request(w, &points, 1, &|_| self.plan.prefetch.lead.into());
        let totals = self.write_reduction(w, &points);
        let count = turns.and_then(|(_, extent)| extent.as_const()).unwrap_or(1) as usize;
        for (n, points) in points.chunks(count).enumerate() {
            let totals = totals.get(n * count..).unwrap_or_default();
            match points {
                [point] => w.store(self.stage, point, totals.first().copied()),
                _ => w.store_interleaved(self.stage, points, totals),
            }
        }
    }

    /// The total at each point; none if the stage does not reduce.
    fn write_reduction(&self, w: &mut Writer<'_>, points: &[Point]) -> Vec<Var> {
        let Some(reduce) = &self.stage.reduce else { return Vec::new() };
        let lanes: Vec<usize> = points.iter().map(|point| point.lanes.count).collect();
        let axes = needed_steps(w, reduce, points);
        Reducer { reduce, plan: self.plan.loops }.write(w, &axes, &lanes, &|w, tap, totals| {
            for (point, &total) in points.iter().zip(totals) {
                w.accumulate(reduce, point.and(tap), total);
            }
        })
    }
}
