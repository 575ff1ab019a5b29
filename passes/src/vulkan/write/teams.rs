//! Maps, reductions and stencils. In one *round*, each team of a workgroup computes one step of results:
//!
//! ```text
//! for every team's size-th step of the terms, from the member's number on:
//!     total += the terms of that step, and of the axes that are written out
//! combine the members' totals
//! the first member stores the element
//! ```

use tensmith_ir::axes::{Axis, coordinates, volume};
use tensmith_ir::fused::{Reduce, Stage};
use tensmith_ir::symbols::Role;
use tensmith_ir::tir::{Rvalue, Var};
use tensmith_ir::{Expr, MAX_RANK};

use super::combine::Seats;
use crate::vulkan::plan::Team;
use crate::vulkan::walk::Walk;
use crate::write::{Point, Writer};

pub(super) struct Teams {
    stage: Stage,
    /// How many of its axes are given from outside.
    outer_axes: usize,
    team: Team,
}

/// `point` with each value of some short axes.
fn written_out(point: &Point, axes: &[Axis]) -> Vec<Point> {
    let count = volume(axes).as_const().unwrap_or(0);
    (0..count).map(|n| point.and(&Point::scalar(coordinates(n.into(), axes)))).collect()
}

impl Teams {
    pub fn new(stage: &Stage, outer_axes: usize, team: Team) -> Self {
        let mut stage = stage.clone();
        // Neighbours are written out side by side, and equal loads are written once.
        if team.neighbours > 1 {
            let (at, inner) = (stage.axes.len() - 2, Role::SplitAxis.size(MAX_RANK));
            let (axis, extent) = stage.axes[at];
            stage.axes[at].1 = extent / team.neighbours;
            stage.unrolled.push((inner, team.neighbours.into()));
            stage.replace_axes(&[(axis, axis * team.neighbours + inner)]);
        }
        Self { stage, outer_axes, team }
    }

    fn results(&self) -> Walk<'_> {
        let lanes = if self.team.is_along_terms { 1 } else { self.team.lanes };
        Walk { axes: &self.stage.axes[self.outer_axes..], lanes }
    }

    /// How many rounds all results take.
    pub fn rounds(&self, w: &Writer<'_>) -> Expr {
        self.results().steps().ceil_div(w.invocations() / self.team.size)
    }

    pub fn write_round(&self, w: &mut Writer<'_>, outer: &Point, round: Expr) {
        let (stage, results, seats) = (&self.stage, self.results(), Seats::new(w, self.team));
        let number = round * seats.teams + seats.team;
        let exists = number.less(results.steps());
        let (Some(reduce), 2..) = (&stage.reduce, self.team.size) else {
            return w.when(exists, |w| {
                for point in written_out(&results.point(w, outer, number), &stage.unrolled) {
                    let total = stage.reduce.as_ref().map(|reduce| {
                        let total = w.new_total(reduce, self.team.lanes as usize);
                        self.add_terms(w, reduce, &point, 0.into(), total);
                        self.own_total(w, reduce, total)
                    });
                    w.store(stage, &point, total);
                }
            });
        };
        let total = w.new_total(reduce, self.team.lanes as usize);
        w.when(exists, |w| {
            let point = results.point(w, outer, number);
            self.add_terms(w, reduce, &point, seats.member, total);
        });
        let own = self.own_total(w, reduce, total);
        let total = seats.combine(w, reduce.kind, own);
        w.when(exists.and(seats.member.equals(0)), |w| {
            let point = results.point(w, outer, number);
            w.store(stage, &point, Some(total));
        });
    }

    fn add_terms(
        &self,
        w: &mut Writer<'_>,
        reduce: &Reduce,
        result: &Point,
        member: Expr,
        total: Var,
    ) {
        let Team { size, is_along_terms, lanes, .. } = self.team;
        let (looped, inner) = reduce.axes.split_at(reduce.axes.len() - self.team.written_out);
        let add = |w: &mut Writer<'_>, point: &Point| {
            written_out(point, inner)
                .into_iter()
                .for_each(|point| w.accumulate(reduce, point, total));
        };
        if looped.is_empty() && size == 1 {
            return add(w, result);
        }
        let terms = Walk { axes: looped, lanes: if is_along_terms { lanes } else { 1 } };
        w.repeat(0, (terms.steps() - member).ceil_div(size), |w, trip| {
            let point = terms.point(w, result, trip * size + member);
            add(w, &point);
        });
    }

    /// What one invocation has of each of its results.
    fn own_total(&self, w: &mut Writer<'_>, reduce: &Reduce, total: Var) -> Var {
        let total = w.read(total);
        match self.team.is_along_terms && self.team.lanes > 1 {
            true => w.value(Rvalue::Reduce(reduce.kind, total), reduce.term.dtype(), 1),
            false => total,
        }
    }
}
