//! Numbers a kernel's tasks. The cuts depend on sizes and the target alone, so results do not
//! depend on the number of threads.
//!
//! ```text
//! task = (batch * blocks + block) * column_shares + column_share
//! ```

use std::fmt::{self, Display, Formatter};

use tensmith_ir::axes::{coordinates, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Sym};

use crate::write::{Point, Writer};

/// How the rows of each batch are cut into blocks of about equal size, one for each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The most rows in a block, before it is rounded up to whole tiles.
    pub most_rows: i64,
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
}

impl Display for Blocks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "blocks of up to {} rows", self.most_rows)?;
        match self.count {
            BlockCount::Fewest => Ok(()),
            BlockCount::EvenFromRows(rows) => {
                write!(f, ", an even number of them from {rows} rows on")
            }
            BlockCount::MultipleOf(threads) => write!(f, ", a multiple of {threads} of them"),
        }
    }
}

/// The tasks of a stage or a chain.
pub(super) struct Grid {
    batches: Expr,
    rows_per_batch: Expr,
    tile_rows: i64,
    blocks: Expr,
    column_shares: Expr,
}

impl Grid {
    pub fn new(batches: Expr, rows_per_batch: Expr, plan: Blocks) -> Self {
        let Blocks { most_rows, tile_rows, count } = plan;
        let fewest = rows_per_batch.ceil_div((most_rows + tile_rows - 1) / tile_rows * tile_rows);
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
        };
        Self { batches, rows_per_batch, tile_rows, blocks, column_shares: 1.into() }
    }

    /// The grid of a chain of so many `rows` in all.
    pub fn of_chain(rows: Expr, rows_per_batch: Expr, plan: Blocks) -> Self {
        let batches = match rows_per_batch == rows {
            true => 1.into(),
            false => rows.exact_div(rows_per_batch).unwrap_or(rows / rows_per_batch),
        };
        Self::new(batches, rows_per_batch, plan)
    }

    /// The same with each block's columns shared between so many tasks.
    pub fn with_column_shares(self, column_shares: Expr) -> Self {
        Self { column_shares, ..self }
    }

    pub fn tasks(&self) -> Expr {
        self.batches * self.blocks * self.column_shares
    }

    /// The rows of the present task, and the number of its share of the columns.
    pub fn locate(&self, w: &mut Writer<'_>, row_axes: usize) -> (Block, Expr) {
        let (task, rows_per_batch) = (w.task(), self.rows_per_batch);
        w.bound(task, self.tasks());
        let share = w.define(task % self.column_shares, self.column_shares);
        let batch = w.define(task / self.column_shares / self.blocks, self.batches);
        let number = w.define(task / self.column_shares % self.blocks, self.blocks);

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
        (Block { row_axes, batch, rows_per_batch, first_row, rows, columns: None }, share)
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
    /// The range of the last axis, or of a contraction's panels; all if `None`.
    pub columns: Option<(Expr, Expr)>,
}

impl Block {
    /// The same part of a stage whose first `row_axes` axes make `each` rows for each of these.
    pub fn refined(&self, row_axes: usize, each: Expr) -> Self {
        Self {
            row_axes,
            rows_per_batch: self.rows_per_batch * each,
            first_row: self.first_row * each,
            rows: self.rows * each,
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
