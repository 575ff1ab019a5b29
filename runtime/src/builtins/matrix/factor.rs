//! LU and Cholesky factors of one matrix, in place. Both go by blocks of rows:
//!
//! ```text
//! for each block:
//!     finish its rows, on one thread
//!     subtract multiples of them from every row below, on all
//! ```

use super::rows::{BLOCK, Workers, subtract_rows};
use crate::Result;

/// Takes a row-major matrix that is not empty, and its number of columns.
pub(super) type Factor = fn(&mut [f64], usize, &mut Workers<'_, '_>) -> Result<()>;

/// Gaussian elimination with partial pivoting. The last row is not the matrix's, and gets the swaps.
pub(super) fn lu(matrix: &mut [f64], width: usize, workers: &mut Workers<'_, '_>) -> Result<()> {
    let (matrix, swaps) = matrix.split_at_mut(matrix.len() - width);
    let steps = width.min(matrix.len() / width);
    for start in (0..steps).step_by(BLOCK) {
        let end = steps.min(start + BLOCK);
        for step in start..end {
            let rest = &mut matrix[step * width..];
            swaps[step] = (step + eliminate(rest, width, step, end)) as f64;
            workers.advance(rest.len() / width * (end - step))?;
        }
        for row in start + 1..end {
            let (above, rest) = matrix.split_at_mut(row * width);
            let (left, right) = rest[..width].split_at_mut(end);
            subtract_rows(right, &left[start..row], &above[start * width + end..], width);
            workers.advance(right.len() * (row - start))?;
        }
        let (above, below) = matrix.split_at_mut(end * width);
        workers.update_rows(below, [width, width - end], &|_, row| {
            let (left, right) = row.split_at_mut(end);
            subtract_rows(right, &left[start..], &above[start * width + end..], width);
        })?;
    }
    Ok(())
}

/// Brings the row with the largest element in `column` to the top, and subtracts it from the others
/// as far as the column `end`. Gives the place that it had: the first of equals, as in LAPACK.
fn eliminate(rows: &mut [f64], width: usize, column: usize, end: usize) -> usize {
    let (mut best, mut largest) = (0, rows[column].abs());
    for (n, row) in rows.chunks_exact(width).enumerate() {
        let size = row[column].abs();
        if size.total_cmp(&largest).is_gt() {
            (best, largest) = (n, size);
        }
    }
    let (top, below) = rows.split_at_mut(width);
    if best > 0 {
        top.swap_with_slice(&mut below[(best - 1) * width..][..width]);
    }
    if largest != 0.0 {
        for row in below.chunks_exact_mut(width) {
            let factor = row[column] / top[column];
            row[column] = factor;
            let pairs = row[column + 1..end].iter_mut().zip(&top[column + 1..end]);
            pairs.for_each(|(x, above)| *x -= factor * above);
        }
    }
    best
}

/// `U` with `UᵀU = matrix`, in the upper triangle. It stops at a diagonal element that is not positive.
pub(super) fn cholesky(
    matrix: &mut [f64],
    side: usize,
    workers: &mut Workers<'_, '_>,
) -> Result<()> {
    // Takes the `finished` rows out of the row `number`.
    let update = |finished: &[f64], number: usize, row: &mut [f64]| {
        let (mut factors, count) = ([0.0; BLOCK], finished.len() / side);
        (0..count).for_each(|n| factors[n] = finished[n * side + number]);
        let from_diagonal = finished.get(number..).unwrap_or_default();
        subtract_rows(&mut row[number..], &factors[..count], from_diagonal, side);
    };
    for start in (0..side).step_by(BLOCK) {
        let end = side.min(start + BLOCK);
        for step in start..end {
            let (above, rest) = matrix.split_at_mut(step * side);
            update(&above[start * side..], step, &mut rest[..side]);
            if rest[step] <= 0.0 || rest[step].is_nan() {
                return Ok(());
            }
            let root = rest[step].sqrt();
            rest[step] = root;
            rest[step + 1..side].iter_mut().for_each(|x| *x /= root);
            workers.advance((side - step) * (step - start + 1))?;
        }
        let (above, below) = matrix.split_at_mut(end * side);
        let finished = &above[start * side..];
        workers.update_rows(below, [side, side - end], &|n, row| update(finished, end + n, row))?;
    }
    Ok(())
}
