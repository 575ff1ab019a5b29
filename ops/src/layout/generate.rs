//! Tensors that follow a pattern.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, single};
use crate::{inserted, near_diagonal, removed};

op! {
    /// One number throughout. To repeat a tensor's element, use [`Expand`](crate::Expand).
    pub struct Fill = "fill" {
        /// The result's dtype.
        dtype: DType,
        /// The number.
        value: f64,
        /// The result's dims.
        dims: Vec<Expr>,
    }
}

impl Op for Fill {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [] = arity(inputs)?;
        Ok(vec![b.compute_unchecked(&self.dims, |k, _| k.constant(self.dtype, self.value))?])
    }
}

/// A tensor of `dims` whose elements are all `value`.
pub fn fill(b: &mut Builder, dtype: DType, value: f64, dims: &[Expr]) -> Result<Value> {
    b.op(Fill { dtype, value, dims: dims.to_vec() }, &[])
}

op! {
    /// A matrix with ones on one diagonal, and zeros elsewhere.
    pub struct Eye = "eye" {
        /// The result's dtype.
        dtype: DType,
        /// The number of rows.
        rows: Expr,
        /// The number of columns.
        columns: Expr,
        /// The diagonal, as `column - row`. It may lie outside the matrix.
        diagonal: Expr,
    }
}

impl Op for Eye {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [] = arity(inputs)?;
        let diagonal = near_diagonal(b, self.diagonal, self.rows, self.columns);
        Ok(vec![b.compute_unchecked(&[self.rows, self.columns], |k, i| {
            k.condition((i[1] - i[0]).equals(diagonal)).cast(self.dtype)
        })?])
    }
}

op! {
    /// On the inputs `indices, off, on`: a new axis that holds `on` at each index and `off`
    /// elsewhere. An index that is out of range gives `off` throughout.
    pub struct OneHot = "one_hot" {
        /// The new axis's position in the result.
        axis: usize,
        /// Its size.
        depth: Expr,
        /// Whether a negative index counts from the end.
        wraps: bool,
    }
}

impl Op for OneHot {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [indices, off, on] = arity(inputs)?;
        let wraps = Takes::Integers.check(b, &[indices])?.is_signed() && self.wraps;
        Takes::Any.check(b, &[off, on])?;
        let (off, on) = (single(b, "the off value", off)?, single(b, "the on value", on)?);
        let (dims, axis) = (b.dims(indices)?, self.axis);
        if axis > dims.len() {
            return Err(b.invalid(format!("cannot add axis {axis} to {}", b.ty(indices))));
        }
        Ok(vec![b.compute_unchecked(&inserted(&dims, axis, self.depth), |k, i| {
            let index = k.load(indices, &removed(i, axis)).cast(DType::I64);
            let index = if wraps { crate::from_start(index, self.depth) } else { index };
            index.eq(k.index(i[axis])).select(k.load(on, &[]), k.load(off, &[]))
        })?])
    }
}
