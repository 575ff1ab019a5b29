//! LU factors with partial pivoting, and what follows from them.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Type, Value};

use super::{Triangle, at, first_zero, identity_for, parts, require_regular, solve_triangular};
use super::{split, square};
use crate::check::{Takes, call, same_dims, same_size};
use crate::complex::{self, Numbers};
use crate::{Broadcast, Neg, broadcast_dims, cast, concat, narrow};

/// The inverse of each matrix. A singular one fails the run.
pub fn inverse(b: &mut Builder, matrices: Value) -> Result<Value> {
    let identity = identity_for(b, matrices)?;
    solve(b, matrices, identity)
}

/// `X` with `matrices X = right`, in the dtype of `right`. A singular matrix fails the run.
pub fn solve(b: &mut Builder, matrices: Value, right: Value) -> Result<Value> {
    let lu = Lu::of(b, matrices)?;
    lu.failures(b).and_then(|failures| require_regular(b, failures))?;
    lu.solve(b, right, false)
}

/// [`inverse`] for complex matrices. It gives pairs.
pub fn complex_inverse(b: &mut Builder, matrices: Numbers) -> Result<Value> {
    let real = matrices.part(b, 0)?;
    let identity = identity_for(b, real)?;
    complex_solve(b, matrices, Numbers::Real(identity))
}

/// [`solve`] for complex numbers. It gives pairs. `(A + iB)(X + iY) = P + iQ` is the real system
///
/// ```text
/// | A  -B | | X |   | P |
/// | B   A | | Y | = | Q |
/// ```
pub fn complex_solve(b: &mut Builder, matrices: Numbers, right: Numbers) -> Result<Value> {
    let ([real, imaginary], right) = (matrices.parts(b)?, right.parts(b)?);
    let ((batch, side), (right_batch, rows, _)) = (square(b, real)?, split(b, right[0])?);
    same_size(b, "the rows of the matrix and of the right side", side, rows)?;
    let negated = b.op(Neg, &[imaginary])?;
    let top = concat(b, &[real, negated], batch.len() + 1)?;
    let bottom = concat(b, &[imaginary, real], batch.len() + 1)?;
    let whole = concat(b, &[top, bottom], batch.len())?;
    let right = concat(b, &right, right_batch.len())?;
    let solution = solve(b, whole, right)?;
    let axis = b.rank(solution)? - 2;
    let parts = [narrow(b, solution, axis, 0, side)?, narrow(b, solution, axis, side, side)?];
    complex::join(b, parts)
}

/// `A = P L U`, where `L` has ones on its diagonal.
#[derive(Clone, Copy, Debug)]
pub struct Lu {
    factors: Value,
    swaps: Value,
}

impl Lu {
    /// Factors matrices, which need not be square.
    pub fn of(b: &mut Builder, matrices: Value) -> Result<Self> {
        let (batch, rows, columns) = split(b, matrices)?;
        let wide = cast(b, matrices, DType::F64)?;
        let ty = Type::tensor(DType::F64, at(&batch, rows + 1, columns));
        let both = call(b, "matrix.lu", &[wide], &[], ty)?;
        let steps = [&batch[..], &[b.simplify(rows.minimum(columns))]].concat();
        Ok(Self {
            factors: b.compute_unchecked(&at(&batch, rows, columns), |k, i| k.load(both, i))?,
            swaps: b.compute_unchecked(&steps, |k, i| {
                k.load(both, &at(&i[..batch.len()], rows, i[batch.len()])).cast(DType::I64)
            })?,
        })
    }

    /// From what [`Lu::factors`] and [`Lu::swaps`] give, in any floats and integers.
    pub fn new(b: &mut Builder, factors: Value, swaps: Value) -> Result<Self> {
        let (batch, rows, columns) = split(b, factors)?;
        Takes::Integers.check(b, &[swaps])?;
        let steps = [&batch[..], &[b.simplify(rows.minimum(columns))]].concat();
        same_dims(b, "the pivots' dims and those that the factors imply", &b.dims(swaps)?, &steps)?;
        Ok(Self { factors, swaps })
    }

    /// `L` below the diagonal, and `U` on and above it.
    pub fn factors(self) -> Value {
        self.factors
    }

    /// For each step, the row from 0 that it swapped its own with.
    pub fn swaps(self) -> Value {
        self.swaps
    }

    /// The first step whose pivot was zero.
    pub fn failures(self, b: &mut Builder) -> Result<Value> {
        first_zero(b, self.factors)
    }

    /// `P` in `dtype`.
    pub fn permutation(self, b: &mut Builder, dtype: DType) -> Result<Value> {
        let ((batch, rows, _), order) = (split(b, self.factors)?, self.row_order(b, false)?);
        b.compute_unchecked(&at(&batch, rows, rows), |k, i| {
            let (batch, row, column) = parts(i);
            k.load(order, &[batch, &[column]].concat()).eq(k.index(row)).cast(dtype)
        })
    }

    /// The determinant's sign and the logarithm of its size, in `dtype`.
    pub fn log_determinant(self, b: &mut Builder, dtype: DType) -> Result<[Value; 2]> {
        let (batch, side) = square(b, self.factors)?;
        let sign = b.reduce_unchecked(Reduction::Product, &batch, &[side], |k, i, r| {
            let pivot = k.load(self.factors, &at(i, r[0], r[0]));
            let sign = pivot.gt(0).cast(DType::I32) - pivot.lt(0).cast(DType::I32);
            let partner = k.load(self.swaps, &[i, r].concat()).cast(DType::I64);
            partner.eq(k.index(r[0])).select(sign, -sign)
        })?;
        let size = b.reduce_unchecked(Reduction::Sum, &batch, &[side], |k, i, r| {
            k.load(self.factors, &at(i, r[0], r[0])).cast(DType::F64).abs().log()
        })?;
        Ok([cast(b, sign, dtype)?, cast(b, size, dtype)?])
    }

    /// `X` with `A X = right`, or with `Aᵀ X = right`, in the dtype of `right`.
    pub fn solve(self, b: &mut Builder, right: Value, transposed: bool) -> Result<Value> {
        let ((_, side), (_, rows, _)) = (square(b, self.factors)?, split(b, right)?);
        same_size(b, "the rows of the matrix and of the right side", side, rows)?;
        let (order, mut x) = (self.row_order(b, transposed)?, cast(b, right, DType::F64)?);
        if !transposed {
            x = reorder_rows(b, x, order, side)?;
        }
        for upper in [transposed, !transposed] {
            x = solve_triangular(b, self.factors, Triangle { upper, unit: !upper, transposed }, x)?;
        }
        if transposed {
            x = reorder_rows(b, x, order, side)?;
        }
        cast(b, x, b.dtype(right)?)
    }

    /// The row that the swaps bring to each place, or that undoing them does.
    fn row_order(self, b: &mut Builder, undoes: bool) -> Result<Value> {
        let (batch, rows, _) = split(b, self.factors)?;
        let ty = Type::tensor(DType::I64, [&batch[..], &[rows]].concat());
        call(b, "matrix.row_order", &[self.swaps], &[rows, undoes.into()], ty)
    }
}

/// `L` and `U` in `dtype`, out of [`Lu::factors`].
pub fn lu_triangles(b: &mut Builder, factors: Value, dtype: DType) -> Result<[Value; 2]> {
    let (batch, rows, columns) = split(b, factors)?;
    let steps = b.simplify(rows.minimum(columns));
    let lower = b.compute_unchecked(&at(&batch, rows, steps), |k, i| {
        let (_, row, column) = parts(i);
        let rest = k.condition(row.equals(column)).cast(dtype);
        k.condition(row.greater(column)).select(k.load(factors, i).cast(dtype), rest)
    })?;
    let upper = b.compute_unchecked(&at(&batch, steps, columns), |k, i| {
        let (_, row, column) = parts(i);
        k.condition(row.less_eq(column)).select(k.load(factors, i).cast(dtype), 0.0)
    })?;
    Ok([lower, upper])
}

fn reorder_rows(b: &mut Builder, x: Value, order: Value, rows: Expr) -> Result<Value> {
    let ((own, _, columns), mut other) = (split(b, x)?, b.dims(order)?);
    other.pop();
    let batch = broadcast_dims(b, &own, &other)?;
    let [to_own, to_other] = [&own, &other].map(|dims| Broadcast::within(b, dims, &batch));
    b.compute_unchecked(&at(&batch, rows, columns), |k, i| {
        let (batch, row, column) = parts(i);
        let source = k.load(order, &[&to_other.index(batch)[..], &[row]].concat());
        k.load(x, &at(&to_own.index(batch), k.checked_index(source, rows), column))
    })
}
