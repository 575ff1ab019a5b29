//! Inverses, linear systems, factors and determinants.

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::linalg::{self, Lu, Triangle};

use super::{Row, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("MatrixInverse", |b, n| system(b, n).and_then(|matrices| linalg::inverse(b, matrices))),
    row("MatrixSolve", |b, n| {
        let matrices = system(b, n)?;
        linalg::solve(b, matrices, n.input(1)?)
    }),
    row("MatrixTriangularSolve", |b, n| {
        let ([matrices, right], lower) = (n.inputs()?, n.get("lower")?.unwrap_or(true));
        let triangle = Triangle { upper: !lower, unit: false, transposed: n.flag("adjoint")? };
        linalg::solve_triangular(b, matrices, triangle, right)
    }),
    // A matrix that has no factor gives NaN.
    row("Cholesky", |b, n| {
        let [factors, failures] = linalg::cholesky(b, n.input(0)?, false)?;
        let failures = ops::unsqueeze(b, failures, &[-2, -1])?;
        let factors = ops::map(b, &[factors, failures], |_, v| v[1].eq(0).select(v[0], f64::NAN))?;
        b.op(ops::Trilu { upper: false, diagonal: 0.into() }, &[factors])
    }),
    row("MatrixDeterminant", |b, n| ops::determinant(b, n.input(0)?)),
    several("LogMatrixDeterminant", |b, n| {
        let dtype = b.dtype(n.input(0)?)?;
        Ok(Lu::of(b, n.input(0)?)?.log_determinant(b, dtype)?.to_vec())
    })
    .outputs(&["sign", "log_abs_determinant"]),
];

fn system(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    if n.flag("adjoint")? { linalg::transposed(b, n.input(0)?) } else { n.input(0) }
}
