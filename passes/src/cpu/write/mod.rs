//! Writes the loops that a plan describes. Nothing here chooses: no file sees an estimate or the
//! tuning. `tasks` has the outermost loops, and each family's file those inside a task.

mod contraction;
mod dot_product;
mod map;
mod prefetch;
mod reduced_loops;
mod row_reduction;
mod tasks;
mod tile;

use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::tir::Kernel;
use tensmith_ir::{DType, Error, Result, Target};

use super::plan::KernelPlan;
use crate::write::{Effort, Writer};

/// The kernel of `group`, whose `stages` have been legalised.
pub(super) fn kernel(
    target: &Target,
    group: &Group,
    stages: &[Stage],
    plan: &KernelPlan,
) -> Result<Kernel> {
    let mut w = Writer::new(group);
    let tasks = match (plan, group.rows) {
        (KernelPlan::SideBySide(plans), None) if plans.len() == stages.len() => {
            tasks::write_side_by_side(&mut w, target, stages, plans)
        }
        (KernelPlan::Chain(tasks, plans), Some(rows)) if plans.len() == stages.len() => {
            tasks::write_chain(&mut w, target, stages, rows, tasks, plans)
        }
        _ => return Err(Error::invalid("the plan is that of another group")),
    };
    let operations_per_cycle = target.vector_units as i64 * target.lanes(DType::F32);
    w.finish(plan.name(), tasks, Effort::of(group, operations_per_cycle))
}
