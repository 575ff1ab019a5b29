//! Inverses, linear systems, factors and determinants.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{dims_of_ranks, same_size};
use tensmith_ops::complex::Numbers;
use tensmith_ops::linalg::{self, Lu, Triangle};

use super::{Row, flat, many, one, stretched};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    many("linalg_inv inverse linalg_inv_ex", |b, n| {
        let ((lu, failures), identity) = (factor(b, n)?, linalg::identity_for(b, n.input()?)?);
        Ok(vec![lu.solve(b, identity, false)?, failures])
    }),
    many("linalg_solve linalg_solve_ex _linalg_solve_ex", |b, n| {
        let (lu, failures) = factor(b, n)?;
        let solution = solve(b, n, |b, right, is_flipped| lu.solve(b, right, is_flipped))?;
        let factors = if n.name.starts_with('_') { packed(b, n, lu)? } else { Vec::new() };
        Ok([vec![solution], factors, vec![failures]].concat())
    }),
    one("linalg_solve_triangular", |b, n| {
        let (matrices, upper, unit) = (n.input()?, n.get("upper")?, n.get("unitriangular")?);
        solve(b, n, |b, right, transposed| {
            linalg::solve_triangular(b, matrices, Triangle { upper, unit, transposed }, right)
        })
    }),
    many("triangular_solve", |b, n| {
        let [right, matrices] = n.first()?;
        let (upper, unit) = (n.get("upper")?, n.get("unitriangular")?);
        let triangle = Triangle { upper, unit, transposed: n.get("transpose")? };
        let solution = linalg::solve_triangular(b, matrices, triangle, right)?;
        let mut dims = b.dims(solution)?;
        let last = dims.len() - 1;
        dims[last] = dims[last - 1];
        Ok(vec![solution, stretched(b, matrices, &dims)?])
    }),
    many("linalg_cholesky linalg_cholesky_ex", |b, n| {
        let [factors, failures] = linalg::cholesky(b, n.input()?, n.get("upper")?)?;
        if n.get_or("check_errors", true)? {
            linalg::require_definite(b, failures)?;
        }
        Ok(vec![factors, failures])
    }),
    one("cholesky_solve", |b, n| linalg::solve_by_cholesky(b, n.at(1)?, n.get("upper")?, n.at(0)?)),
    one("cholesky_inverse", |b, n| {
        let (factors, identity) = (n.input()?, linalg::identity_for(b, n.input()?)?);
        linalg::first_zero(b, factors).and_then(|failures| linalg::require_regular(b, failures))?;
        linalg::solve_by_cholesky(b, factors, n.get("upper")?, identity)
    }),
    one("linalg_det det _linalg_det", |b, n| ops::determinant(b, n.input()?)),
    many("linalg_slogdet slogdet _linalg_slogdet", |b, n| Ok(log_determinant(b, n)?.to_vec())),
    one("logdet", |b, n| {
        let parts = log_determinant(b, n)?;
        ops::map(b, &parts, |_, v| v[0].ge(0).select(v[1], f64::NAN))
    }),
    many("linalg_lu_factor linalg_lu_factor_ex _lu_with_info", |b, n| {
        let (lu, failures) = factor(b, n)?;
        Ok([packed(b, n, lu)?, vec![failures]].concat())
    }),
    many("linalg_lu", |b, n| {
        let (lu, dtype) = (pivoted(b, n)?, b.dtype(n.input()?)?);
        let [lower, upper] = linalg::lu_triangles(b, lu.factors(), dtype)?;
        Ok(vec![lu.permutation(b, dtype)?, lower, upper])
    }),
    many("lu_unpack", unpack),
    one("linalg_lu_solve", |b, n| {
        let (lu, adjoint) = (given_factors(b, n.first()?)?, n.get::<bool>("adjoint")?);
        solve(b, n, |b, right, is_flipped| lu.solve(b, right, is_flipped != adjoint))
    }),
    one("lu_solve", |b, n| given_factors(b, [n.at(1)?, n.at(2)?])?.solve(b, n.input()?, false)),
    one("linalg_tensorinv", |b, n| {
        let (matrix, [rows, columns]) = as_matrix(b, n.input()?, n.get("ind")?)?;
        linalg::inverse(b, matrix).and_then(|inverse| b.reshape(inverse, &[columns, rows].concat()))
    }),
    one("linalg_tensorsolve", solve_tensor),
    // A decomposed program checks the `info` of a function such as `inv_ex` by this.
    many("_linalg_check_errors", |b, n| {
        n.ignore(&["is_matrix"]);
        check_failures(b, n.input()?, n.get("api_name")?).map(|()| Vec::new())
    }),
];

/// What stands in for those rows on complex numbers.
pub(super) const TWINS: &[Row] = &[
    one("linalg_inv inverse", |b, n| linalg::complex_inverse(b, n.at(0)?)),
    one("linalg_solve", solve_complex),
];

/// Fails the run unless the function of this name gave an `info` of zeros.
pub(crate) fn check_failures(b: &mut Builder, failures: Value, function: &str) -> Result<()> {
    match function.contains("cholesky") {
        true => linalg::require_definite(b, failures),
        false => linalg::require_regular(b, failures),
    }
}

fn pivoted(b: &mut Builder, n: &Node<'_, '_>) -> Result<Lu> {
    if !n.get_or("pivot", true)? {
        return Err(Error::unsupported("LU factors without pivoting are not supported")
            .with_remedy("in the model's source, leave out `pivot=False`, as on PyTorch's CPU"));
    }
    Lu::of(b, n.input()?)
}

/// The first argument's factors and `info`. A function that does not give that checks it.
fn factor(b: &mut Builder, n: &Node<'_, '_>) -> Result<(Lu, Value)> {
    let lu = pivoted(b, n)?;
    let failures = lu.failures(b)?;
    // `_lu_with_info` has this argument, but PyTorch does not read it.
    if n.get_or("check_errors", true)? && n.name != "_lu_with_info" {
        linalg::require_regular(b, failures)?;
    }
    Ok((lu, failures))
}

/// The factors and the pivots as LAPACK gives them, with rows counted from 1.
fn packed(b: &mut Builder, n: &Node<'_, '_>, lu: Lu) -> Result<Vec<Value>> {
    let factors = ops::cast(b, lu.factors(), b.dtype(n.input()?)?)?;
    Ok(vec![factors, ops::map(b, &[lu.swaps()], |_, v| (v[0] + 1).cast(DType::I32))?])
}

/// The reverse of [`packed`].
fn given_factors(b: &mut Builder, [factors, pivots]: [Value; 2]) -> Result<Lu> {
    let swaps = ops::map(b, &[pivots], |_, v| v[0] - 1)?;
    Lu::new(b, factors, swaps)
}

/// What is not asked for is an empty vector, and its input may be anything.
fn unpack(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    let ([factors, pivots], dtype) = (n.first()?, b.dtype(n.input()?)?);
    let mut results = vec![ops::fill(b, dtype, 0.0, &[0.into()])?; 3];
    if n.get("unpack_pivots")? {
        results[0] = given_factors(b, [factors, pivots])?.permutation(b, dtype)?;
    }
    if n.get("unpack_data")? {
        results[1..].copy_from_slice(&linalg::lu_triangles(b, factors, dtype)?);
    }
    Ok(results)
}

fn log_determinant(b: &mut Builder, n: &Node<'_, '_>) -> Result<[Value; 2]> {
    let dtype = b.dtype(n.input()?)?;
    Lu::of(b, n.input()?)?.log_determinant(b, dtype)
}

/// Solves `A X = B`, or `X A = B` as `Aᵀ Xᵀ = Bᵀ`; `system` is told whether it is the second. `B`
/// may be vectors, and the result then has a lower rank than `A`.
fn solve(
    b: &mut Builder,
    n: &Node<'_, '_>,
    system: impl FnOnce(&mut Builder, Value, bool) -> Result<Value>,
) -> Result<Value> {
    let (right, rank) = (n.get("B")?, b.rank(n.input()?)?);
    if !n.get::<bool>("left")? {
        let flipped = linalg::transposed(b, right)?;
        return system(b, flipped, true).and_then(|solution| linalg::transposed(b, solution));
    }
    if n.recorded.is_some_and(|meta| meta.sizes.len() < rank) {
        let columns = ops::unsqueeze(b, right, &[-1])?;
        return system(b, columns, false).and_then(|solution| ops::squeeze(b, solution, &[-1]));
    }
    system(b, right, false)
}

/// As [`solve`], for pairs.
fn solve_complex(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [matrices, right] = n.first::<Numbers, 2>()?;
    if !n.get::<bool>("left")? {
        let (matrices, right) = (matrices.transposed(b)?, right.transposed(b)?);
        let solution = linalg::complex_solve(b, matrices, right)?;
        return Ok(Numbers::Complex(solution).transposed(b)?.value());
    }
    let rank = matrices.dims(b)?.len();
    if n.recorded.is_some_and(|meta| meta.sizes.len() < rank) {
        let pairs = right.pairs(b)?;
        let columns = ops::unsqueeze(b, pairs, &[-2])?;
        let solution = linalg::complex_solve(b, matrices, Numbers::Complex(columns))?;
        return ops::squeeze(b, solution, &[-2]);
    }
    linalg::complex_solve(b, matrices, right)
}

/// A square matrix whose rows are the first `axes` of `x`, then the dims of those and of the others.
fn as_matrix(b: &mut Builder, x: Value, axes: usize) -> Result<(Value, [Vec<Expr>; 2])> {
    let mut first = dims_of_ranks(b, x, axes..)?;
    let others = first.split_off(axes);
    let sides = [&first, &others].map(|dims| dims.iter().product::<Expr>());
    same_size(b, "the products of the leading dims and of the others", sides[0], sides[1])?;
    Ok((b.reshape(x, &sides)?, [first, others]))
}

fn solve_tensor(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let ([x, right], rank) = (n.first()?, b.rank(n.input()?)?);
    let last = ops::normalize_axes(b, &n.get_or::<Vec<i64>>("dims", Vec::new())?, rank)?;
    let order: Vec<usize> = (0..rank).filter(|axis| !last.contains(axis)).collect();
    let x = ops::transpose(b, x, &[order, last].concat())?;
    let (matrix, [_, dims]) = as_matrix(b, x, b.rank(right)?)?;
    let column = flat(b, right).and_then(|right| ops::unsqueeze(b, right, &[1]))?;
    linalg::solve(b, matrix, column).and_then(|solution| b.reshape(solution, &dims))
}
