//! **Unstable.** Factors, inverses and linear systems of the matrices in the last two axes.
//!
//! They are computed in `f64` and rounded once, and batches broadcast. A matrix that has no inverse or
//! no factor is no error by itself: its *failure* is an `i32`, LAPACK's `info`, which is 0 or the
//! number from 1 of the step that failed. [`require_regular`] and [`require_definite`] make it one.

mod cholesky;
mod lu;
mod triangular;

pub use cholesky::*;
pub use lu::*;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Value};
pub use triangular::*;

use crate::check::{Takes, dims_with_axis, same_size};
use crate::{Eye, swap_axes};

/// Each matrix transposed.
pub fn transposed(b: &mut Builder, matrices: Value) -> Result<Value> {
    let rank = dims_with_axis(b, matrices, 1)?.len();
    swap_axes(b, matrices, rank - 2, rank - 1)
}

/// The failure of a triangular matrix: where its diagonal first has a zero.
pub fn first_zero(b: &mut Builder, matrices: Value) -> Result<Value> {
    first_on_diagonal(b, matrices, |x| x.eq(0))
}

/// Fails the run unless each of `failures` is 0.
pub fn require_regular(b: &mut Builder, failures: Value) -> Result<()> {
    require_none(b, failures, "a matrix is singular, as its pivot {} is zero; check the input")
}

/// [`require_regular`] for the failures of [`cholesky`].
pub fn require_definite(b: &mut Builder, failures: Value) -> Result<()> {
    let message = "a matrix is not positive definite, as its leading minor of order {} is not; \
                   check the input, or add a little to its diagonal";
    require_none(b, failures, message)
}

fn require_none(b: &mut Builder, failures: Value, message: &str) -> Result<()> {
    Takes::Integers.check(b, &[failures])?;
    let worst = b.reduce_unchecked(Reduction::Max, &[], &b.dims(failures)?, |k, _, r| {
        k.load(failures, r).abs()
    })?;
    let worst = b.read_int(worst)?;
    // The maximum of an empty batch is negative.
    b.require(worst.less_eq(0), message, &[worst])
}

/// For each matrix, the number from 1 of the first diagonal element that `fails`, or 0.
fn first_on_diagonal(
    b: &mut Builder,
    matrices: Value,
    fails: fn(Scalar<'_>) -> Scalar<'_>,
) -> Result<Value> {
    let (batch, rows, columns) = split(b, matrices)?;
    let length = b.simplify(rows.minimum(columns));
    let first = b.reduce_unchecked(Reduction::Min, &batch, &[length], |k, i, r| {
        fails(k.load(matrices, &at(i, r[0], r[0]))).select(k.index(r[0]), i64::MAX)
    })?;
    b.compute_unchecked(&batch, |k, i| {
        let first = k.load(first, i);
        (first.eq(i64::MAX).select(first.like(-1), first) + 1).cast(DType::I32)
    })
}

/// The identity that fits square `matrices`, in their dtype and without their batch.
pub fn identity_for(b: &mut Builder, matrices: Value) -> Result<Value> {
    let (dtype, (_, side)) = (b.dtype(matrices)?, square(b, matrices)?);
    b.op(Eye { dtype, rows: side, columns: side, diagonal: 0.into() }, &[])
}

/// The batch's dims, the rows and the columns of matrices of floats.
fn split(b: &Builder, matrices: Value) -> Result<(Vec<Expr>, Expr, Expr)> {
    Takes::Floats.check(b, &[matrices])?;
    match b.dims(matrices)?[..] {
        [ref batch @ .., rows, columns] => Ok((batch.to_vec(), rows, columns)),
        _ => Err(b.invalid(format!("expected matrices, found {}", b.ty(matrices)))),
    }
}

/// The batch's dims, and the side.
fn square(b: &mut Builder, matrices: Value) -> Result<(Vec<Expr>, Expr)> {
    let (batch, rows, columns) = split(b, matrices)?;
    same_size(b, "the rows and the columns", rows, columns)?;
    Ok((batch, b.simplify(rows)))
}

/// The dims or the index of a batch, then those of a matrix.
fn at(batch: &[Expr], row: Expr, column: Expr) -> Vec<Expr> {
    [batch, &[row, column]].concat()
}

/// What [`at`] joins.
fn parts(index: &[Expr]) -> (&[Expr], Expr, Expr) {
    let (batch, matrix) = index.split_at(index.len() - 2);
    (batch, matrix[0], matrix[1])
}
