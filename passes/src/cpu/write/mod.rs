//! Writes the loops that a plan describes. Nothing here chooses: no file sees an estimate or the
//! tuning. `tasks` has the outermost loops, and each family's file those inside a task.

mod block_product;
mod contraction;
mod dot_product;
mod map;
mod needed_steps;
mod panel_copy;
mod prefetch;
mod reduced_loops;
mod row_reduction;
mod stencil;
mod tasks;
mod tile;

use rustc_hash::FxHashSet;
use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::tir::Kernel;
use tensmith_ir::{DType, Result, Target};

use super::plan::{COLD_WEIGHTS_SHARE, KernelPlan};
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
    let mut effort = Effort::of(group, operations_per_cycle);
    effort.cycles = effort.cycles.maximum(waiting_cycles(target, group, stages));
    w.finish(plan.name(), tasks, effort)
}

/// How long one core takes to read the weights of contractions, unless they are few enough for its
/// cache. With a single row that is longer than the arithmetic.
fn waiting_cycles(target: &Target, group: &Group, stages: &[Stage]) -> i64 {
    let packed: FxHashSet<usize> =
        stages.iter().flat_map(Stage::packed_loads).map(|load| load.input).collect();
    let weights = packed.into_iter().map(|n| &group.tensors[n]).filter(|tensor| tensor.is_constant);
    let bytes: i64 = weights.filter_map(|tensor| tensor.bytes().as_const()).sum();
    let is_cold = bytes as usize > target.l2_bytes / COLD_WEIGHTS_SHARE;
    if is_cold { bytes * 1000 / target.memory_bytes_per_kilocycle as i64 } else { 0 }
}
