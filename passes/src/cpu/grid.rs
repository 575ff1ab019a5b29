//! Numbers a kernel's tasks. The cuts depend on sizes and the target alone, so results do not
//! depend on the number of threads.
//!
//! ```text
//! task = (batch * blocks + block) * shares + share
//! ```

use std::fmt::{self, Display, Formatter};

use tensmith_ir::axes::{coordinates, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Sym};

use super::rows::{chain_row_terms, chain_rows_per_batch};
use crate::write::{Point, Writer};

/// How the rows of each batch are cut into blocks of about equal size, one for each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The most rows in a block, before it is rounded up to whole tiles.
    pub most_rows: i64,
    /// If the length of a row is known only at run time: a block has no more rows than hold this
    /// many terms, or one.
    pub most_terms: Option<i64>,
    /// Every block but the last is a multiple of this many rows.
    pub tile_rows: i64,
    /// Whether there are more blocks than that needs.
    pub count: BlockCount,
}

/// How many blocks there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlockCount {
    /// As few as can be.
    Fewest,
    /// An even number, if there are at least this many rows.
    EvenFromRows(i64),
    /// A multiple of this many threads, as far as the rows go.
    MultipleOf(i64),
    /// Enough for so many tasks, as far as blocks of so many rows go.
    Enough {
        /// The tasks of all batches together.
        tasks: i64,
        /// The rows that a block should have.
        least_rows: i64,
    },
}

impl Blocks {
    /// The most rows in a block, if each has so many terms.
    pub(super) fn rows(&self, row_terms: Expr) -> Expr {
        let fitting = |terms: i64| (Expr::from(terms) / row_terms).clamped(1, self.most_rows);
        self.most_terms.map_or(self.most_rows.into(), fitting).ceil_div(self.tile_rows)
            * self.tile_rows
    }
}

impl Display for Blocks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "blocks of up to {} rows", self.most_rows)?;
        self.most_terms.map_or(Ok(()), |terms| write!(f, " or {terms} terms"))?;
        match self.count {
            BlockCount::Fewest => Ok(()),
            BlockCount::EvenFromRows(rows) => {
                write!(f, ", an even number of them from {rows} rows on")
            }
            BlockCount::MultipleOf(threads) => write!(f, ", a multiple of {threads} of them"),
            BlockCount::Enough { tasks, least_rows } => {
                write!(f, ", down to {least_rows} for {tasks} tasks")
            }
        }
    }
}

/// The tasks of a stage or a chain.
pub(super) struct Grid {
    batches: Expr,
    rows_per_batch: Expr,
    most_rows: Expr,
    tile_rows: i64,
    blocks: Expr,
    shares: Expr,
}

impl Grid {
    pub fn new(batches: Expr, rows_per_batch: Expr, row_terms: Expr, plan: Blocks) -> Self {
        let Blocks { tile_rows, count, .. } = plan;
        let most_rows = plan.rows(row_terms);
        let fewest = rows_per_batch.ceil_div(most_rows);
        let rounded_up = |multiple: i64| fewest.ceil_div(multiple) * multiple;
        // No block may be empty, so there are never more blocks than tiles.
        let blocks = match count {
            BlockCount::Fewest => fewest,
            BlockCount::EvenFromRows(rows) => {
                rows_per_batch.greater_eq(rows.max(2 * tile_rows)).select(rounded_up(2), fewest)
            }
            BlockCount::MultipleOf(threads) => {
                rounded_up(threads).minimum(rows_per_batch.ceil_div(tile_rows))
            }
            BlockCount::Enough { tasks, least_rows } => {
                let most = rows_per_batch.ceil_div(least_rows.max(tile_rows));
                Expr::from(tasks).ceil_div(batches).minimum(most).maximum(fewest)
            }
        };
        Self { batches, rows_per_batch, most_rows, tile_rows, blocks, shares: 1.into() }
    }

    /// The grid of a chain of so many `rows` in all.
    pub fn of_chain(stages: &[Stage], rows: Expr, plan: Blocks) -> Self {
        let rows_per_batch = chain_rows_per_batch(stages, rows).unwrap_or(rows);
        let batches = match rows_per_batch == rows {
            true => 1.into(),
            false => rows.exact_div(rows_per_batch).unwrap_or(rows / rows_per_batch),
        };
        Self::new(batches, rows_per_batch, chain_row_terms(stages, rows), plan)
    }

    /// The same with each block shared between so many tasks.
    pub fn with_shares(self, shares: Expr) -> Self {
        Self { shares, ..self }
    }

    /// The fewest tiles that a block has.
    pub fn tiles_per_block(&self) -> Expr {
        self.rows_per_batch.ceil_div(self.tile_rows) / self.blocks
    }

    pub fn tasks(&self) -> Expr {
        self.batches * self.blocks * self.shares
    }

    /// The rows of the present task, and the number of its share of them.
    pub fn locate(&self, w: &mut Writer<'_>, row_axes: usize) -> (Block, Expr) {
        let (task, rows_per_batch) = (w.task(), self.rows_per_batch);
        w.bound(task, self.tasks());
        let share = w.define(task % self.shares, self.shares);
        let batch = w.define(task / self.shares / self.blocks, self.batches);
        let number = w.define(task / self.shares % self.blocks, self.blocks);

        // The tiles are dealt out evenly, so blocks differ by one tile at most.
        let tiles = rows_per_batch.ceil_div(self.tile_rows);
        let start_of = |block: Expr| match tiles.exact_div(self.blocks) {
            Some(each) => block * each * self.tile_rows,
            None => block * tiles / self.blocks * self.tile_rows,
        };
        let (start, mut end) = (start_of(number), start_of(number + 1));
        if !w.simplify(rows_per_batch % self.tile_rows).is(0) {
            end = end.minimum(rows_per_batch);
        }
        let first_row = w.define(start, rows_per_batch);
        let rows = w.define(end - start, rows_per_batch + 1);
        let block = Block {
            row_axes,
            batch,
            rows_per_batch,
            first_row,
            rows,
            most_rows: self.most_rows.minimum(rows_per_batch),
            tile_share: (0.into(), 1.into()),
            neighbours: None,
            columns: None,
            most_panels: 1.into(),
        };
        (block, share)
    }
}

/// The part of a stage that one task computes.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// How many of the stage's leading axes count its rows.
    pub row_axes: usize,
    pub batch: Expr,
    pub rows_per_batch: Expr,
    /// Counted from the start of the batch.
    pub first_row: Expr,
    pub rows: Expr,
    /// The most rows that any block has.
    pub most_rows: Expr,
    /// Which of how many equal shares of a contraction's tiles the task has.
    pub tile_share: (Expr, Expr),
    /// The range of a stencil's last axis but one; all if `None`.
    pub neighbours: Option<(Expr, Expr)>,
    /// The range of the last axis, or of a contraction's panels; all if `None`.
    pub columns: Option<(Expr, Expr)>,
    /// The most panels that any task has, if they are cut.
    pub most_panels: Expr,
}

impl Block {
    /// The same part of a stage whose first `row_axes` axes make `each` rows for each of these.
    pub fn refined(&self, row_axes: usize, each: Expr) -> Self {
        Self {
            row_axes,
            rows_per_batch: self.rows_per_batch * each,
            first_row: self.first_row * each,
            rows: self.rows * each,
            most_rows: self.most_rows * each,
            ..*self
        }
    }

    /// The values of the leading axes in the block's `row`-th row.
    pub fn row(&self, w: &mut Writer<'_>, stage: &Stage, row: Expr) -> Point {
        let row = w.define(self.first_row + row, self.rows_per_batch);
        let axes = &stage.axes[..self.row_axes];
        // Where whole axes count the batches, those need not be divided out again for each row.
        let batch_axes = (0..=axes.len()).find(|&n| volume(&axes[n..]) == self.rows_per_batch);
        let values: Vec<(Sym, Expr)> = match batch_axes {
            Some(n) => [coordinates(self.batch, &axes[..n]), coordinates(row, &axes[n..])].concat(),
            None => coordinates(self.batch * self.rows_per_batch + row, axes),
        };
        Point::scalar(values.into_iter().map(|(axis, value)| (axis, w.simplify(value))).collect())
    }
}
