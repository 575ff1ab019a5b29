//! Takes out of an output layer the columns that hardly differ between its rows, before it is quantised.
//!
//! Such a column adds about the same to every logit, so training leaves its input free to grow: GPT-2 has
//! inputs of 200 beside others of 0.3. That input would multiply the column's rounding errors, and set
//! the scale of its whole block. So the column's mean is applied apart, in floats, and what is left is
//! stretched to the others' spread while the input shrinks by as much.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::check::dims_of;
use tensmith_ops::{cast, map};

/// A column is flat if its spread is less than this part of the mean spread.
const FLAT: f64 = 0.5;
/// No column is stretched by more than the reciprocal of this.
const LEAST_SHARE: f64 = 1e-3;

/// A matrix is `stretched * shares + means`. Columns that are not flat have a share of 1 and no mean.
pub(super) struct FlatColumns {
    shares: Value,
    means: Value,
}

impl FlatColumns {
    /// Gives the stretched matrix too.
    pub fn take_out(b: &mut Builder, matrix: Value) -> Result<(Self, Value)> {
        let [rows, columns] = dims_of(b, matrix)?;
        let part = |count: Expr| 1.0 / count.as_const().unwrap_or(1) as f64;
        let means = b.reduce_unchecked(Reduction::Sum, &[columns], &[rows], |k, i, r| {
            k.load(matrix, &[r[0], i[0]]).widen() * part(rows)
        })?;
        let spreads = b.reduce_unchecked(Reduction::Sum, &[columns], &[rows], |k, i, r| {
            (k.load(matrix, &[r[0], i[0]]).widen() - k.load(means, i)).abs() * part(rows)
        })?;
        let usual = b.reduce_unchecked(Reduction::Sum, &[], &[columns], |k, _, r| {
            k.load(spreads, r) * part(columns)
        })?;
        let shares = map(b, &[spreads, usual], |_, x| {
            x[0].lt(x[1] * FLAT).select((x[0] / x[1]).max(LEAST_SHARE), 1)
        })?;
        let means = map(b, &[shares, means], |_, x| x[0].lt(1).select(x[1], 0))?;
        let stretched = map(b, &[matrix, shares, means], |_, x| (x[0].widen() - x[2]) / x[1])?;
        Ok((Self { shares, means }, stretched))
    }

    /// `x` times the transposed matrix, from a `product` with the stretched one.
    pub fn product(
        &self,
        b: &mut Builder,
        x: Value,
        product: impl FnOnce(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Value> {
        let x = cast(b, x, DType::F32)?;
        let shrunk = map(b, &[x, self.shares], |_, x| x[0] * x[1])?;
        let (results, dims) = (product(b, shrunk)?, b.dims(x)?);
        let (rows, depth) = dims.split_at(dims.len() - 1);
        let shifts = b.reduce_unchecked(Reduction::Sum, rows, depth, |k, i, r| {
            k.load(x, &[i, r].concat()) * k.load(self.means, r)
        })?;
        b.compute_unchecked(&b.dims(results)?, |k, i| {
            k.load(results, i) + k.load(shifts, &i[..rows.len()])
        })
    }

    /// Rows of the matrix, from those of the stretched one.
    pub fn restore(&self, b: &mut Builder, rows: Value) -> Result<Value> {
        map(b, &[rows, self.shares, self.means], |_, x| x[0] * x[1] + x[2])
    }
}
