//! Every choice that shapes an attention's kernel.

use tensmith_ir::axes::volume;
use tensmith_ir::{DType, Expr, Target};

use super::operands::TILE;
use crate::attention::find::Attention;

/// The rows of the usual register tile, and the most that a tile may have.
const TILE_ROWS: i64 = 6;
const MAX_TILE_ROWS: i64 = 8;
/// The most vectors across a tile: more would leave too few rows.
const MAX_VECTORS: i64 = 4;
/// The rows of a task. They take turns at a span, which stays in cache for them.
const BLOCK_ROWS: i64 = 48;
/// The keys between two updates of a row's maximum: enough to make up for an update, and few enough
/// for a tile's scores to stay in the first-level cache.
const SPAN: i64 = 4 * TILE;
/// With fewer tasks than this, the keys are cut into parts.
const ENOUGH_TASKS: i64 = 24;
/// A shorter part is not worth starting and merging.
const MIN_PART_TILES: i64 = 2;
/// Up to this many rows, copying the keys into tiles takes longer than it saves.
pub(super) const MAX_ROWS_FOR_KEY_ROWS: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct AttentionPlan {
    pub lanes: i64,
    registers: i64,
    /// The rows of a register tile, and of a task.
    pub tile_rows: i64,
    pub block_rows: i64,
    /// If there may be as few rows as one token has, and other tiles suit those: their number, and
    /// the rows of such a tile.
    pub few: Option<(i64, i64)>,
    pub span: i64,
    /// If a row's keys may be shared between tasks: the keys in each part.
    pub part_keys: Option<Expr>,
}

impl AttentionPlan {
    /// `has_key_rows` says that each key lies as a row, and then there are few queries.
    pub fn choose(target: &Target, attention: &Attention, has_key_rows: bool) -> Self {
        let (rows, batches) = (volume(&attention.row_axes()), volume(&attention.batch_axes()));
        let registers = target.vector_registers as i64;
        let most_rows = if registers >= 32 { MAX_TILE_ROWS } else { TILE_ROWS };
        let even_rows = |rows: i64| (rows - 1) / ((rows - 1) / most_rows + 1) + 1;
        // Tokens that attend to each other are few only if their keys are.
        let is_among_tokens = attention.row_axes().iter().any(|axis| axis.1 == attention.keys);
        let least = rows.eval(&|_| Some(1)).filter(|least| (1..=BLOCK_ROWS).contains(least));
        let least = least.filter(|_| !is_among_tokens || rows.as_const().is_some());
        let is_always_few = has_key_rows || rows.as_const().is_some();
        let tile_rows = least.filter(|_| is_always_few).map_or(TILE_ROWS, even_rows);
        let block_rows = (BLOCK_ROWS + tile_rows - 1) / tile_rows * tile_rows;

        let parts =
            Expr::from(ENOUGH_TASKS).ceil_div((batches * rows.ceil_div(block_rows)).maximum(1));
        let tiles = attention.keys.ceil_div(TILE);
        let part_keys = tiles.ceil_div(parts).maximum(MIN_PART_TILES) * TILE;
        let is_whole =
            is_among_tokens || parts.is(1) || attention.keys.less_eq(part_keys).is_true();
        Self {
            lanes: target.lanes(DType::F32),
            registers,
            tile_rows,
            block_rows,
            few: least.map(|rows| (rows, even_rows(rows))).filter(|&(_, own)| own != tile_rows),
            span: SPAN,
            part_keys: (!is_whole).then_some(part_keys),
        }
    }

    /// The vectors across a tile of so many rows. Besides its totals, a step keeps one side in
    /// registers, and one element of the other.
    pub fn vectors(&self, rows: i64) -> i64 {
        let fits = |&vectors: &i64| rows * vectors + rows.min(vectors) < self.registers;
        [MAX_VECTORS, 2].into_iter().find(fits).unwrap_or(1)
    }

    /// Into how many parts so many `keys` are cut. Even none are one.
    pub fn parts(&self, keys: Expr) -> Expr {
        self.part_keys.map_or(1.into(), |each| keys.ceil_div(each).maximum(1))
    }
}
