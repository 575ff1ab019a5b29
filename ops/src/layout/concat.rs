//! Joining tensors.

use tensmith_ir::{Builder, Expr, Op, Result, Value, op};

use crate::check::{Takes, dims_with_axis, same_dims};
use crate::{removed, replaced, unsqueeze};

/// The most pieces that one computation chooses between, since each element costs a test for each.
const MAX_PIECES: usize = 8;

op! {
    /// Joins its inputs, whose other dims must be equal, along one axis.
    pub struct Concat = "concat" {
        /// The axis.
        axis: usize,
    }
}

impl Op for Concat {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        Takes::Any.check(b, inputs)?;
        let axis = self.axis;
        let others = removed(&dims_with_axis(b, inputs[0], axis)?, axis);
        let mut pieces = Vec::new();
        for &input in inputs {
            let dims = dims_with_axis(b, input, axis)?;
            same_dims(b, "the other dims of joined tensors", &others, &removed(&dims, axis))?;
            pieces.extend((!dims[axis].is(0)).then_some(input));
        }
        while pieces.len() > 1 {
            let joined = pieces.chunks(MAX_PIECES).map(|group| join(b, group, axis));
            pieces = joined.collect::<Result<_>>()?;
        }
        Ok(vec![pieces.first().copied().unwrap_or(inputs[0])])
    }
}

fn join(b: &mut Builder, pieces: &[Value], axis: usize) -> Result<Value> {
    if let [only] = pieces {
        return Ok(*only);
    }
    let mut bounds = vec![Expr::from(0)];
    for (n, &piece) in pieces.iter().enumerate() {
        bounds.push(bounds[n] + b.dims(piece)?[axis]);
    }
    let last = pieces.len() - 1;
    b.compute(&replaced(&b.dims(pieces[0])?, axis, bounds[last + 1]), |k, i| {
        let before_end = |n: usize| i[axis].less(bounds[n + 1]).or(n == last);
        let load = |n: usize| {
            let at = i[axis] - bounds[n];
            k.load_if(pieces[n], &replaced(i, axis, at), at.greater_eq(0).and(before_end(n)))
        };
        let loads: Vec<_> = (0..=last).map(load).collect();
        (0..last)
            .rev()
            .fold(loads[last], |rest, n| k.condition(before_end(n)).select(loads[n], rest))
    })
}

/// `pieces` joined along `axis`.
pub fn concat(b: &mut Builder, pieces: &[Value], axis: usize) -> Result<Value> {
    b.op(Concat { axis }, pieces)
}

/// `pieces`, which have one shape, joined along a new axis.
pub fn stack(b: &mut Builder, pieces: &[Value], axis: usize) -> Result<Value> {
    let pieces = pieces.iter().map(|&piece| unsqueeze(b, piece, &[axis]));
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    concat(b, &pieces, axis)
}
