//! The shape of a contraction's register tile. Packing and planning must agree on it.

use tensmith_ir::{DType, Expr, Target};

/// The widths, in vectors, that a panel may have.
pub(super) const PANEL_VECTORS: [i64; 3] = [1, 2, 3];

/// Each row of a tile needs a pointer, and more would not stay in the integer registers.
const MAX_TILE_ROWS: i64 = 8;

/// The rows of a tile that is `vectors` wide: as many as leave registers for one row of the right
/// factor and one element of the left. Without fused multiply-adds the product needs one too.
pub(super) fn tile_rows(target: &Target, dtype: DType, vectors: i64) -> i64 {
    let spare = if target.has_fma() && dtype.is_float() { 1 } else { 2 };
    ((target.vector_registers as i64 - vectors - spare) / vectors).min(MAX_TILE_ROWS)
}

/// The rows of a tile over block weights. A row has a sum of integers and a total in each vector. The
/// totals are touched once in a block, so with few registers it is they that wait in memory.
pub(super) fn block_tile_rows(target: &Target) -> i64 {
    if target.vector_registers >= 32 { 6 } else { 4 }
}

/// The vectors across a contraction's panels: the number that wastes least on the last.
pub(super) fn panel_vectors(target: &Target, dtype: DType, columns: Expr) -> i64 {
    const USUAL: i64 = 2;
    let Some(columns) = columns.as_const() else { return USUAL };
    let time = |vectors: i64| {
        let width = vectors * target.lanes(dtype);
        let padded = (columns + width - 1) / width * width;
        // One vector a row leaves a load for every multiply, which is a third slower.
        padded * if vectors == 1 { 4 } else { 3 }
    };
    // Integers need registers for their products, which three vectors would not leave.
    let widest_first = PANEL_VECTORS.into_iter().rev().filter(|&n| dtype.is_float() || n <= USUAL);
    widest_first.min_by_key(|&vectors| time(vectors)).unwrap_or(USUAL)
}
