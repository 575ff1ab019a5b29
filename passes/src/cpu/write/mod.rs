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
use tensmith_ir::{DType, Result, Target};

use super::plan::KernelPlan;
use crate::write::{Effort, Writer};

/// The kernel of `group`, whose `stages` have been legalised.
pub(super) fn kernel(
    target: &Target,
    group: &Group,
    stages: &[Stage],
    plan: &KernelPlan,
) -> Result<Kernel> {
    plan.check(group)?;
    let mut w = Writer::new(group);
    let tasks = match plan {
        KernelPlan::SideBySide(plans) => tasks::write_side_by_side(&mut w, target, stages, plans),
        KernelPlan::Chain(tasks, plans) => {
            let rows = group.rows.unwrap_or(1.into());
            tasks::write_chain(&mut w, target, stages, rows, tasks, plans)
        }
    };
    let operations_per_cycle = target.vector_units as i64 * target.lanes(DType::F32);
    w.finish(plan.name(), tasks, Effort::of(group, operations_per_cycle))
}
