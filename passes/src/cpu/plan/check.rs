//! What a writer relies on. Whoever changes a plan gets an error here, and not a wrong kernel.

use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::{Error, Facts, Result};

use super::contraction::{ContractionPlan, Epilogue};
use super::map::{MapPlan, StencilPlan};
use super::reduction::ReducedLoops;
use super::tasks::{ColumnShare, StageTasks};
use crate::analysis::strides::is_interleaved;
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

pub(super) fn map(plan: &MapPlan, stage: &Stage, group: &Group) -> Result<()> {
    let can_interleave = is_interleaved(stage, plan.lanes) && !plan.has_middle;
    require(can_interleave || !plan.is_interleaved, "the stage's last axis cannot be interleaved")?;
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
    let sizes = [plan.tile_rows, plan.vectors, plan.lanes, plan.unroll];
    counts(
        sizes
            .into_iter()
            .chain([plan.single_row_sums, plan.depth_part].into_iter().flatten())
            .chain(plan.next_panel.map(|next| next.rows)),
    )?;
    prefetched(&plan.prefetch.tensors, group)?;
    require(plan.vectors * plan.lanes == packing.width, "a tile must be as wide as a panel")?;
    let terms = plan.dot_product.map_or(1, |dot| dot.terms);
    require(terms == packing.terms_per_lane, "the factor is packed for another dot product")?;
    require(plan.lone_tile_rows.iter().all(|&rows| rows >= 1), "a lone tile is empty")?;
    let is_in_scratch = plan.epilogue != Epilogue::InRegisters;
    require(
        is_in_scratch || !plan.has_narrow_tiles,
        "narrow tiles need their epilogue in scratch memory",
    )?;
    require(
        plan.depth_part.is_none() || stage.reduced_axes().len() == 1,
        "only a depth of one axis has parts",
    )?;
    require(!plan.has_interior || !packing.is_in_place, "a factor in place has no interior")?;
    match plan.epilogue {
        Epilogue::InRegisters => require(
            Facts::default().simplify(columns % packing.width).is(0),
            "the last panel is not whole, so the epilogue must be in scratch memory",
        ),
        Epilogue::InScratch(rows) => require(
            rows >= plan.tile_rows,
            "the epilogue's scratch memory has fewer rows than a tile",
        ),
    }
}

/// The stage's plan is given if its loops can start in mid-row.
pub(super) fn tasks(
    tasks: &StageTasks,
    stage: &Stage,
    map: Option<&MapPlan>,
    stencil: Option<&StencilPlan>,
) -> Result<()> {
    blocks(tasks.blocks)?;
    counts(tasks.tile_shares.map(|shares| shares.least_tiles))?;
    require(
        tasks.tile_shares.is_none() || stage.packing().is_some(),
        "only a contraction has tiles",
    )?;
    let has_columns = tasks.row_axes < stage.axes.len();
    let is_packed = stage.packing().is_some();
    let has_its_rows = if is_packed {
        tasks.row_axes + 1 == stage.axes.len()
    } else {
        tasks.row_axes <= stage.axes.len()
    };
    require(has_its_rows, "the stage does not have those axes of rows")?;
    let is_in_steps =
        |count: i64, map: &MapPlan| count >= 1 && count % (map.lanes * map.vectors) == 0;
    match tasks.columns {
        ColumnShare::Patch([neighbours, columns]) => require(
            tasks.row_axes + 2 == stage.axes.len()
                && stencil
                    .is_some_and(|own| neighbours >= own.points && is_in_steps(columns, &own.map)),
            "only a stencil is shared in patches, of at least a set and of whole steps",
        ),
        ColumnShare::All => Ok(()),
        ColumnShare::Terms { step, .. } => require(
            has_columns && map.is_some_and(|map| is_in_steps(step, map)),
            "only a map's columns are shared by terms, and in whole steps",
        ),
        ColumnShare::OnePanel | ColumnShare::Panels(_) => {
            require(is_packed, "only a contraction has panels")
        }
    }
}
