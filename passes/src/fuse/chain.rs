//! Proves that stages can run row by row.
//!
//! Cut the leading axes of every stage into the same number of rows. If each stage writes only its
//! own row of its result, and reads only its own row of the others', then any block of rows can
//! pass through all stages by itself, and the results between them need room for that block alone.

use tensmith_ir::axes::{facts_of, position, uses_any, volume};
use tensmith_ir::fused::{GroupTensor, Stage, is_packed};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Sym};

/// Every number of rows that `stage` can be cut into, from the fewest to the most.
pub(super) fn row_counts(stage: &Stage) -> Vec<Expr> {
    (0..=stage.axes.len()).map(|count| volume(&stage.axes[..count])).collect()
}

/// Whether `stage` can follow the `earlier` ones, when all are cut into `rows` rows.
pub(super) fn can_follow(
    earlier: &[Stage],
    stage: &Stage,
    rows: Expr,
    tensors: &[GroupTensor],
) -> bool {
    let reads_own_row = |load: Access<'_>| {
        let Some(producer) = earlier.iter().find(|other| other.output == load.input) else {
            return true;
        };
        // Every row reads all of a packed factor.
        !is_packed(load)
            && tensors[load.input].row_length(rows).is_some_and(|length| {
                stays_in_row(producer, rows, length, producer.offset, producer.guard)
                    && stays_in_row(stage, rows, length, load.indices[0], load.guard)
            })
    };
    stage.row_axes(rows).is_some() && stage.loads().all(reads_own_row)
}

/// Whether an access stays in the stage's own row of a buffer with rows of `length`.
///
/// It does if its distance from that row's start is the same in every row. The access is inside
/// the buffer in the first row and in the last, so the distance is then less than a row.
fn stays_in_row(stage: &Stage, rows: Expr, length: Expr, offset: Expr, guard: Expr) -> bool {
    let Some(count) = stage.row_axes(rows) else { return false };
    let row_axes = &stage.axes[..count];
    let distance = facts_of(&stage.all_axes()).simplify(offset - position(row_axes) * length);
    let is_from_data = |symbol: &Sym| {
        stage.bodies().any(|body| body.bound_symbols().any(|(bound, _)| bound == *symbol))
    };
    [distance, guard]
        .iter()
        .all(|&e| !uses_any(e, row_axes) && !e.symbols().iter().any(is_from_data))
}
