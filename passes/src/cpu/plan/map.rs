//! The plans of a map and of a stencil.

use std::fmt::{self, Display, Formatter};

use tensmith_ir::Expr;
use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::Access;

use super::reduction::{REDUCED_VECTORS, ReducedLoops, reduced_vectors};
use super::shared::{Planner, Prefetch};
use crate::analysis::cost::cost;
use crate::analysis::strides::stride;
use crate::cpu::family::Family;
use crate::cpu::interior::Interior;
use crate::cpu::middle::Middle;
use crate::tuning::Knob;

/// Up to this cost, a formula is so short that its loop's own instructions count.
const MAX_LIGHT_COST: usize = 32;

/// The vectors in a step of such a formula.
const LIGHT_VECTORS: i64 = 2;

/// How far ahead a map with many streams asks for each: three cache lines of `f32`.
const LEAD_ELEMENTS: i64 = 48;

/// How many rows ahead a map asks for those that it takes out of order.
const LEAD_ROWS: i64 = 8;

/// With fewer vectors along an axis, few of them are in its middle.
const MIN_VECTORS_FOR_MIDDLE: i64 = 3;

/// Up to this many terms, the processor starts on the next vector while it waits for one's total.
const MAX_OVERLAPPED_TAPS: i64 = 12;

/// The numbers of neighbours whose totals fit in registers beside a window's weights. With these,
/// one divides most images' widths, or nearly does.
const WINDOW_POINTS: [i64; 3] = [4, 5, 7];

/// With fewer sets of neighbours along an axis, most of them touch its padding.
const MIN_SETS_FOR_INTERIOR: i64 = 5;

/// A stage whose vectors go along its last axis: a map, or a reduction across columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapPlan {
    /// The lanes of a vector.
    pub lanes: i64,
    /// The vectors in a step.
    pub vectors: i64,
    /// Whether they go along the last axis but one instead, one for each point of the last.
    pub is_interleaved: bool,
    /// Whether those that are clear of the axis's ends get a version with straight indices.
    pub has_middle: bool,
    /// The loops of its reduction, if it has one.
    pub loops: ReducedLoops,
    /// What is asked for ahead of time.
    pub prefetch: Prefetch,
    /// The inputs whose rows it takes out of order, and so asks for ahead of time.
    pub reordered_rows: Prefetch,
}

impl MapPlan {
    pub(super) fn choose(planner: &Planner<'_>, row_axes: usize) -> Self {
        let stage = planner.stage;
        let is_interleaved = planner.is_interleaved() && stage.axes.len() >= row_axes + 2;
        let along = stage.axes[row_axes..].iter().rev().nth(is_interleaved.into());
        let has_middle = along.is_some_and(|&(axis, extent)| {
            extent.as_const().is_none_or(|n| n >= MIN_VECTORS_FOR_MIDDLE * planner.lanes())
                && !is_interleaved
                && Middle::of(stage, axis).is_some()
        });
        let has_few_taps = planner.estimate(volume(stage.reduced_axes())) <= MAX_OVERLAPPED_TAPS;
        let costs = stage.element.insts().iter().map(|(inst, _)| cost(inst).max(1));
        let is_light = stage.unrolled.is_empty() && costs.sum::<usize>() <= MAX_LIGHT_COST;
        // On a dynamic axis, the loop for the vectors that are left would cost what is saved.
        let is_static = stage.axes.last().is_some_and(|(_, extent)| extent.as_const().is_some());
        let vectors = match &stage.reduce {
            // A wider step would leave more of the axis to the version for its ends.
            _ if is_interleaved || (has_middle && has_few_taps) => 1,
            Some(_) if planner.family == Family::Map => reduced_vectors(planner, REDUCED_VECTORS),
            Some(_) => REDUCED_VECTORS,
            None if is_light && is_static => LIGHT_VECTORS,
            None => 1,
        };
        // Each unrolled point is a stream of its own, and the hardware follows only a few.
        let prefetch = match stage.unrolled.is_empty() {
            true => Prefetch::default(),
            false => planner.prefetch(LEAD_ELEMENTS),
        };
        let (lanes, loops) = (planner.lanes(), ReducedLoops::choose(stage));
        Self {
            lanes,
            vectors,
            is_interleaved,
            has_middle,
            loops,
            prefetch,
            reordered_rows: reordered_rows(planner),
        }
    }
}

/// The hardware does not foresee the jump to the next row of a tensor whose leading axes are exchanged.
fn reordered_rows(planner: &Planner<'_>) -> Prefetch {
    let (stage, all) = (planner.stage, planner.stage.all_axes());
    // Only then does a vector have one place in a row.
    let is_plain = stage.reduce.is_none() && stage.unrolled.is_empty() && !planner.is_interleaved();
    let ([outer @ .., rows, _], true) = (&stage.axes[..], is_plain) else {
        return Prefetch::default();
    };
    let is_reordered = |load: &Access<'_>| {
        let stride_of = |&(axis, _): &Axis| stride(load.indices[0], axis, &all);
        planner.is_worth_prefetching(load.input)
            && outer.iter().map(stride_of).any(|own| 0.0 < own && own < stride_of(rows))
    };
    let tensors = stage.element.loads().filter(is_reordered).map(|load| load.input).collect();
    Prefetch { tensors, lead: LEAD_ROWS }
}

/// A map that computes several neighbours on its last axis but one together, a vector of each, so
/// that they share their loads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StencilPlan {
    /// How many neighbours.
    pub points: i64,
    /// Whether those that are clear of padding get a version without guards.
    pub has_interior: bool,
    /// The rest of the plan. Its `vectors` are for an axis with fewer points.
    pub map: MapPlan,
}

impl StencilPlan {
    pub(super) fn choose(planner: &Planner<'_>, row_axes: usize) -> Self {
        let stage = planner.stage;
        let neighbours = stage.axes[stage.axes.len() - 2];
        let mut map = MapPlan {
            has_middle: false,
            reordered_rows: Prefetch::default(),
            ..MapPlan::choose(planner, row_axes)
        };
        let usual = if stage.reduce.is_some() {
            window_points(neighbours.1)
        } else {
            let read = stage.loads().map(|load| load.input);
            map.prefetch.tensors = read.filter(|&n| planner.is_worth_prefetching(n)).collect();
            neighbours.1.as_const().map_or(map.lanes, |extent| extent.min(map.lanes))
        };
        let points = planner.choose(Knob::StencilPoints, &[1, 2, 4, 5, 7], usual);
        let has_interior = interior_pays(stage, neighbours, points);
        Self { points, has_interior, map }
    }
}

/// The number of neighbours that covers `extent` in the least time. The last set overlaps the one
/// before it, so a number that does not divide the extent computes some points twice.
fn window_points(extent: Expr) -> i64 {
    let time = |points: i64| {
        // A set costs about two for each point, and one for the loads at its edge.
        let time = extent.ceil_div(points).as_const()? * (2 * points + 1);
        // Each point also takes a register, so a larger set must save a little more to win.
        Some(time + time * points / 32)
    };
    WINDOW_POINTS.into_iter().min_by_key(|&points| time(points)).unwrap_or(WINDOW_POINTS[0])
}

fn interior_pays(stage: &Stage, (axis, extent): Axis, points: i64) -> bool {
    let is_long = extent.as_const().is_none_or(|n| n >= MIN_SETS_FOR_INTERIOR * points);
    let differs_by_lane = |e: Expr| stage.axes.last().is_some_and(|&(last, _)| e.uses(last));
    is_long
        && Interior::of(stage, axis, points, &|guard| guard.uses(axis))
            .is_some_and(|found| !found.condition.is_true() && !differs_by_lane(found.condition))
}

impl Display for MapPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} lanes a step{}", self.vectors, self.lanes, self.loops)?;
        if self.is_interleaved {
            f.write_str(", interleaved")?;
        }
        if self.has_middle {
            f.write_str(", a middle")?;
        }
        if !self.prefetch.tensors.is_empty() {
            write!(f, ", prefetches {} elements ahead", self.prefetch.lead)?;
        }
        if !self.reordered_rows.tensors.is_empty() {
            write!(f, ", prefetches {} rows ahead", self.reordered_rows.lead)?;
        }
        Ok(())
    }
}

impl Display for StencilPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { points, has_interior, map } = self;
        let interior = if *has_interior { ", an interior" } else { "" };
        write!(f, "{points} neighbours x {} lanes a step{}{interior}", map.lanes, map.loops)
    }
}
