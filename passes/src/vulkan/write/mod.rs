//! Writes the loops of a workgroup as a plan describes them, and makes no choice.
//!
//! ```text
//! a chain: each workgroup is a row         anything else: each stage has workgroups of its own
//!     for each stage:                          its part of the results, by teams, a tile or a square
//!         its results in that row, by teams
//!         barrier
//! ```

mod combine;
mod contraction;
mod squares;
mod teams;
pub(super) mod tile;

use indexmap::IndexSet;
use tensmith_ir::axes::{coordinates, volume};
use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::tir::{Kernel, Stmt};
use tensmith_ir::{Expr, Result};

use super::indices::cheapened;
use super::plan::{Case, DevicePlan, Schedule, StagePlan};
use super::product::Product;
use super::walk::VECTOR;
use crate::write::{Effort, Point, Writer};
use teams::Teams;

/// `stages` are the group's, unpacked and legalised.
pub(super) fn kernel(group: &Group, stages: &[Stage], plan: &DevicePlan) -> Result<Kernel> {
    let mut w = Writer::for_workgroups(group, plan.invocations);
    let mut tasks = Expr::from(0);
    match (group.rows, stages) {
        (Some(rows), _) => tasks = chain(&mut w, stages, plan, rows),
        (None, [only]) => tasks = by_itself(&mut w, only, &plan.stages[0]),
        (None, _) => {
            for (stage, plan) in stages.iter().zip(&plan.stages) {
                tasks += w.tasks_from(tasks, |w| by_itself(w, stage, plan));
            }
        }
    }
    let families: IndexSet<&str> = plan.stages.iter().map(|stage| stage.family).collect();
    w.finish(Vec::from_iter(families).join("+"), tasks, Effort::of(group, 1)).map(cheapened)
}

/// Writes a stage by each of its schedules, and gives the number that `write` gave for the right one.
fn by_case(
    w: &mut Writer<'_>,
    stage: &Stage,
    plan: &StagePlan,
    mut write: impl FnMut(&mut Writer<'_>, Schedule) -> Expr,
) -> Expr {
    let (case, special) = plan.special.unzip();
    let applies = match case {
        None => false.into(),
        Some(Case::WholeVectors) => {
            stage.axes.last().map_or(false.into(), |last| (last.1 % VECTOR).equals(0))
        }
        Some(Case::FewTerms(most)) => volume(stage.reduced_axes()).less_eq(most),
        Some(Case::FewRows(most)) => {
            Product::of(stage).map_or(false.into(), |own| volume(&own.rows).less_eq(most))
        }
    };
    let (applies, mut numbers) = (w.simplify(applies), [Expr::from(0); 2]);
    w.branch(applies, |w, is_special| {
        numbers[usize::from(is_special)] =
            write(w, special.filter(|_| is_special).unwrap_or(plan.usual));
    });
    applies.select(numbers[1], numbers[0])
}

/// Gives the number of tasks, here and below.
fn by_itself(w: &mut Writer<'_>, stage: &Stage, plan: &StagePlan) -> Expr {
    by_case(w, stage, plan, |w, schedule| match (schedule, Product::of(stage)) {
        (Schedule::Teams(team), _) => {
            let teams = Teams::new(stage, 0, team);
            teams.write_round(w, &Point::default(), w.task().into());
            teams.rounds(w)
        }
        (Schedule::Squares(axis), _) => squares::write(w, stage, axis),
        (Schedule::Tiles(tiles), Some(product)) => contraction::write(w, stage, &product, tiles),
        (Schedule::Tiles(_), None) => unreachable!("only a product is given tiles"),
    })
}

fn chain(w: &mut Writer<'_>, stages: &[Stage], plan: &DevicePlan, rows: Expr) -> Expr {
    let (group, row) = (w.group(), Expr::from(w.task()));
    w.bound(w.task(), rows);
    for (number, tensor) in group.tensors.iter().enumerate() {
        let length = tensor.row_length(rows).and_then(Expr::as_const);
        match length.filter(|_| plan.shared.contains(&number)) {
            Some(length) => w.keep_shared(number, row * length, length),
            None => w.keep_in_scratch(number, 0.into(), tensor.ty.elements()),
        }
    }
    for (at, (stage, plan)) in stages.iter().zip(&plan.stages).enumerate() {
        if at > 0 {
            w.push(Stmt::Barrier);
        }
        let row_axes = stage.row_axes(rows).unwrap_or(0);
        let outer = Point::scalar(coordinates(row, &stage.axes[..row_axes]));
        by_case(w, stage, plan, |w, schedule| {
            let Schedule::Teams(team) = schedule else { unreachable!("a chain has only teams") };
            let teams = Teams::new(stage, row_axes, team);
            w.repeat(0, teams.rounds(w), |w, round| teams.write_round(w, &outer, round));
            0.into()
        });
    }
    rows
}
