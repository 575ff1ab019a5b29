//! Small operators on tensors of any meaning, most of them from before the standard had the like.

use tensmith_ir::{Builder, Expr, Reduction, Result, Value};
use tensmith_ops::check::{Takes, dims_of, divided, positive, same_size, single};
use tensmith_ops::lists::replaced;
use tensmith_ops::{self as ops, UniqueOrder};

use super::{biased, standard};
use crate::node::Node;

/// `x + bias`, whose first half is multiplied by the GELU of its second.
pub(super) fn split_gelu(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let sum = biased(b, n.input(0)?, Some(n.input(1)?))?;
    let last = b.rank(sum)? - 1;
    let half = divided(b, "the last dim", b.dims(sum)?[last], 2.into())?;
    let halves = ops::split(b, sum, last, &[half; 2])?;
    let gate = b.op(ops::Gelu, &halves[1..])?;
    Ok(vec![b.op(ops::Mul, &[halves[0], gate])?])
}

/// The distance from each row of one matrix to each of another.
pub(super) fn distances(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [from, to] = n.inputs()?;
    let takes_root = n.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])?;
    let dtype = Takes::Floats.check(b, &[from, to])?;
    let ([rows, depth], [columns, other]) = (dims_of(b, from)?, dims_of(b, to)?);
    same_size(b, "the lengths of the two inputs' rows", depth, other)?;
    let squares = b.reduce_unchecked(Reduction::Sum, &[rows, columns], &[depth], |k, i, r| {
        let step = k.load(from, &[i[0], r[0]]).widen() - k.load(to, &[i[1], r[0]]).widen();
        step * step
    })?;
    Ok(vec![ops::map(b, &[squares], |_, v| {
        if takes_root { v[0].sqrt() } else { v[0] }.cast(dtype)
    })?])
}

pub(super) fn expand_dims(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let axis = b.read_int(n.input(1)?)?;
    Ok(vec![ops::unsqueeze(b, n.input(0)?, &[axis])?])
}

pub(super) fn pad(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let pads = ops::flatten(b, n.input(1)?, 0..b.rank(n.input(1)?)?)?;
    let fill = n.optional_input(2).map(|fill| single(b, "the value", fill)).transpose()?;
    Ok(vec![standard(b, n, "Pad", &[n.optional_input(0), Some(pads), fill])?])
}

pub(super) fn range(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [start, limit] = n.inputs()?;
    let step = n.optional_input(2).map_or_else(|| b.number(b.dtype(start)?, 1.0), Ok)?;
    let numbers = [start, limit, step].map(|x| single(b, "each input", x).map(Some));
    let numbers = numbers.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(vec![standard(b, n, "Range", &numbers)?])
}

/// Windows along one axis, whose elements make a new last axis.
pub(super) fn unfold(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, dims) = (n.input(0)?, b.dims(n.input(0)?)?);
    let axis = ops::normalize_axis(b, n.get_or("dim", -1)?, dims.len())?;
    let [size, step] = [n.required::<usize>("size")?, n.get_or("step", 1)?].map(Expr::from);
    positive(b, "\"step\"", &[step])?;
    b.require(size.less_eq(dims[axis]), "a window of {} does not fit in {}", &[size, dims[axis]])?;
    let mut result = replaced(&dims, axis, (dims[axis] - size) / step + 1);
    result.push(size);
    Ok(vec![b.compute_unchecked(&result, |k, i| {
        k.load(x, &replaced(&i[..dims.len()], axis, i[axis] * step + i[dims.len()]))
    })?])
}

pub(super) fn unique(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    dims_of::<1>(b, n.input(0)?)?;
    let found = ops::unique(b, n.input(0)?, 0, UniqueOrder::FirstSeen)?;
    Ok(vec![found.values, found.inverse, found.counts])
}
