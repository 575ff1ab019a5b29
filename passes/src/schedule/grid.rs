//! Numbers a kernel's tasks. The cuts depend on sizes and the target alone, so results do not
//! depend on the number of threads.

use tensmith_ir::Expr;

use super::Tile;
use super::writer::Writer;

/// Rows cut into even blocks, each of which may be cut into columns.
pub(super) struct Grid {
    /// No block crosses from one period of rows into the next.
    periods: Expr,
    period: Expr,
    /// Blocks are whole multiples of this many rows, apart from the last of a period.
    unit: i64,
    blocks: Expr,
    columns: Expr,
}

impl Grid {
    /// Blocks of at most `most` rows, rounded up to whole units.
    pub fn new(periods: Expr, period: Expr, most: i64, unit: i64) -> Self {
        let blocks = period.ceil_div((most + unit - 1) / unit * unit);
        Self { periods, period, unit, blocks, columns: 1.into() }
    }

    /// The same with a number of blocks that 2 or 4 threads can share evenly.
    pub fn balanced(self) -> Self {
        Self {
            blocks: (self.blocks.ceil_div(4) * 4).minimum(self.period.ceil_div(self.unit)),
            ..self
        }
    }

    /// The same with an even number of blocks, if there are at least `least` rows.
    pub fn halved(self, least: i64) -> Self {
        Self {
            blocks: self
                .period
                .greater_eq(least.max(2 * self.unit))
                .select(self.blocks.ceil_div(2) * 2, self.blocks),
            ..self
        }
    }

    pub fn with_columns(self, columns: Expr) -> Self {
        Self { columns, ..self }
    }

    pub fn tasks(&self) -> Expr {
        self.periods * self.blocks * self.columns
    }

    /// The rows of the present task, and the number of its share of the columns.
    pub fn tile(&self, w: &mut Writer, axes: usize) -> (Tile, Expr) {
        let task = w.task();
        w.bound(task, self.tasks());
        let column = w.define(task % self.columns, self.columns);
        let outer = w.define(task / self.columns / self.blocks, self.periods);
        let block = w.define(task / self.columns % self.blocks, self.blocks);
        let units = self.period.ceil_div(self.unit);
        let edge = |block: Expr| match units.exact_div(self.blocks) {
            Some(each) => block * each * self.unit,
            None => block * units / self.blocks * self.unit,
        };
        let is_whole = w.simplify(self.period % self.unit).is(0);
        let end = if is_whole { edge(block + 1) } else { edge(block + 1).minimum(self.period) };
        let (start, count) =
            (w.define(edge(block), self.period), w.define(end - edge(block), self.period + 1));
        (
            Tile {
                axes,
                outer,
                period: self.period,
                start,
                count,
                columns: None,
                is_one_row: false.into(),
            },
            column,
        )
    }
}
