//! Which of a contraction's rows have the same right factor.
//!
//! Such rows form a batch: all the rows of a layer with weights, or those of one head in attention.
//! A tile reads its panel once for all its rows, so neither a tile nor a block may leave its batch.

use tensmith_ir::Expr;
use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::Stage;

/// The axes after the first `row_axes` that still count rows of one batch.
pub(super) fn inner_rows(stage: &Stage, row_axes: usize) -> &[Axis] {
    let before_columns = stage.axes[row_axes..].split_last().map_or(&[][..], |(_, rest)| rest);
    let in_batch = before_columns.iter().take_while(|axis| stage.shares_panels_along(axis.0));
    &before_columns[..in_batch.count()]
}

/// Of the rows that the first `row_axes` axes make, how many in a row are one batch.
pub(super) fn rows_per_batch(stage: &Stage, row_axes: usize) -> Expr {
    let innermost_first = stage.axes[..row_axes].iter().rev();
    let in_batch = innermost_first.take_while(|axis| stage.shares_panels_along(axis.0));
    in_batch.map(|(_, extent)| extent).product()
}

/// The same for a chain of so many `rows`, if those of its contractions that have batches agree.
pub(super) fn chain_rows_per_batch(stages: &[Stage], rows: Expr) -> Option<Expr> {
    let mut agreed = rows;
    for stage in stages.iter().filter(|stage| stage.packing().is_some()) {
        match rows_per_batch(stage, stage.row_axes(rows)?) {
            own if own == rows || own == agreed => {}
            own if agreed == rows => agreed = own,
            _ => return None,
        }
    }
    Some(agreed)
}

/// How many of a stage's axes count rows when it runs in a chain of so many `rows`. A contraction
/// adds its inner rows, so that its tiles can span them.
pub(super) fn row_axes_in_chain(stage: &Stage, rows: Expr) -> usize {
    let shared = stage.row_axes(rows).unwrap_or(0);
    shared + stage.packing().map_or(0, |_| inner_rows(stage, shared).len())
}

/// The terms in each row that the first `row_axes` axes make.
pub(super) fn row_terms(stage: &Stage, row_axes: usize) -> Expr {
    volume(&stage.all_axes()[row_axes..])
}

/// The most terms that any stage of a chain of so many `rows` has in each.
pub(super) fn chain_row_terms(stages: &[Stage], rows: Expr) -> Expr {
    let of_stage = |stage: &Stage| row_terms(stage, stage.row_axes(rows).unwrap_or(0));
    stages.iter().map(of_stage).fold(1.into(), Expr::maximum)
}
