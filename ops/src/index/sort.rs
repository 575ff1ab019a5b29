//! Sorting. Equal elements keep their order, and NaN is larger than any number.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Type, Value, arity, op};

use crate::check::{call, dims_with_axis};
use crate::{GatherElements, move_axis, removed};

op! {
    /// The `k` largest or smallest elements along an axis in order, and their `i64` positions.
    /// Equal elements keep their order, and NaN is larger than any number.
    pub struct TopK = "top_k" {
        /// The axis.
        axis: usize,
        /// How many to take.
        k: Expr,
        /// Whether to start from the largest.
        largest: bool,
    }
}

impl Op for TopK {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([x], Self { axis, k, largest }) = (arity(inputs)?, self.clone());
        let dims = dims_with_axis(b, x, axis)?;
        let fits = k.greater_eq(0).and(k.less_eq(dims[axis]));
        b.require(fits, "cannot take {} of {} elements", &[k, dims[axis]])?;
        let last = dims.len() - 1;
        let rows = move_axis(b, x, axis, last)?;
        let ty = Type::tensor(DType::I64, removed(&dims, axis).into_iter().chain([b.simplify(k)]));
        let order = call(b, "order.last_axis", &[rows], &[k, largest.into()], ty)?;
        let order = move_axis(b, order, last, axis)?;
        Ok(vec![b.op(GatherElements { axis }, &[x, order])?, order])
    }
}

/// `x` sorted along `axis`, and the `i64` position that each element came from.
pub fn sort(b: &mut Builder, x: Value, axis: usize, descending: bool) -> Result<(Value, Value)> {
    let k = dims_with_axis(b, x, axis)?[axis];
    let [values, order] = arity(&TopK { axis, k, largest: descending }.define(b, &[x])?)?;
    Ok((values, order))
}
