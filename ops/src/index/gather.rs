//! Reading at indices from data. A negative index counts from the end, and every index is checked.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{
    Builder, DType, Error, Expr, Op, Proof, Result, Scalar, Scope, Value, arity, op,
};

use crate::check::{Takes, dims_of_rank, dims_with_axis, same_dims};
use crate::{map, replaced};

/// An `i64` index into an axis of `dim`, counted from the start.
pub(crate) fn from_start(index: Scalar<'_>, dim: Expr) -> Scalar<'_> {
    index.lt(0).select(index + index.scope().index(dim), index)
}

/// The checked position in an axis of `dim` that the element of `indices` at `at` names.
pub(crate) fn position(k: &Scope<'_>, indices: Value, at: &[Expr], dim: Expr) -> Expr {
    let index = k.load(indices, at);
    let is_signed = index.dtype().is_signed();
    k.checked_index(if is_signed { from_start(index.cast(DType::I64), dim) } else { index }, dim)
}

/// **Unstable.** `indices`, checked not to be negative, for frameworks that do not count from the
/// end.
pub fn non_negative_indices(b: &mut Builder, indices: Value) -> Result<Value> {
    Takes::Integers.check(b, &[indices])?;
    map(b, &[indices], |_, v| v[0].checked(v[0].ge(0), Fault::IndexOutOfRange))
}

op! {
    /// On the inputs `x, indices`: the slices of `x` at the indices, whose axes take the place of
    /// the indexed one.
    pub struct Gather = "gather" {
        /// The indexed axis.
        axis: usize,
        /// How many leading axes the two inputs share.
        batch_dims: usize,
    }
}

impl Op for Gather {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, indices] = arity(inputs)?;
        let Self { axis, batch_dims } = *self;
        Takes::Integers.check(b, &[indices])?;
        let (dims, index_dims) = (dims_with_axis(b, x, axis)?, b.dims(indices)?);
        shared_batch(b, &dims[..axis], &index_dims, batch_dims)?;
        let result = [&dims[..axis], &index_dims[batch_dims..], &dims[axis + 1..]].concat();
        let known = known_position(b, indices, dims[axis])?;
        Ok(vec![b.compute_unchecked(&result, |k, i| {
            let (own, inner) = i[axis..].split_at(index_dims.len() - batch_dims);
            let read = || position(k, indices, &[&i[..batch_dims], own].concat(), dims[axis]);
            k.load(x, &[&i[..axis], &[known.unwrap_or_else(read)], inner].concat())
        })?])
    }
}

/// The position that a single known index names, which makes a gather a slice.
fn known_position(b: &mut Builder, indices: Value, dim: Expr) -> Result<Option<Expr>> {
    let is_single = b.tensor(indices)?.elements().is(1);
    let Some(&[index]) = is_single.then(|| b.known_ints(indices)).flatten().as_deref() else {
        return Ok(None);
    };
    let exists = index.greater_eq(-dim).and(index.less(dim));
    // An index that is out of range is an error only if the gather runs.
    if b.facts().prove(exists) == Proof::No {
        return Ok(None);
    }
    b.require(exists, "index {} is out of range for a dim of {}", &[index, dim])?;
    Ok(Some(b.simplify(index + dim * index.less(0))))
}

fn shared_batch(b: &mut Builder, dims: &[Expr], index_dims: &[Expr], count: usize) -> Result<()> {
    let (Some(dims), Some(index_dims)) = (dims.get(..count), index_dims.get(..count)) else {
        return Err(b.invalid(format!("the inputs do not have {count} batch axes to share")));
    };
    same_dims(b, "the batch dims of the data and the indices", dims, index_dims)
}

/// The slices of `x` at `indices` along `axis`.
pub fn gather(b: &mut Builder, x: Value, indices: Value, axis: usize) -> Result<Value> {
    b.op(Gather { axis, batch_dims: 0 }, &[x, indices])
}

op! {
    /// On the inputs `x, indices` of one rank: for each index, the element of `x` at the same
    /// position but for one axis, where it is at that index.
    pub struct GatherElements = "gather_elements" {
        /// The indexed axis.
        axis: usize,
    }
}

impl Op for GatherElements {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([x, indices], axis) = (arity(inputs)?, self.axis);
        let (dims, index_dims) = element_index_dims(b, x, indices, axis)?;
        Ok(vec![b.compute_unchecked(&index_dims, |k, i| {
            k.load(x, &replaced(i, axis, position(k, indices, i, dims[axis])))
        })?])
    }
}

/// The dims of `x` and of `indices`, which must lie within it on every axis but `axis`.
pub(crate) fn element_index_dims(
    b: &mut Builder,
    x: Value,
    indices: Value,
    axis: usize,
) -> Result<(Vec<Expr>, Vec<Expr>)> {
    Takes::Integers.check(b, &[indices])?;
    let dims = dims_with_axis(b, x, axis)?;
    let index_dims = dims_of_rank(b, "the indices", indices, dims.len())?;
    for n in (0..dims.len()).filter(|&n| n != axis) {
        let message = "the indices have a dim of {} where the data has only {}";
        b.require(index_dims[n].less_eq(dims[n]), message, &[index_dims[n], dims[n]])?;
    }
    Ok((dims, index_dims))
}

op! {
    /// On the inputs `x, indices`: the slices of `x` at the coordinates that the last axis of
    /// `indices` lists.
    pub struct GatherNd = "gather_nd" {
        /// How many leading axes the two inputs share. The coordinates are of the axes after those.
        batch_dims: usize,
    }
}

impl Op for GatherNd {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([x, indices], batch) = (arity(inputs)?, self.batch_dims);
        let dims = b.dims(x)?;
        let (points, depth) = coordinate_dims(b, indices, dims.len().saturating_sub(batch))?;
        shared_batch(b, &dims, &points, batch)?;
        Ok(vec![b.compute_unchecked(&[&points, &dims[batch + depth..]].concat(), |k, i| {
            let (point, inner) = i.split_at(points.len());
            let at = coordinates(k, indices, point, &dims[batch..batch + depth]);
            k.load(x, &[&i[..batch], &at, inner].concat())
        })?])
    }
}

/// The dims of the points that `indices` lists, and how many coordinates each has: up to `most`.
pub(crate) fn coordinate_dims(
    b: &Builder,
    indices: Value,
    most: usize,
) -> Result<(Vec<Expr>, usize)> {
    Takes::Integers.check(b, &[indices])?;
    let mut points = dims_with_axis(b, indices, 0)?;
    match points.pop().and_then(Expr::as_const).map(|depth| depth as usize) {
        Some(depth) if depth <= most => Ok((points, depth)),
        Some(depth) => {
            Err(b.invalid(format!("the indices name {depth} axes, but there are {most}")))
        }
        None => Err(Error::unsupported("the last dim of the indices must be known")
            .with_remedy("pin the inputs' shapes with --shape")),
    }
}

/// The checked coordinates, in axes of `dims`, of one point of `indices`.
pub(crate) fn coordinates(
    k: &Scope<'_>,
    indices: Value,
    point: &[Expr],
    dims: &[Expr],
) -> Vec<Expr> {
    let read =
        |(n, &dim): (usize, &Expr)| position(k, indices, &[point, &[n.into()]].concat(), dim);
    dims.iter().enumerate().map(read).collect()
}
