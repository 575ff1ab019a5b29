//! The loops over a reduction's axes. Short ones are written out. A long sum of floats is added up
//! in parts, so that small terms are not lost against a large total:
//!
//! ```text
//! totals = 0
//! for each part of the axis:
//!     partial = 0
//!     for each step of the part: partial += term
//!     totals += partial
//! ```

use tensmith_ir::Expr;
use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::Reduce;
use tensmith_ir::tir::Var;

use crate::cpu::plan::ReducedLoops;
use crate::write::{Point, Writer};

/// Adds the terms at one point of the reduced axes to these totals.
type Step<'a> = &'a dyn Fn(&mut Writer<'_>, &Point, &[Var]);

#[derive(Clone, Copy)]
pub(super) struct Reducer<'a> {
    pub reduce: &'a Reduce,
    pub plan: ReducedLoops,
}

impl Reducer<'_> {
    /// Runs `step` over `axes`, on totals with these numbers of lanes. Gives their final values.
    pub fn write(
        &self,
        w: &mut Writer<'_>,
        axes: &[Axis],
        lanes: &[usize],
        step: Step<'_>,
    ) -> Vec<Var> {
        let totals: Vec<Var> = lanes.iter().map(|&lanes| w.new_total(self.reduce, lanes)).collect();
        self.loops(w, axes, &Point::default(), &totals, step);
        totals.into_iter().map(|total| w.read(total)).collect()
    }

    /// Runs `write` on totals of its own, and adds those to `totals`.
    pub fn in_partial_sums(
        &self,
        w: &mut Writer<'_>,
        totals: &[Var],
        write: impl FnOnce(&mut Writer<'_>, &[Var]),
    ) {
        let partial: Vec<Var> =
            totals.iter().map(|&total| w.new_total(self.reduce, w.ty(total).lanes)).collect();
        write(w, &partial);
        for (&total, part) in totals.iter().zip(partial) {
            w.combine(self.reduce.kind, total, part);
        }
    }

    fn loops(
        &self,
        w: &mut Writer<'_>,
        axes: &[Axis],
        point: &Point,
        totals: &[Var],
        step: Step<'_>,
    ) {
        let Some((&(axis, extent), inner_axes)) = axes.split_first() else {
            return step(w, point, totals);
        };
        let inner = |w: &mut Writer<'_>, index: Expr, totals: &[Var]| {
            self.loops(w, inner_axes, &point.with(axis, index), totals, step);
        };
        let steps = volume(axes);
        let is_short =
            steps.as_const().is_some_and(|n| (1..=self.plan.unrolled_steps).contains(&n));
        if let Some(count) = extent.as_const().filter(|_| is_short) {
            return (0..count).for_each(|index| inner(w, index.into(), totals));
        }
        let Some(steps_per_part) = self.plan.partial_sums(steps) else {
            return w.repeat(0, extent, |w, index| inner(w, index, totals));
        };
        // A part is as many points of this axis as have that many steps inside them, or one.
        let inner_steps = volume(inner_axes).as_const();
        let length = inner_steps.map_or(1, |steps| (steps_per_part / steps.max(1)).max(1));
        w.repeat(0, extent.ceil_div(length), |w, part| {
            let end = if length == 1 { part + 1 } else { ((part + 1) * length).minimum(extent) };
            self.in_partial_sums(w, totals, |w, partial| {
                w.repeat(part * length, end, |w, index| inner(w, index, partial));
            });
        });
    }
}
