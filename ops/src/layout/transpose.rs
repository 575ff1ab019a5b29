//! Reordering axes.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::check::dims_with_axis;

op! {
    /// Reorders the axes.
    pub struct Transpose = "transpose" {
        /// For each axis of the result, the input's axis that it is.
        perm: Vec<usize>,
    }
}

impl Op for Transpose {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (dims, perm) = (b.dims(x)?, &self.perm);
        let inverse: Option<Vec<usize>> =
            (0..dims.len()).map(|axis| perm.iter().position(|&from| from == axis)).collect();
        let inverse = inverse.filter(|_| perm.len() == dims.len()).ok_or_else(|| {
            b.invalid(format!("{perm:?} is not an order of the axes of {}", b.ty(x)))
        })?;
        Ok(vec![b.compute_unchecked(&picked(&dims, perm), |k, i| k.load(x, &picked(i, &inverse)))?])
    }
}

fn picked(list: &[Expr], positions: &[usize]) -> Vec<Expr> {
    positions.iter().map(|&position| list[position]).collect()
}

/// `x` with its axes in the order `perm`.
pub fn transpose(b: &mut Builder, x: Value, perm: &[usize]) -> Result<Value> {
    b.op(Transpose { perm: perm.to_vec() }, &[x])
}

/// `x` with two axes exchanged.
pub fn swap_axes(b: &mut Builder, x: Value, first: usize, second: usize) -> Result<Value> {
    let mut perm: Vec<usize> = (0..dims_with_axis(b, x, first.max(second))?.len()).collect();
    perm.swap(first, second);
    b.op(Transpose { perm }, &[x])
}

/// `x` with the axis `from` moved to the position `to`.
pub fn move_axis(b: &mut Builder, x: Value, from: usize, to: usize) -> Result<Value> {
    let mut perm: Vec<usize> = (0..dims_with_axis(b, x, from.max(to))?.len()).collect();
    perm.remove(from);
    perm.insert(to, from);
    b.op(Transpose { perm }, &[x])
}
