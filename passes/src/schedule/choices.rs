//! The numbers that shape a schedule, and their defaults for a target.

use tensmith_ir::{DType, Expr, Target};

/// How many panels a single row reads at once. One stream alone does not fill the memory's bandwidth.
pub(crate) const STREAMED_PANELS: i64 = 4;

/// How many elements of `dtype` a vector holds. Narrow ones are mostly widened to `f32`.
pub(crate) fn lanes(target: &Target, dtype: DType) -> i64 {
    (target.vector_bytes / dtype.size().max(4)) as i64
}

/// The rows of a register tile that is `vectors` wide: as many as leave registers for one row of
/// the right factor and one element of the left.
pub(crate) fn tile_rows(target: &Target, dtype: DType, vectors: i64) -> i64 {
    let spare = if target.has_fma() && dtype.is_float() { 1 } else { 2 };
    ((target.vector_registers as i64 - vectors - spare) / vectors).min(8)
}

/// The vectors across a contraction's panels: the number that wastes least on the last.
pub(crate) fn panel_vectors(target: &Target, dtype: DType, columns: Expr) -> i64 {
    let lanes = lanes(target, dtype);
    let Some(columns) = columns.as_const() else { return 2 };
    // One vector a row leaves a load for every multiply, which is a third slower.
    let cost = |vectors: i64| {
        let width = vectors * lanes;
        (columns + width - 1) / width * width * if vectors == 1 { 4 } else { 3 }
    };
    let widths: &[i64] = if dtype.is_float() { &[3, 2, 1] } else { &[2, 1] };
    widths.iter().copied().min_by_key(|&vectors| cost(vectors)).unwrap_or(2)
}
