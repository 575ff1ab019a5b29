//! What one task does: it finds its block of rows, and runs the stages on it.
//!
//! A stage alone:
//!
//! ```text
//! (block, share of the columns) = the grid's cell for this task
//! the stage on those
//! ```
//!
//! A chain, here attention:
//!
//! ```text
//! block = the grid's cell for this task
//! contraction on the block                      -> scratch memory for a block
//! for each strip of the block:
//!     maximum, exponential and sum on the strip -> scratch memory for a strip
//!     division on the strip                     -> scratch memory for a block
//! contraction on the block                      -> the result
//! ```

use tensmith_ir::axes::volume;
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Target};

use super::{contraction, map, row_reduction};
use crate::cpu::grid::{Block, Grid};
use crate::cpu::plan::{ChainTasks, ColumnShare, StagePlan, StageTasks};
use crate::cpu::rows::{chain_rows_per_batch, row_axes_in_chain};
use crate::write::Writer;

fn write_stage(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &StagePlan,
    block: &Block,
) {
    match plan {
        StagePlan::Map(plan) => map::write_map(w, target, stage, plan, block),
        StagePlan::Stencil(plan) => map::write_stencil(w, target, stage, plan, block),
        StagePlan::RowReduction(plan) => row_reduction::write(w, stage, plan, block),
        StagePlan::Contraction(plan) => contraction::write(w, target, stage, plan, block),
    }
}

/// Writes stages that do not read each other, and gives the number of all their tasks.
pub(super) fn write_side_by_side(
    w: &mut Writer<'_>,
    target: &Target,
    stages: &[Stage],
    plans: &[(StageTasks, StagePlan)],
) -> Expr {
    if let ([stage], [(tasks, plan)]) = (stages, plans) {
        return write_alone(w, target, stage, tasks, plan);
    }
    let mut count = Expr::from(0);
    for (stage, (tasks, plan)) in stages.iter().zip(plans) {
        count += w.tasks_from(count, |w| write_alone(w, target, stage, tasks, plan));
    }
    count
}

fn write_alone(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    tasks: &StageTasks,
    plan: &StagePlan,
) -> Expr {
    // Fusion has put first the axes along which a right factor changes.
    let row_axes = &stage.axes[..tasks.row_axes];
    let batch_axes = row_axes.iter().take_while(|axis| !stage.shares_panels_along(axis.0)).count();
    let (batches, rows) = (volume(&row_axes[..batch_axes]), volume(&row_axes[batch_axes..]));

    // A contraction's columns are counted in panels.
    let last_extent = stage.axes.last().map_or(1.into(), |&(_, extent)| extent);
    let columns =
        stage.packing().map_or(last_extent, |packing| last_extent.ceil_div(packing.width));
    let per_task: Option<Expr> = match tasks.columns {
        ColumnShare::All => None,
        ColumnShare::Elements(count) => Some(count.into()),
        ColumnShare::OnePanel => Some(1.into()),
        ColumnShare::PanelsIfSingleRow(panels) => Some(rows.equals(1).select(panels, 1)),
    };
    let shares = per_task.map_or(1.into(), |per_task| columns.ceil_div(per_task));
    let grid = Grid::new(batches, rows, tasks.blocks).with_column_shares(shares);

    let (mut block, share) = grid.locate(w, tasks.row_axes);
    block.columns = per_task.map(|per_task| {
        let end = (share + 1) * per_task;
        (share * per_task, if per_task.is(1) { end } else { end.minimum(columns) })
    });
    write_stage(w, target, stage, plan, &block);
    grid.tasks()
}

/// Writes a chain of so many `rows`, and gives the number of its tasks.
pub(super) fn write_chain(
    w: &mut Writer<'_>,
    target: &Target,
    stages: &[Stage],
    rows: Expr,
    tasks: &ChainTasks,
    plans: &[StagePlan],
) -> Expr {
    let per_batch = chain_rows_per_batch(stages, rows).unwrap_or(rows);
    let grid = Grid::of_chain(rows, per_batch, tasks.blocks);
    let (block, _) = grid.locate(w, 0);
    let (block_rows, strip_rows) = (tasks.blocks.most_rows, tasks.strip_rows);
    let chain = ChainWriter { target, rows };

    // A section is one contraction, or all the stages between two.
    let planned: Vec<(&Stage, &StagePlan)> = stages.iter().zip(plans).collect();
    let mut later = stages;
    for section in planned.chunk_by(|(a, _), (b, _)| a.packing().is_none() && b.packing().is_none())
    {
        later = &later[section.len()..];
        for (stage, _) in section {
            if later.iter().flat_map(Stage::loads).any(|load| load.input == stage.output) {
                chain.keep(w, stage.output, &block, block_rows);
            }
        }
        if section.len() == 1 || block_rows <= strip_rows {
            chain.write_section(w, section, &block, block_rows);
            continue;
        }
        w.repeat(0, block.rows.ceil_div(strip_rows), |w, strip| {
            let done = strip * strip_rows;
            let first_row = w.define(block.first_row + done, per_batch);
            let rows = w.define((block.rows - done).minimum(strip_rows), (strip_rows + 1).into());
            chain.write_section(w, section, &Block { first_row, rows, ..block }, strip_rows);
        });
    }
    grid.tasks()
}

struct ChainWriter<'a> {
    target: &'a Target,
    rows: Expr,
}

impl ChainWriter<'_> {
    /// Writes stages one after another on a block or a strip, which has up to `most_rows`.
    fn write_section(
        &self,
        w: &mut Writer<'_>,
        section: &[(&Stage, &StagePlan)],
        block: &Block,
        most_rows: i64,
    ) {
        for &(stage, plan) in section {
            self.keep(w, stage.output, block, most_rows);
            let (shared, own) = (stage.row_axes(self.rows), row_axes_in_chain(stage, self.rows));
            let block = block.refined(own, volume(&stage.axes[shared.unwrap_or(0)..own]));
            w.isolated(|w| write_stage(w, self.target, stage, plan, &block));
        }
    }

    /// Makes room in scratch memory for a block's rows of a tensor, unless it has a place already.
    fn keep(&self, w: &mut Writer<'_>, tensor: usize, block: &Block, most_rows: i64) {
        let length = w.group().tensors[tensor].row_length(self.rows).unwrap_or(0.into());
        let first_row = block.batch * block.rows_per_batch + block.first_row;
        w.keep_in_scratch(tensor, first_row * length, length * most_rows);
    }
}
