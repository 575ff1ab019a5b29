//! How a kernel's work is cut into tasks.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

use tensmith_ir::axes::volume;
use tensmith_ir::fused::{Stage, panel_column};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Result};

use super::contraction::{ELEMENT_BYTES, MAX_UNCUT_DEPTH, Packed};
use super::reduction::REDUCED_VECTORS;
use super::shared::Planner;
use crate::analysis::strides::is_consecutive;
use crate::backend::Context;
use crate::cpu::family::Family;
use crate::cpu::grid::{BlockCount, Blocks, Grid};
use crate::cpu::rows::{self, chain_row_terms, inner_rows, rows_per_batch};
use crate::tuning::Knob;

/// About how many terms a task of maps and reductions has: enough to make up for starting it.
const TASK_TERMS: i64 = 8192;

/// The neighbours in a task of windows: a whole number of sets of any size.
const WINDOW_PATCH: i64 = 140;

/// The least neighbours in a task that transposes. Each of its reads is then several cache lines long.
const TRANSPOSED_PATCH: i64 = 128;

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

/// Twice the most threads that a kernel is cut for, so that they end at about the same time.
const PLENTY_OF_TASKS: i64 = 128;

/// A share of tiles has this many steps, to make up for finding its place.
const MIN_SHARE_STEPS: i64 = 256;

/// Up to this many rows, packing a right factor takes longer than multiplying by it.
const FEW_ROWS: i64 = 32;

/// The most panels that a task packs: usually, if it waits for its stores, and if it waits for the factor.
/// Memory gives its full rate only to reads of a whole page.
const USUAL_COPY: i64 = 4;
const WIDE_COPY: i64 = 16;
const LONG_READ: i64 = 48;

/// A task packs several panels only if that leaves this many tasks: usually, and if they all wait for
/// memory, which a few threads keep busy.
const MIN_COPYING_TASKS: i64 = 64;
const MIN_WAITING_TASKS: i64 = 4;

/// The rows in a block of a chain with a contraction: some tiles for each reading of a panel, and
/// few enough that the results between the stages stay in cache.
const CHAIN_BLOCK_ROWS: i64 = 36;

/// Its blocks are smaller, down to one tile, while they are fewer than this.
const ENOUGH_CHAIN_TASKS: i64 = 64;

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
    /// Whether a contraction's tiles are shared too.
    pub tile_shares: Option<TileShares>,
}

/// What a task has of its block's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnShare {
    /// All of them.
    All,
    /// As many elements of the axis that vectors go along as have so many terms.
    Terms {
        /// How many terms.
        terms: i64,
        /// The elements are a multiple of this.
        step: i64,
    },
    /// So many points of a stencil's last axis but one, and of its last. The last task along each also
    /// has what is left over.
    Patch([i64; 2]),
    /// One panel.
    OnePanel,
    /// Some panels, which it packs for itself.
    Panels(CopiedPanels),
}

impl StageTasks {
    pub(super) fn choose(planner: &Planner<'_>) -> Result<Self> {
        Ok(match planner.family {
            Family::Contraction => {
                Self::of_contraction(planner, Packed::of(planner.stage, planner.target)?)
            }
            Family::RowReduction => Self::of_terms(planner, 0),
            Family::Map => Self::of_terms(planner, 1 + usize::from(planner.is_interleaved())),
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
        let blocks = blocks_of_terms(rows::row_terms(stage, row_axes), TASK_TERMS);

        // A row that may not fit is cut too, at whole steps of its vector loop.
        let step = planner.lanes() * REDUCED_VECTORS;
        let in_steps = |terms: i64| (TASK_TERMS / terms / step).max(1) * step;
        let columns = match (planner.family, &axes[row_axes..]) {
            _ if fits_in_task(row_axes) => ColumnShare::All,
            (Family::Map, [_, ..]) => ColumnShare::Terms { terms: TASK_TERMS, step },
            (Family::Stencil, [neighbours, last]) => {
                let most = match stage.reduce {
                    Some(_) => WINDOW_PATCH,
                    None => TRANSPOSED_PATCH.max(in_steps(planner.estimate(last.1).max(1))),
                };
                let across = planner.estimate(neighbours.1).clamp(1, most);
                ColumnShare::Patch([most, in_steps(element_terms.saturating_mul(across))])
            }
            _ => ColumnShare::All,
        };
        Self { row_axes, blocks, columns, tile_shares: None }
    }

    /// A task is one panel of one block of rows, and the block stays in cache while the panels
    /// pass. If the panels stay in cache too and the blocks are many, a task has all panels.
    fn of_contraction(planner: &Planner<'_>, packed: Packed<'_>) -> Self {
        let (stage, target) = (planner.stage, planner.target);
        let (l1_bytes, l2_bytes) = (target.l1_bytes as i64, target.l2_bytes as i64);
        let depth = planner.estimate(volume(&packed.reduce.axes)).max(1);
        let row_bytes = depth * ELEMENT_BYTES;
        let panels_stay_cached = packed.stays_cached(planner);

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
        let columns = if packed.packing.is_in_place {
            ColumnShare::Panels(CopiedPanels::choose(packed))
        } else if panels_stay_cached && has_enough_blocks {
            ColumnShare::All
        } else {
            ColumnShare::OnePanel
        };

        let is_one_batch =
            stage.axes[..row_axes].iter().all(|axis| stage.shares_panels_along(axis.0));
        let count = match is_one_batch
            && columns == ColumnShare::OnePanel
            && planner.allows(Knob::SplitRows)
        {
            true => BlockCount::EvenFromRows(MIN_ROWS_TO_SPLIT),
            false => BlockCount::Fewest,
        };
        let blocks = Blocks { most_rows, most_terms: None, tile_rows: packed.tile_rows, count };
        // Each share would pack or read the panel again, were that done in parts.
        let least_tiles = (MIN_SHARE_STEPS * packed.packing.terms_per_lane / depth).max(1);
        let has_shares = !packed.packing.is_in_place && packed.depth_part(planner).is_none();
        let tile_shares = has_shares.then_some(TileShares { tasks: PLENTY_OF_TASKS, least_tiles });
        Self { row_axes, blocks, columns, tile_shares }
    }
}

/// How the tiles of one block and its panels are shared, where those would be too few tasks.
///
/// The shares follow each other. So a few threads, which each take a run of tasks, compute the tiles in
/// the same order as without them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TileShares {
    /// The most tasks that the kernel gets by them.
    pub tasks: i64,
    /// The fewest tiles in a share.
    pub least_tiles: i64,
}

/// How many panels a task packs for itself. More make its reads longer, and leave fewer tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopiedPanels {
    /// The most.
    pub most: i64,
    /// The most for up to a few dozen rows, which wait for the copy.
    pub most_for_few_rows: i64,
}

impl CopiedPanels {
    fn choose(packed: Packed<'_>) -> Self {
        let (reduce, is_along) =
            (packed.reduce, |load: Access<'_>| is_consecutive(load.indices[0], panel_column()));
        let (most, most_for_few_rows) = match reduce.term.loads().any(is_along) {
            _ if volume(&reduce.axes).less_eq(MAX_UNCUT_DEPTH).is_true() => (WIDE_COPY, WIDE_COPY),
            true => (USUAL_COPY, LONG_READ),
            false => (1, 1),
        };
        Self { most, most_for_few_rows }
    }

    /// How many of so many `panels` a task has, in a kernel of so many `blocks`. Tasks come in pairs.
    pub(in crate::cpu) fn in_a_task(self, rows: Expr, panels: Expr, blocks: Expr) -> Expr {
        let has_few = rows.less_eq(FEW_ROWS);
        let most = has_few.select(self.most_for_few_rows, self.most);
        let wanted = has_few.select(MIN_WAITING_TASKS, MIN_COPYING_TASKS).ceil_div(blocks);
        let tasks = panels.ceil_div(most).maximum(wanted);
        panels.ceil_div(tasks + tasks * blocks % 2 * tasks.greater(1)).maximum(1)
    }
}

/// Blocks of about [`TASK_TERMS`], and of up to `most_rows`.
fn blocks_of_terms(row_terms: Expr, most_rows: i64) -> Blocks {
    let (most_rows, most_terms) = match row_terms.as_const() {
        Some(terms) => ((TASK_TERMS / terms.max(1)).clamp(1, most_rows), None),
        None => (most_rows, Some(TASK_TERMS)),
    };
    Blocks { most_rows, most_terms, tile_rows: 1, count: BlockCount::Fewest }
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
        let contraction = planners.iter().find(|planner| planner.family == Family::Contraction);
        let mut blocks = match contraction {
            Some(planner) => {
                let own_rows =
                    planner.choose(Knob::BlockRows, &[12, 24, 36, 48, 96], CHAIN_BLOCK_ROWS);
                // One of the chain's rows may be several of the contraction's.
                let inner = inner_rows(planner.stage, planner.stage.row_axes(rows).unwrap_or(0));
                let inner = estimate(volume(inner)).max(1);
                let tile =
                    Packed::of(planner.stage, planner.target).map_or(1, |packed| packed.tile_rows);
                let (tile_rows, least_rows) =
                    (if inner == 1 { tile } else { 1 }, (tile - 1) / inner + 1);
                let count = BlockCount::Enough { tasks: ENOUGH_CHAIN_TASKS, least_rows };
                Blocks {
                    most_rows: (own_rows / inner / tile_rows).max(1) * tile_rows,
                    most_terms: None,
                    tile_rows,
                    count,
                }
            }
            None => blocks_of_terms(chain_row_terms(stages, rows), MAX_CHAIN_BLOCK_ROWS),
        };
        if contraction.is_none()
            && FEW_TASKS.contains(&estimate(Grid::of_chain(stages, rows, blocks).tasks()))
        {
            blocks.count = BlockCount::MultipleOf(BALANCED_THREADS);
        }
        let first_in_strips = planners.iter().find(|planner| planner.family != Family::Contraction);
        // Rows that may be short are reduced a vector's worth at a time.
        let usual = if blocks.most_terms.is_some() {
            planners[0].lanes().max(STRIP_ROWS)
        } else {
            STRIP_ROWS
        };
        let strip_rows =
            first_in_strips.map_or(usual, |first| first.choose(Knob::StripRows, &[2, 8], usual));
        Self { blocks, strip_rows }
    }
}

impl Display for StageTasks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.blocks)?;
        match self.columns {
            ColumnShare::All => Ok(()),
            ColumnShare::Terms { terms, .. } => {
                write!(f, ", a task for each {terms} terms of a row")
            }
            ColumnShare::Patch([neighbours, columns]) => {
                write!(f, ", a task for each {neighbours} neighbours x {columns} columns")
            }
            ColumnShare::OnePanel => f.write_str(", a task for each panel"),
            ColumnShare::Panels(own) => write!(f, ", a task packs up to {} panels", own.most),
        }?;
        self.tile_shares.map_or(Ok(()), |own| write!(f, ", in shares up to {} tasks", own.tasks))
    }
}

impl Display for ChainTasks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}, in strips of {}", self.blocks, self.strip_rows)
    }
}
