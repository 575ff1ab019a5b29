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

use super::{contraction, map, row_reduction, stencil};
use crate::cpu::grid::{Block, Grid};
use crate::cpu::plan::{ChainTasks, ColumnShare, StagePlan, StageTasks, TileShares};
use crate::cpu::rows::{chain_row_terms, row_axes_in_chain, row_terms};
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
        StagePlan::Stencil(plan) => stencil::write(w, target, stage, plan, block),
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

    let grid = Grid::new(batches, rows, row_terms(stage, tasks.row_axes), tasks.blocks);
    let cuts = Cuts::of(stage, tasks, plan, rows, grid.tasks());
    let shares = cuts.neighbours.count() * cuts.columns.count();
    let tile_shares = tasks.tile_shares.map_or(1.into(), |TileShares { tasks, least_tiles }| {
        let wanted = Expr::from(tasks) / (grid.tasks() * shares);
        wanted.minimum(grid.tiles_per_block() / least_tiles).maximum(1)
    });
    let grid = grid.with_shares(shares * tile_shares);
    let (mut block, share) = grid.locate(w, tasks.row_axes);
    block.tile_share = (w.define(share % tile_shares, tile_shares), tile_shares);
    let share = if tile_shares.is(1) { share } else { w.define(share / tile_shares, shares) };
    if let Cut::Whole = cuts.neighbours {
        block.columns = cuts.columns.range(w, share);
    } else {
        block.neighbours = cuts.neighbours.range(w, share / cuts.columns.count());
        block.columns = cuts.columns.range(w, share % cuts.columns.count());
    }
    if let Cut::AtMost { each, .. } = cuts.columns {
        block.most_panels = each;
    }
    write_stage(w, target, stage, plan, &block);
    grid.tasks()
}

/// How the tasks of one block share an axis.
#[derive(Clone, Copy)]
enum Cut {
    Whole,
    /// Each has so many of the extent, and the last may have fewer.
    AtMost {
        each: Expr,
        extent: Expr,
    },
    /// Each has so many of the extent, and the last may have more. So has the only one fewer.
    AtLeast {
        each: Expr,
        extent: Expr,
    },
}

impl Cut {
    fn count(self) -> Expr {
        match self {
            Self::Whole => 1.into(),
            Self::AtMost { each, extent } => extent.ceil_div(each),
            Self::AtLeast { each, extent } => (extent / each).maximum(1),
        }
    }

    fn range(self, w: &mut Writer<'_>, number: Expr) -> Option<(Expr, Expr)> {
        match self {
            Self::Whole => None,
            Self::AtMost { each, extent } => {
                let (number, is_exact) = (w.simplify(number), each.is(1));
                let end = (number + 1) * each;
                Some((number * each, if is_exact { end } else { end.minimum(extent) }))
            }
            Self::AtLeast { each, extent } => {
                let number = w.define(number, self.count());
                let end = (number + 1).less(self.count()).select((number + 1) * each, extent);
                Some((number * each, w.define(end, extent + 1)))
            }
        }
    }
}

struct Cuts {
    neighbours: Cut,
    columns: Cut,
}

impl Cuts {
    fn of(stage: &Stage, tasks: &StageTasks, plan: &StagePlan, rows: Expr, blocks: Expr) -> Self {
        let from_end = |n: usize| stage.axes.iter().rev().nth(n).map_or(1.into(), |axis| axis.1);
        let is_interleaved = matches!(plan, StagePlan::Map(map) if map.is_interleaved);
        let columns = from_end(is_interleaved.into());
        // A contraction's columns are counted in panels.
        let extent = stage.packing().map_or(columns, |packing| columns.ceil_div(packing.width));
        let only_columns =
            |each: Expr| Self { neighbours: Cut::Whole, columns: Cut::AtMost { each, extent } };
        match tasks.columns {
            ColumnShare::All => Self { neighbours: Cut::Whole, columns: Cut::Whole },
            ColumnShare::Terms { terms, step } => {
                let element_terms =
                    row_terms(stage, stage.axes.len() - usize::from(is_interleaved));
                only_columns((Expr::from(terms / step) / element_terms).maximum(1) * step)
            }
            ColumnShare::Patch([neighbours, columns]) => Self {
                neighbours: Cut::AtLeast { each: neighbours.into(), extent: from_end(1) },
                columns: Cut::AtLeast { each: columns.into(), extent },
            },
            ColumnShare::OnePanel => only_columns(1.into()),
            ColumnShare::Panels(panels) => only_columns(panels.in_a_task(rows, extent, blocks)),
        }
    }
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
    let grid = Grid::of_chain(stages, rows, tasks.blocks);
    let (block, _) = grid.locate(w, 0);
    let (block_rows, strip_rows) =
        (tasks.blocks.rows(chain_row_terms(stages, rows)), tasks.strip_rows);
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
        if section.len() == 1 || tasks.blocks.most_rows <= strip_rows {
            chain.write_section(w, section, &block, block_rows);
            continue;
        }
        w.repeat(0, block.rows.ceil_div(strip_rows), |w, strip| {
            let done = strip * strip_rows;
            let first_row = w.define(block.first_row + done, block.rows_per_batch);
            let rows = w.define((block.rows - done).minimum(strip_rows), (strip_rows + 1).into());
            chain.write_section(
                w,
                section,
                &Block { first_row, rows, ..block },
                block_rows.minimum(strip_rows),
            );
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
        most_rows: Expr,
    ) {
        for &(stage, plan) in section {
            self.keep(w, stage.output, block, most_rows);
            let (shared, own) = (stage.row_axes(self.rows), row_axes_in_chain(stage, self.rows));
            let block = block.refined(own, volume(&stage.axes[shared.unwrap_or(0)..own]));
            w.isolated(|w| write_stage(w, self.target, stage, plan, &block));
        }
    }

    /// Makes room in scratch memory for a block's rows of a tensor, unless it has a place already.
    fn keep(&self, w: &mut Writer<'_>, tensor: usize, block: &Block, most_rows: Expr) {
        let length = w.group().tensors[tensor].row_length(self.rows).unwrap_or(0.into());
        let first_row = block.batch * block.rows_per_batch + block.first_row;
        w.keep_in_scratch(tensor, first_row * length, length * most_rows);
    }
}
