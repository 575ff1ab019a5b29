//! Triangular systems.

use tensmith_ir::{Builder, DType, Expr, Result, Type, Value};

use super::{at, parts, split, square};
use crate::check::{call, same_size};
use crate::{Broadcast, broadcast_dims, flat_offset};

/// Which part of a square matrix a system is made of.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    /// Whether it lies above the diagonal, or else below. The other side is not read.
    pub upper: bool,
    /// Whether the diagonal counts as ones.
    pub unit: bool,
    /// Whether the system is that of the triangle's transpose.
    pub transposed: bool,
}

/// `X` with `T X = right`, in the dtype of `right`. A zero on the diagonal gives infinities.
pub fn solve_triangular(
    b: &mut Builder,
    matrices: Value,
    triangle: Triangle,
    right: Value,
) -> Result<Value> {
    let ((own, side), (other, rows, columns)) = (square(b, matrices)?, split(b, right)?);
    same_size(b, "the rows of the matrix and of the right side", side, rows)?;
    let (dtype, batch) = (b.dtype(right)?, broadcast_dims(b, &own, &other)?);
    let [to_own, to_other] = [&own, &other].map(|dims| Broadcast::within(b, dims, &batch));

    // The builtin solves `Xᵀ Tᵀ = rightᵀ` for a lower `T`. An upper one is lower when read backwards.
    let place = |n: Expr| if triangle.upper == triangle.transposed { n } else { side - 1 - n };
    let uppers = b.compute_unchecked(&at(&own, side, side), |k, i| {
        let (batch, row, column) = parts(i);
        let (down, across) = if triangle.transposed { (row, column) } else { (column, row) };
        let element = k.load(matrices, &at(batch, place(down), place(across))).cast(DType::F64);
        k.condition(row.differs(column).or(!triangle.unit)).select(element, 1.0)
    })?;
    let dims = at(&batch, columns, side);
    let given = b.compute_unchecked(&dims, |k, i| {
        let (batch, column, row) = parts(i);
        k.load(right, &at(&to_other.index(batch), place(row), column)).cast(DType::F64)
    })?;
    let choices =
        b.compute_unchecked(&batch, |k, i| k.index(flat_offset(&to_own.index(i), &own)))?;
    let ty = Type::tensor(DType::F64, dims);
    let found = call(b, "matrix.substitute", &[uppers, given, choices], &[], ty)?;
    b.compute_unchecked(&at(&batch, side, columns), |k, i| {
        let (batch, row, column) = parts(i);
        k.load(found, &at(batch, column, place(row))).cast(dtype)
    })
}
