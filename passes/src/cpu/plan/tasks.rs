//! How a kernel's work is cut into tasks.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

use tensmith_ir::axes::volume;
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Result};

use super::contraction::{Packed, SINGLE_ROW_PANELS};
use super::reduction::REDUCED_VECTORS;
use super::shared::Planner;
use crate::backend::Context;
use crate::cpu::family::Family;
use crate::cpu::grid::{BlockCount, Blocks, Grid};
use crate::cpu::rows::{chain_rows_per_batch, inner_rows, rows_per_batch};
use crate::tuning::Knob;

/// About how many terms a task of maps and reductions has: enough to make up for starting it.
const TASK_TERMS: i64 = 8192;

/// What an element of a factor is taken to weigh, whatever its dtype.
const ELEMENT_BYTES: i64 = 4;

/// A right factor of up to this part of the second-level cache stays there while the rows pass.
const CACHED_PANELS_SHARE: i64 = 4;

/// A block's rows of the left factor get this part of a cache. The rest is for panels and results.
const BLOCK_SHARE: i64 = 2;

/// With cached panels, a block has at least this many tiles, to make up for starting each panel.
const MIN_BLOCK_TILES: i64 = 4;

/// With cached panels, more rows in a block gain nothing, and leave fewer tasks.
const MAX_CACHED_BLOCK_ROWS: i64 = 96;

/// Panels that come from memory are read again for each block. So a block has enough rows to hide
/// that, even if they overflow the cache.
const STREAMED_BLOCK_ROWS: RangeInclusive<i64> = 200..=256;

/// This many blocks are tasks enough, without sharing out their panels too.
const ENOUGH_BLOCKS: i64 = 16;

/// From this many rows on, two threads share the rows before the panels. Each then reads all
/// weights, but keeps its own rows from one kernel to the next.
const MIN_ROWS_TO_SPLIT: i64 = 96;

/// The rows in a block of a chain with a contraction: some tiles for each reading of a panel, and
/// few enough that the results between the stages stay in cache.
const CHAIN_BLOCK_ROWS: i64 = 36;

/// Bounds the scratch memory of a chain whose rows are very short.
const MAX_CHAIN_BLOCK_ROWS: i64 = 1024;

/// With this many tasks, one more for one thread is a noticeable loss. Two need no balancing.
const FEW_TASKS: RangeInclusive<i64> = 3..=31;

/// Few tasks are made a multiple of this, which suits two threads and four.
const BALANCED_THREADS: i64 = 4;

/// The rows in a strip: enough for their latencies to overlap, and few enough for the first cache.
const STRIP_ROWS: i64 = 4;

/// The tasks of a stage that reads no other stage of its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageTasks {
    /// How many of its leading axes count rows.
    pub row_axes: usize,
    /// How the rows are cut.
    pub blocks: Blocks,
    /// What a task has of its block's columns.
    pub columns: ColumnShare,
}

/// What a task has of its block's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnShare {
    /// All of them.
    All,
    /// This many elements of the last axis.
    Elements(i64),
    /// One panel.
    OnePanel,
    /// One panel, or this many if the batch turns out to have a single row.
    PanelsIfSingleRow(i64),
}

impl StageTasks {
    pub(super) fn choose(planner: &Planner<'_>) -> Result<Self> {
        Ok(match planner.family {
            Family::Contraction => {
                Self::of_contraction(planner, Packed::of(planner.stage, planner.target)?)
            }
            Family::RowReduction => Self::of_terms(planner, 0),
            Family::Map => Self::of_terms(planner, 1),
            Family::Stencil => Self::of_terms(planner, 2),
        })
    }

    /// Tasks of about [`TASK_TERMS`], for a schedule that needs its last `own_axes` inside a row.
    fn of_terms(planner: &Planner<'_>, own_axes: usize) -> Self {
        let (stage, axes) = (planner.stage, &planner.stage.axes);
        let inside_element = volume(stage.reduced_axes()) * volume(&stage.unrolled);
        let element_terms = planner.estimate(inside_element).max(1);
        let row = |row_axes: usize| volume(&axes[row_axes..]);
        let row_terms = |n: usize| planner.estimate(row(n)).saturating_mul(element_terms).max(1);
        let fits_in_task = |n: usize| row(n).as_const().is_some() && row_terms(n) <= TASK_TERMS;

        // The longest rows that surely fit in a task, since each row starts with a division.
        let most_axes = axes.len().saturating_sub(own_axes);
        let row_axes = (0..most_axes).find(|&n| fits_in_task(n)).unwrap_or(most_axes);
        let most_rows = (TASK_TERMS / row_terms(row_axes)).max(1);
        let blocks = Blocks { most_rows, tile_rows: 1, count: BlockCount::Fewest };

        // A map's row that may not fit is cut too, at whole steps of its vector loop.
        let step = planner.lanes() * REDUCED_VECTORS;
        let columns =
            match planner.family == Family::Map && !axes.is_empty() && !fits_in_task(row_axes) {
                true => ColumnShare::Elements((TASK_TERMS / element_terms / step).max(1) * step),
                false => ColumnShare::All,
            };
        Self { row_axes, blocks, columns }
    }

    /// A task is one panel of one block of rows, and the block stays in cache while the panels
    /// pass. If the panels stay in cache too and the blocks are many, a task has all panels.
    fn of_contraction(planner: &Planner<'_>, packed: Packed<'_>) -> Self {
        let (stage, target) = (planner.stage, planner.target);
        let (l1_bytes, l2_bytes) = (target.l1_bytes as i64, target.l2_bytes as i64);
        let depth = planner.estimate(volume(&packed.reduce.axes)).max(1);
        let row_bytes = depth * ELEMENT_BYTES;
        let right_bytes = row_bytes.saturating_mul(planner.estimate(packed.column.1));
        let panels_stay_cached = right_bytes <= l2_bytes / CACHED_PANELS_SHARE;

        let rows_within = |cache_bytes: i64| cache_bytes / BLOCK_SHARE / row_bytes;
        let usual_rows = match panels_stay_cached {
            true => rows_within(l1_bytes)
                .clamp(MIN_BLOCK_TILES * packed.tile_rows, MAX_CACHED_BLOCK_ROWS),
            false => rows_within(l2_bytes)
                .clamp(*STREAMED_BLOCK_ROWS.start(), *STREAMED_BLOCK_ROWS.end()),
        };
        let most_rows = planner.choose(Knob::BlockRows, &[24, 48, 96, 200, 400], usual_rows);

        let row_axes = stage.axes.len() - 1;
        let rows = rows_per_batch(stage, row_axes);
        let has_enough_blocks = planner.estimate(rows) >= ENOUGH_BLOCKS * most_rows;
        // A decoder's rows are its batch times its new tokens, and are 1 when both are.
        let may_be_single_row = rows.eval(&|_| Some(1)) == Some(1);
        let columns = if panels_stay_cached && has_enough_blocks {
            ColumnShare::All
        } else if rows.is(1) || (may_be_single_row && !panels_stay_cached) {
            ColumnShare::PanelsIfSingleRow(single_row_panels(planner, packed))
        } else {
            ColumnShare::OnePanel
        };

        let is_one_batch =
            stage.axes[..row_axes].iter().all(|axis| stage.shares_panels_along(axis.0));
        let count =
            match is_one_batch && columns != ColumnShare::All && planner.allows(Knob::SplitRows) {
                true => BlockCount::EvenFromRows(MIN_ROWS_TO_SPLIT),
                false => BlockCount::Fewest,
            };
        Self { row_axes, blocks: Blocks { most_rows, tile_rows: packed.tile_rows, count }, columns }
    }

    pub(super) fn single_row_panels(&self) -> Option<i64> {
        match self.columns {
            ColumnShare::PanelsIfSingleRow(panels) => Some(panels),
            _ => None,
        }
    }
}

/// How many panels a single row reads at once. With few panels, it is a number that deals them out
/// evenly to two threads and to four.
fn single_row_panels(planner: &Planner<'_>, packed: Packed<'_>) -> i64 {
    if packed.has_integer_blocks() {
        return 1;
    }
    let panels = planner.estimate(packed.column.1.ceil_div(packed.packing.width)).max(1);
    let tasks = |at_once: i64| (panels - 1) / at_once + 1;
    let time = |at_once: i64| -> i64 {
        [2, BALANCED_THREADS]
            .iter()
            .map(|threads| ((tasks(at_once) - 1) / threads + 1) * at_once)
            .sum()
    };
    let is_few = tasks(SINGLE_ROW_PANELS) <= *FEW_TASKS.end() && panels > SINGLE_ROW_PANELS;
    let fewest = if is_few { 2 } else { SINGLE_ROW_PANELS };
    (fewest..=SINGLE_ROW_PANELS)
        .rev()
        .min_by_key(|&at_once| time(at_once))
        .unwrap_or(SINGLE_ROW_PANELS)
}

/// The tasks of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChainTasks {
    /// How the rows are cut.
    pub blocks: Blocks,
    /// A contraction takes a whole block. The stages between two take it in strips of this many
    /// rows, each of which goes through them all.
    pub strip_rows: i64,
}

impl ChainTasks {
    pub(super) fn choose(
        cx: &Context<'_>,
        stages: &[Stage],
        planners: &[Planner<'_>],
        rows: Expr,
    ) -> Self {
        let estimate = |size: Expr| cx.estimates.of(size);
        let most_rows = match planners.iter().find(|planner| planner.family == Family::Contraction)
        {
            Some(planner) => {
                let own_rows =
                    planner.choose(Knob::BlockRows, &[12, 24, 36, 48, 96], CHAIN_BLOCK_ROWS);
                // One of the chain's rows may be several of the contraction's.
                let inner = inner_rows(planner.stage, planner.stage.row_axes(rows).unwrap_or(0));
                (own_rows / estimate(volume(inner)).max(1)).max(1)
            }
            None => {
                let terms = stages.iter().map(|stage| estimate(stage.points())).max().unwrap_or(1);
                let row_terms = (terms / estimate(rows).max(1)).max(1);
                (TASK_TERMS / row_terms).clamp(1, MAX_CHAIN_BLOCK_ROWS)
            }
        };
        let mut blocks = Blocks { most_rows, tile_rows: 1, count: BlockCount::Fewest };
        let per_batch = chain_rows_per_batch(stages, rows).unwrap_or(rows);
        if FEW_TASKS.contains(&estimate(Grid::of_chain(rows, per_batch, blocks).tasks())) {
            blocks.count = BlockCount::MultipleOf(BALANCED_THREADS);
        }
        let first_in_strips = planners.iter().find(|planner| planner.family != Family::Contraction);
        let strip_rows = first_in_strips
            .map_or(STRIP_ROWS, |first| first.choose(Knob::StripRows, &[2, 8], STRIP_ROWS));
        Self { blocks, strip_rows }
    }
}

impl Display for StageTasks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.blocks)?;
        match self.columns {
            ColumnShare::All => Ok(()),
            ColumnShare::Elements(count) => write!(f, ", a task for each {count} columns"),
            ColumnShare::OnePanel | ColumnShare::PanelsIfSingleRow(_) => {
                f.write_str(", a task for each panel")
            }
        }
    }
}

impl Display for ChainTasks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}, in strips of {}", self.blocks, self.strip_rows)
    }
}
