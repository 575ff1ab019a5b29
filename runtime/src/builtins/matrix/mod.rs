//! Factorisations and triangular systems, in `f64`.
//!
//! Each has one orientation; the compiler transposes, flips and converts around them. All their work
//! is subtracting multiples of finished rows from another row, in the order of plain elimination, so
//! results depend on neither the blocks nor the threads.

mod factor;
mod rows;

use factor::{Factor, cholesky, lu};
use rows::{BLOCK, Workers, subtract_rows};

use super::args::{integers, size};
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{DType, Result, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `matrix.determinant` | floats `[batch.., n, n]` | | `[batch..]` of the same dtype |
/// | `matrix.lu` | `f64[batch.., m, n]` | | `f64[batch.., m + 1, n]`: both factors, and below them the row that each step swapped its own with |
/// | `matrix.cholesky` | `f64[batch.., n, n]`, read above the diagonal | | `U` in that triangle. It ends at a diagonal element that is not positive |
/// | `matrix.substitute` | upper triangles `f64[.., n, n]`, `f64[batch.., k, n]`, each one's triangle `i64[batch..]` | | Each row times the inverse of its triangle |
/// | `matrix.row_order` | swaps, integers `[batch.., k]` | `m`, whether to undo them | `i64[batch.., m]`: where each row comes from |
pub(super) const TABLE: Table = &[
    ("matrix.determinant", determinants),
    ("matrix.lu", |args| {
        let matrices = args.tensor()?;
        Ok(vec![factor_each(args, &matrices, 1, lu)?.into()])
    }),
    ("matrix.cholesky", |args| {
        let matrices = args.tensor()?;
        square(&matrices)?;
        Ok(vec![factor_each(args, &matrices, 0, cholesky)?.into()])
    }),
    ("matrix.substitute", substitute),
    ("matrix.row_order", row_order),
];

/// From this many matrices on, each thread takes whole ones.
const MANY_MATRICES: usize = 8;
/// So it does up to this many rows or columns, where a block's update is too short to share.
const SMALL_SIDE: usize = 4 * BLOCK;

/// The batch's dims, the rows and the columns.
fn split(matrices: &Tensor) -> Result<(&[usize], usize, usize)> {
    match *matrices.shape() {
        [ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
        ref shape => Err(invalid!("expected matrices, got a tensor of shape {shape:?}")),
    }
}

/// The batch's dims, and the side.
fn square(matrices: &Tensor) -> Result<(&[usize], usize)> {
    match (split(matrices)?, matrices.dtype()) {
        ((batch, rows, columns), dtype) if rows == columns && dtype.is_float() => Ok((batch, rows)),
        (_, dtype) => {
            Err(invalid!("expected square matrices of floats, got {dtype}{:?}", matrices.shape()))
        }
    }
}

/// Applies `factor` to a copy of each matrix that has `added_rows` of zeros below it.
fn factor_each(
    args: &mut Args<'_>,
    matrices: &Tensor,
    added_rows: usize,
    factor: Factor,
) -> Result<Tensor> {
    let ((batch, rows, columns), source) = (split(matrices)?, matrices.as_slice::<f64>()?);
    let shape = [batch, &[rows.saturating_add(added_rows), columns]].concat();
    if source.is_empty() {
        return Tensor::zeros(DType::F64, &shape);
    }
    let mut result = args.fresh(DType::F64, &shape)?;
    let (all, given, length) =
        (result.elements_mut::<f64>()?, rows * columns, (rows + added_rows) * columns);
    let factor_run = |first: usize, run: &mut [f64], workers: &mut Workers<'_, '_>| {
        for (n, matrix) in run.chunks_exact_mut(length).enumerate() {
            matrix[..given].copy_from_slice(&source[(first + n) * given..][..given]);
            matrix[given..].fill(0.0);
            factor(matrix, columns, workers)?;
        }
        Ok(())
    };
    let side = rows.min(columns);
    if side <= SMALL_SIDE || source.len() / given >= MANY_MATRICES {
        args.for_rows(all, length, given.saturating_mul(side / 8 + 4), |first, run, pace| {
            factor_run(first, run, &mut Workers::One(pace))
        })?;
    } else {
        factor_run(0, all, &mut Workers::All(args, vector_for(given)?))?;
    }
    Ok(result)
}

fn determinants(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let matrices = args.tensor()?;
    let ((batch, side), dtype) = (square(&matrices)?, matrices.dtype());
    let mut wide = args.fresh(DType::F64, matrices.shape())?;
    for (at, element) in wide.elements_mut::<f64>()?.iter_mut().enumerate() {
        *element = dtype.decode(matrices.bits(at));
        args.advance(1)?;
    }
    let factors = factor_each(args, &wide, 1, lu)?;
    let (factors, mut result) = (factors.as_slice::<f64>()?, Tensor::zeros(dtype, batch)?);
    for (n, target) in result.bytes_mut()?.chunks_exact_mut(dtype.size()).enumerate() {
        let own = &factors[n * (side + 1) * side..];
        let pivot = |step: usize| match own[side * side + step] == step as f64 {
            true => own[step * side + step],
            false => -own[step * side + step],
        };
        let bits = dtype.encode((0..side).map(pivot).product());
        target.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        args.advance(side + 1)?;
    }
    Ok(vec![result.into()])
}

fn substitute(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (triangles, given, choices) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let ((_, side), (batch, per_matrix, width)) = (square(&triangles)?, split(&given)?);
    if width != side || choices.shape() != batch {
        let (rows, triangles) = (given.shape(), triangles.shape());
        return Err(invalid!("rows {rows:?} do not fit triangles {triangles:?} or their numbers"));
    }
    let mut result = args.fresh(DType::F64, given.shape())?;
    let (triangles, given) = (triangles.as_slice::<f64>()?, given.as_slice::<f64>()?);
    let (choices, area) = (choices.as_slice::<i64>()?, side.saturating_mul(side));
    let triangle = |row: usize| {
        let choice = choices[row / per_matrix];
        let start = size(choice)?.saturating_mul(area);
        let found = triangles.get(start..start.saturating_add(area));
        found.ok_or_else(|| invalid!("there is no triangle {choice}"))
    };
    if !given.is_empty() {
        let rows = result.elements_mut::<f64>()?;
        args.for_rows(rows, side, area / 4 + 4 * side, |first, run, pace| {
            run.copy_from_slice(&given[first * side..][..run.len()]);
            // A few rows go through each block of their triangle while it is in the cache.
            for (number, few) in run.chunks_mut(BLOCK * side).enumerate() {
                for start in (0..side).step_by(BLOCK) {
                    for (n, row) in few.chunks_exact_mut(side).enumerate() {
                        substitute_block(row, triangle(first + number * BLOCK + n)?, start);
                        pace.advance(BLOCK * side)?;
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(vec![result.into()])
}

/// Finds the block of unknowns from `start` on, and takes them out of the rest of `row`.
fn substitute_block(row: &mut [f64], triangle: &[f64], start: usize) {
    let (side, end) = (row.len(), row.len().min(start + BLOCK));
    let (found, rest) = row.split_at_mut(end);
    for step in start..end {
        let own = &triangle[step * side..][step..end];
        let unknown = found[step] / own[0];
        found[step] = unknown;
        found[step + 1..].iter_mut().zip(&own[1..]).for_each(|(x, above)| *x -= unknown * above);
    }
    subtract_rows(rest, &found[start..], &triangle[start * side + end..], side);
}

fn row_order(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (swaps, rows, undoes) = (args.tensor()?, size(args.int()?)?, args.int()? != 0);
    let Some((&steps, batch)) = swaps.shape().split_last().filter(|(steps, _)| **steps <= rows)
    else {
        return Err(invalid!("swaps of shape {:?} do not fit {rows} rows", swaps.shape()));
    };
    let mut partners = vector_for(swaps.len())?;
    partners.extend(integers(&swaps)?);
    let mut result = args.fresh(DType::I64, &[batch, &[rows]].concat())?;
    if !result.is_empty() {
        let all = result.elements_mut::<i64>()?;
        for (n, order) in all.chunks_exact_mut(rows).enumerate() {
            order.iter_mut().zip(0..).for_each(|(source, row)| *source = row);
            for turn in 0..steps {
                let step = if undoes { steps - 1 - turn } else { turn };
                let partner = usize::try_from(partners[n * steps + step]).ok();
                let outside = || invalid!("a pivot names none of the matrix's {rows} rows");
                order.swap(step, partner.filter(|&row| row < rows).ok_or_else(outside)?);
            }
            args.advance(rows)?;
        }
    }
    Ok(vec![result.into()])
}
