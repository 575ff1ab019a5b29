//! Products of matrices.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank, dims_with_axis, same_size};
use crate::{Add, Broadcast, broadcast_dims, cast, swap_axes, widen};

op! {
    /// NumPy's `matmul`: leading axes broadcast, and a vector lacks its axis in the result.
    /// Integers accumulate in their own dtype.
    pub struct MatMul = "matmul";
}

impl Op for MatMul {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [left, right] = arity(inputs)?;
        let dtype = Takes::Numbers.check(b, inputs)?;
        let (left, right) = (widen(b, left)?, widen(b, right)?);
        let product = matrix_product(b, left, right, b.dtype(left)?)?;
        Ok(vec![cast(b, product, dtype)?])
    }
}

/// [`MatMul`] with each element cast to the dtype of the `sum`.
pub(crate) fn matrix_product(
    b: &mut Builder,
    left: Value,
    right: Value,
    sum: DType,
) -> Result<Value> {
    let (left_dims, right_dims) = (dims_with_axis(b, left, 0)?, dims_with_axis(b, right, 0)?);
    let (left_batch, left_matrix) = left_dims.split_at(left_dims.len().saturating_sub(2));
    let (right_batch, right_matrix) = right_dims.split_at(right_dims.len().saturating_sub(2));
    let (rows, depth) = left_matrix.split_at(left_matrix.len() - 1);
    let (right_depth, columns) = right_matrix.split_at(1);
    same_size(b, "the inner dims of a matrix product", depth[0], right_depth[0])?;
    let batch = broadcast_dims(b, left_batch, right_batch)?;
    let stretch = [left_batch, right_batch].map(|own| Broadcast::within(b, own, &batch));
    let dims = [&batch, rows, columns].concat();
    b.reduce_unchecked(Reduction::Sum, &dims, right_depth, |k, i, r| {
        let (outer, matrix) = i.split_at(batch.len());
        let (row, column) = matrix.split_at(rows.len());
        k.load(left, &[&stretch[0].index(outer), row, r].concat()).cast(sum)
            * k.load(right, &[&stretch[1].index(outer), r, column].concat()).cast(sum)
    })
}

/// **Unstable.** `alpha * matmul(left, right) + beta * addend`, rounded once. The addend is
/// stretched to the product's dims, and is not read if `beta` is 0.
pub fn gemm(
    b: &mut Builder,
    left: Value,
    right: Value,
    addend: Option<Value>,
    alpha: f64,
    beta: f64,
) -> Result<Value> {
    let dtype = Takes::Numbers.check(b, &[left, right, addend.unwrap_or(left)])?;
    if dtype.is_int() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
        return Err(b.invalid(format!("cannot scale {dtype} by {alpha} and {beta}")));
    }
    let operands = [widen(b, left)?, widen(b, right)?];
    let product = b.op(MatMul, &operands)?;
    let mut total = scaled(b, product, alpha)?;
    if let Some(addend) = addend.filter(|_| beta != 0.0) {
        let dims: Vec<Expr> = b.dims(total)?;
        Broadcast::new(b, &b.dims(addend)?, &dims)?;
        let addend = widen(b, addend)?;
        let addend = scaled(b, addend, beta)?;
        total = b.op(Add, &[total, addend])?;
    }
    cast(b, total, dtype)
}

fn scaled(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    if factor == 1.0 {
        return Ok(x);
    }
    let factor = b.number(b.dtype(x)?, factor)?;
    b.op(crate::Mul, &[x, factor])
}

/// `x` times the transpose of `weight`, which is `[outputs, inputs]`, plus `bias`.
pub fn linear(b: &mut Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
    if b.rank(weight)? == 1 {
        return gemm(b, x, weight, bias, 1.0, 1.0);
    }
    dims_of_rank(b, "the weight", weight, 2)?;
    let weight = swap_axes(b, weight, 0, 1)?;
    gemm(b, x, weight, bias, 1.0, 1.0)
}
