//! Joining tensors.

use std::collections::HashSet;

use tensmith_ir::{Builder, Expr, Op, Result, Type, Value, op};

use crate::check::{Takes, dims_with_axis, same_dims};
use crate::{removed, replaced, sequence, unsqueeze};

/// The most pieces that one computation chooses between, since each element costs a test for each.
const MAX_PIECES: usize = 8;

/// The most symbols in the pieces' sizes for which offsets are formulas.
const MAX_SUMMED_SYMBOLS: usize = 32;

op! {
    /// Joins its inputs, whose other dims must be equal, along one axis.
    pub struct Concat = "concat" {
        /// The axis.
        axis: usize,
    }
}

impl Op for Concat {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let axis = self.axis;
        let mut pieces = checked_pieces(b, inputs, axis)?;
        while pieces.len() > 1 {
            let joined = pieces.chunks(MAX_PIECES).map(|group| join(b, group, axis));
            pieces = joined.collect::<Result<_>>()?;
        }
        Ok(vec![pieces.first().copied().unwrap_or(inputs[0])])
    }
}

/// Checks that `inputs` can be joined, and gives those that may have elements along `axis`.
fn checked_pieces(b: &mut Builder, inputs: &[Value], axis: usize) -> Result<Vec<Value>> {
    Takes::Any.check(b, inputs)?;
    let others = removed(&dims_with_axis(b, inputs[0], axis)?, axis);
    let mut pieces = Vec::new();
    for &input in inputs {
        let dims = dims_with_axis(b, input, axis)?;
        same_dims(b, "the other dims of joined tensors", &others, &removed(&dims, axis))?;
        pieces.extend((!dims[axis].is(0)).then_some(input));
    }
    Ok(pieces)
}

/// Whether pieces of these sizes are left to the runtime. The offset of each is the sum of the sizes
/// before it, so as formulas they would take quadratic time.
pub(super) fn are_too_many_to_add(sizes: &[Expr]) -> bool {
    let symbols: HashSet<_> = sizes.iter().flat_map(|size| size.symbols()).collect();
    symbols.len() > MAX_SUMMED_SYMBOLS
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
    b.compute_unchecked(&replaced(&b.dims(pieces[0])?, axis, bounds[last + 1]), |k, i| {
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
    let sizes = pieces.iter().map(|&piece| Ok(dims_with_axis(b, piece, axis)?[axis]));
    if !are_too_many_to_add(&sizes.collect::<Result<Vec<_>>>()?) {
        return b.op(Concat { axis }, pieces);
    }
    let pieces = checked_pieces(b, pieces, axis)?;
    let list = sequence::construct(b, &pieces)?;
    let joined = sequence::concat(b, list, axis as i64)?;
    let dims = replaced(&b.dims(pieces[0])?, axis, b.dims(joined)?[axis]);
    b.match_cast(joined, Type::tensor(b.dtype(joined)?, dims))
}

/// `pieces`, which have one shape, joined along a new axis.
pub fn stack(b: &mut Builder, pieces: &[Value], axis: usize) -> Result<Value> {
    let pieces = pieces.iter().map(|&piece| unsqueeze(b, piece, &[axis]));
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    concat(b, &pieces, axis)
}
