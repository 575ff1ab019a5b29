//! Whether a chain of stages is faster on a CPU as one kernel.
//!
//! One kernel saves the trips to memory between its stages. It loses if its rows do not fit in
//! cache, are too few to share between threads, or suit one of its stages' schedules badly.

use tensmith_ir::axes::volume;
use tensmith_ir::fused::Stage;

use super::family::Family;
use super::rows::{chain_rows_per_batch, inner_rows, rows_per_batch};
use crate::backend::{Chain, Context};

/// The most elements in one row of a result that stays in cache for the next stage.
const MAX_ROW_ELEMENTS: i64 = 32 << 10;

/// Fewer rows than this do not keep the threads busy.
const MIN_ROWS: i64 = 8;

/// Work of this many terms is not worth a second thread.
const SMALL_WORK: i64 = 32 << 10;

/// Shorter rows than this make poor vectors.
const MIN_ROW_ELEMENTS: i64 = 8;

/// Poor vectors do not matter in a stage that has this many times less work than the largest.
const NEGLIGIBLE_SHARE: i64 = 4;

/// A contraction needs this many rows to make up for reading each panel.
const MIN_ROWS_PER_PANEL: i64 = 16;

pub(super) fn accepts(cx: &Context<'_>, chain: &Chain<'_>) -> bool {
    let work = chain.stages.iter().map(|stage| cx.estimates.of(stage.points()));
    let largest_work = work.max().unwrap_or(0);
    // Work that is small only by a guess must at least be shared where the guess is wrong.
    let grows_by_rows = chain.rows.as_const().is_none()
        || chain.stages.iter().all(|stage| stage.points().less_eq(SMALL_WORK).is_true());
    let keeps_threads_busy =
        cx.estimates.of(chain.rows) >= MIN_ROWS || (largest_work <= SMALL_WORK && grows_by_rows);
    keeps_threads_busy
        && chain.stages.iter().all(|stage| reads_from_cache(cx, chain, stage))
        && chain.stages.iter().all(|stage| rows_suit(cx, chain, stage, largest_work))
        && chain_rows_per_batch(chain.stages, chain.rows).is_some()
}

/// Whether what `stage` reads of the others' results stays in cache, at a gain.
fn reads_from_cache(cx: &Context<'_>, chain: &Chain<'_>, stage: &Stage) -> bool {
    let bytes = |tensor: usize| cx.estimates.of(chain.tensors[tensor].bytes());
    let is_read = |producer: &&Stage| stage.loads().any(|load| load.input == producer.output);
    chain.stages.iter().filter(is_read).all(|producer| {
        let row = chain.tensors[producer.output].row_length(chain.rows);
        // A contraction in a chain reads all its weights again for each block of rows. That pays
        // only if they are no larger than the result that is kept in cache.
        let packed = producer.packed_loads().chain(stage.packed_loads()).map(|load| load.input);
        let mut weights = packed.filter(|&tensor| chain.tensors[tensor].is_constant);
        row.is_some_and(|row| cx.estimates.of(row) <= MAX_ROW_ELEMENTS)
            && weights.all(|tensor| bytes(tensor) <= bytes(producer.output))
    })
}

/// Whether the axes that are left inside a row give `stage`'s schedule what it needs.
fn rows_suit(cx: &Context<'_>, chain: &Chain<'_>, stage: &Stage, largest_work: i64) -> bool {
    let Some(row_axes) = stage.row_axes(chain.rows) else { return false };
    let inside_row = &stage.axes[row_axes..];
    match Family::of(cx, stage) {
        // Codes are for a decoder's single row too, which only tasks of panels can share out.
        Family::Contraction if stage.packing().is_some_and(|packing| packing.codes.is_some()) => {
            false
        }
        // It would pack its panels again for each of the chain's small blocks.
        Family::Contraction if stage.packs_in_place() => false,
        Family::Contraction => {
            let sharing = rows_per_batch(stage, row_axes) * volume(inner_rows(stage, row_axes));
            !inside_row.is_empty() && cx.estimates.of(sharing) >= MIN_ROWS_PER_PANEL
        }
        Family::RowReduction => true,
        // One axis for the neighbours, and one for the vectors.
        Family::Stencil => inside_row.len() >= 2,
        Family::Map => {
            let work = cx.estimates.of(stage.points());
            cx.estimates.of(volume(inside_row)) >= MIN_ROW_ELEMENTS
                || work.saturating_mul(NEGLIGIBLE_SHARE) <= largest_work
                || largest_work <= MIN_ROW_ELEMENTS
        }
    }
}
