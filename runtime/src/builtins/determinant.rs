//! Determinants, by Gaussian elimination with partial pivoting in `f64`.

use super::pace::Pace;
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{Result, Tensor, Value};

/// | Name | Inputs | Result |
/// |---|---|---|
/// | `matrix.determinant` | floats `[batch.., n, n]` | `[batch..]` of the same dtype |
pub(super) const TABLE: Table = &[("matrix.determinant", determinants)];

fn determinants(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let matrices = args.tensor()?;
    let dtype = matrices.dtype();
    let (batch, order) = match matrices.shape() {
        [batch @ .., rows, columns] if rows == columns && dtype.is_float() => (batch, *rows),
        shape => return Err(invalid!("expected square matrices of floats, got {dtype}{shape:?}")),
    };
    let mut result = Tensor::zeros(dtype, batch)?;
    let mut matrix = vector_for(if matrices.is_empty() { 0 } else { order * order })?;
    for (n, target) in result.bytes_mut()?.chunks_exact_mut(dtype.size()).enumerate() {
        matrix.clear();
        for row in n * order..(n + 1) * order {
            matrix
                .extend((row * order..(row + 1) * order).map(|at| dtype.decode(matrices.bits(at))));
            args.pace.advance(order)?;
        }
        let bits = dtype.encode(determinant(&mut matrix, order, &mut args.pace)?);
        target.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
    }
    Ok(vec![result.into()])
}

fn determinant(matrix: &mut [f64], order: usize, pace: &mut Pace<'_>) -> Result<f64> {
    let mut product = 1.0;
    for step in 0..order {
        pace.advance(order)?;
        let size = |row: &usize| matrix[row * order + step].abs();
        let best = (step..order).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(step);
        if best != step {
            (step..order).for_each(|n| matrix.swap(step * order + n, best * order + n));
            product = -product;
        }
        let (pivot_row, below) = matrix[step * order..].split_at_mut(order);
        product *= pivot_row[step];
        if pivot_row[step] == 0.0 {
            continue;
        }
        for row in below.chunks_exact_mut(order) {
            let factor = row[step] / pivot_row[step];
            row.iter_mut().zip(&*pivot_row).skip(step).for_each(|(x, above)| *x -= factor * above);
            pace.advance(order)?;
        }
    }
    Ok(product)
}
