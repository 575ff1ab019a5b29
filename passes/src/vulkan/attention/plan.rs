//! Every choice that shapes an attention's kernel on a GPU.

use tensmith_ir::Expr;
use tensmith_ir::axes::volume;

use crate::attention::find::Attention;
use crate::backend::Context;
use crate::tuning::{Knob, Site};
use crate::vulkan::plan::data::SIDE;
use crate::vulkan::plan::tiles::ENOUGH_TILES;

/// The keys between two updates of a row's maximum. It is a cache's tile.
pub(super) const SPAN: i64 = 64;
/// The terms of a product that are in shared memory at a time.
pub(super) const DEPTH_PART: i64 = 16;
/// The queries of a workgroup. With more, their weights would not fit in shared memory.
const ROWS: [i64; 3] = [16, 32, 64];
/// The most sums of a workgroup, which lie in registers, and the most values in shared memory.
const MAX_SUMS: i64 = 8 << 10;
const MAX_SHARED_VALUES: i64 = 2 << 10;
/// A shorter part of the keys is not worth starting and merging.
const MIN_PART_SPANS: i64 = 2;

pub(super) struct AttentionPlan {
    /// The rows and the columns of a workgroup's sums.
    pub rows: i64,
    pub columns: i64,
    /// How many keys' values are in shared memory at a time.
    pub values_at_once: i64,
    /// If a row's keys may be shared between workgroups: the spans in each part.
    pub part_spans: Option<Expr>,
}

impl AttentionPlan {
    pub fn choose(cx: &Context<'_>, attention: &Attention, source: &str) -> Self {
        let (all_rows, batches) = (volume(&attention.row_axes()), volume(&attention.batch_axes()));
        let columns = (attention.columns + SIDE - 1) / SIDE * SIDE;
        let fitting: Vec<i64> =
            ROWS.into_iter().filter(|rows| rows * columns <= MAX_SUMS).collect();
        let blocks = |rows: i64| batches * all_rows.ceil_div(rows);
        let pays = |&&rows: &&i64| {
            cx.estimates.of(all_rows) > rows / 2
                && (rows <= ROWS[1] || cx.estimates.of(blocks(rows)) >= ENOUGH_TILES)
        };
        let usual = fitting.iter().rfind(pays).copied().unwrap_or(ROWS[0]);
        let sizes =
            [batches, all_rows, attention.keys, attention.depth.into(), attention.columns.into()];
        let rows = cx.tuning.choose(
            &Site::new("attention", &[&sizes], source),
            Knob::WorkgroupRows,
            &fitting,
            usual,
        );

        let (spans, parts) = (
            attention.keys.ceil_div(SPAN),
            Expr::from(ENOUGH_TILES).ceil_div(blocks(rows).maximum(1)),
        );
        let part_spans = spans.ceil_div(parts).maximum(MIN_PART_SPANS);
        // Tokens that attend to each other have many keys only if they are many.
        let is_among_tokens = attention.row_axes().iter().any(|axis| axis.1 == attention.keys);
        let is_whole = is_among_tokens || parts.is(1) || spans.less_eq(part_spans).is_true();
        Self {
            rows,
            columns,
            values_at_once: (1 << (MAX_SHARED_VALUES / columns).ilog2()).min(DEPTH_PART),
            part_spans: (!is_whole).then_some(part_spans),
        }
    }

    /// Into how many parts so many `keys` are cut, if they may be. Even none are one.
    pub fn parts(&self, keys: Expr) -> Option<Expr> {
        self.part_spans.map(|each| keys.ceil_div(SPAN).ceil_div(each).maximum(1))
    }
}
