//! What a writer relies on. Whoever changes a plan gets an error here, and not a wrong kernel.

use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::{Error, Facts, Result};

use super::contraction::{ContractionPlan, Epilogue};
use super::map::MapPlan;
use super::reduction::ReducedLoops;
use super::tasks::{ColumnShare, StageTasks};
use crate::cpu::grid::{BlockCount, Blocks};

pub(super) fn require(holds: bool, rule: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::invalid(format!("a plan does not fit its group: {rule}"))),
    }
}

pub(super) fn counts(counts: impl IntoIterator<Item = i64>) -> Result<()> {
    require(counts.into_iter().all(|count| count >= 1), "a count is less than 1")
}

pub(super) fn blocks(blocks: Blocks) -> Result<()> {
    let multiple = if let BlockCount::MultipleOf(threads) = blocks.count { threads } else { 1 };
    counts([blocks.most_rows, blocks.tile_rows, multiple])
}

pub(super) fn loops(loops: ReducedLoops) -> Result<()> {
    counts(loops.partial_sum_steps)
}

pub(super) fn map(plan: &MapPlan, group: &Group) -> Result<()> {
    counts([plan.lanes, plan.vectors])?;
    loops(plan.loops)?;
    prefetched(&plan.prefetch.tensors, group)
}

fn prefetched(tensors: &[usize], group: &Group) -> Result<()> {
    require(tensors.iter().all(|&n| n < group.arguments), "only arguments can be prefetched")
}

pub(super) fn contraction(plan: &ContractionPlan, stage: &Stage, group: &Group) -> Result<()> {
    let (Some(packing), Some(&(_, columns))) = (stage.packing(), stage.axes.last()) else {
        return require(false, "the stage is no packed contraction");
    };
    let sizes = [plan.tile_rows, plan.vectors, plan.lanes, plan.unroll, plan.single_row_unroll];
    counts(
        sizes
            .into_iter()
            .chain(plan.single_row_panels)
            .chain(plan.next_panel.map(|next| next.rows)),
    )?;
    prefetched(&plan.prefetch.tensors, group)?;
    require(plan.vectors * plan.lanes == packing.width, "a tile must be as wide as a panel")?;
    let terms = plan.dot_product.map_or(1, |dot| dot.terms);
    require(terms == packing.terms_per_lane, "the factor is packed for another dot product")?;
    match plan.epilogue {
        Epilogue::InRegisters => require(
            Facts::default().simplify(columns % packing.width).is(0),
            "the last panel is not whole, so the epilogue must be in scratch memory",
        ),
        Epilogue::InScratch(rows) => require(
            rows >= plan.tile_rows.max(plan.single_row_panels.unwrap_or(1)),
            "the epilogue's scratch memory has fewer rows than a tile",
        ),
    }
}

/// `step` is how many columns the stage's loop takes at a time, if it can start in mid-row.
pub(super) fn tasks(tasks: &StageTasks, stage: &Stage, step: Option<i64>) -> Result<()> {
    blocks(tasks.blocks)?;
    let has_columns = tasks.row_axes < stage.axes.len();
    let is_packed = stage.packing().is_some();
    let has_its_rows = if is_packed {
        tasks.row_axes + 1 == stage.axes.len()
    } else {
        tasks.row_axes <= stage.axes.len()
    };
    require(has_its_rows, "the stage does not have those axes of rows")?;
    match tasks.columns {
        ColumnShare::All => Ok(()),
        ColumnShare::Elements(count) => require(
            has_columns && count >= 1 && step.is_some_and(|step| count % step == 0),
            "only a map's columns are shared by elements, and in whole steps",
        ),
        ColumnShare::OnePanel | ColumnShare::PanelsIfSingleRow(_) => {
            require(is_packed, "only a contraction has panels")
        }
    }
}
