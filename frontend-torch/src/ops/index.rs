//! Reading at indices from data.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;

use super::{Row, along, flat, many, one, replaced, stretched, with_rank};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    one("index _unsafe_index", |b, n| {
        Advanced::new(b, n.input()?, &n.get::<Vec<_>>("indices")?)?.read(b, n.input()?)
    }),
    one("embedding", |b, n| {
        n.ignore(&["padding_idx"]);
        let indices = ops::non_negative_indices(b, n.get("indices")?)?;
        ops::gather(b, n.input()?, indices, 0)
    }),
    many("index_select", |b, n| {
        let indices = flat(b, n.get("index")?)?;
        let indices = ops::non_negative_indices(b, indices)?;
        along(b, n, |b, x, axis| Ok(vec![ops::gather(b, x, indices, axis)?]))
    }),
    one("gather", |b, n| {
        let (x, index, axis) = (n.input()?, n.get("index")?, n.axis(b, "dim", n.input()?)?);
        if b.tensor(index)?.elements().is(0) {
            return ops::fill(b, b.dtype(x)?, 0.0, &b.dims(index)?);
        }
        let checked = ops::non_negative_indices(b, index)?;
        let inputs = [with_rank(b, x, 1)?, with_rank(b, checked, 1)?];
        let gathered = b.op(ops::GatherElements { axis }, &inputs)?;
        b.reshape(gathered, &b.dims(index)?)
    }),
    one("take", |b, n| flat(b, n.input()?).and_then(|x| ops::gather(b, x, n.get("index")?, 0))),
    one("take_along_dim", take_along),
    one("nonzero argwhere", |b, n| b.op(ops::NonZero, &[n.input()?])),
    many("nonzero_numpy", |b, n| nonzero_columns(b, n.input()?)),
    one("nonzero_static", |b, n| {
        let (found, absent) = (b.op(ops::NonZero, &[n.input()?])?, n.get::<i64>("fill_value")?);
        b.compute_unchecked(&[n.get("size")?, b.dims(found)?[1]], |k, i| {
            k.condition(k.in_bounds(found, i)).select(k.load_or_zero(found, i), absent)
        })
    }),
    one("masked_select", |b, n| {
        let [x, mask] = broadcast_flat(b, n.first()?)?.0;
        ops::compress(b, x, mask, 0)
    }),
];

/// Two tensors broadcast together, as vectors, and the dims that they then had.
pub(super) fn broadcast_flat(b: &mut Builder, pair: [Value; 2]) -> Result<([Value; 2], Vec<Expr>)> {
    let dims = ops::broadcast_dims(b, &b.dims(pair[0])?, &b.dims(pair[1])?)?;
    let [first, second] = pair.map(|x| stretched(b, x, &dims).and_then(|x| flat(b, x)));
    Ok(([first?, second?], dims))
}

/// For each axis, the coordinates of the elements that are not zero.
pub(super) fn nonzero_columns(b: &mut Builder, x: Value) -> Result<Vec<Value>> {
    let x = with_rank(b, x, 1)?;
    let found = b.op(ops::NonZero, &[x])?;
    (0..b.rank(x)?).map(|axis| ops::pick(b, found, 1, axis)).collect()
}

fn take_along(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [x, indices] = n.first()?;
    if n.get::<Option<i64>>("dim")?.is_none() {
        let (x, indices) = (flat(b, x)?, flat(b, indices)?);
        return ops::gather(b, x, indices, 0);
    }
    let (own, axis) = (dims_of_ranks(b, x, 1..)?, n.axis(b, "dim", x)?);
    let other = dims_of_ranks(b, indices, own.len()..=own.len())?;
    let [left, right] = [&own, &other].map(|dims| replaced(dims, axis, 1));
    let common = ops::broadcast_dims(b, &left, &right)?;
    let x = stretched(b, x, &replaced(&common, axis, own[axis]))?;
    let indices = stretched(b, indices, &replaced(&common, axis, other[axis]))?;
    b.op(ops::GatherElements { axis }, &[x, indices])
}

/// NumPy's advanced indexing: a tensor of indices for some axes, all broadcast to one set of points.
pub(super) struct Advanced {
    /// The indexed axes, with their indices.
    pub indices: Vec<(usize, Value)>,
    /// The dims of the points.
    pub points: Vec<Expr>,
    /// The other axes.
    pub others: Vec<usize>,
    /// How many of those come before the points in the result: none, unless the indexed axes are
    /// neighbours.
    pub leading: usize,
}

impl Advanced {
    /// `None` keeps an axis whole, and a mask stands for the coordinates of its true elements.
    pub fn new(b: &mut Builder, x: Value, given: &[Option<Value>]) -> Result<Self> {
        let (dims, mut columns) = (b.dims(x)?, Vec::new());
        for &index in given {
            match index {
                Some(mask) if matches!(b.dtype(mask)?, DType::Bool | DType::U8) => {
                    let own = dims_of_ranks(b, mask, 1..)?;
                    for (&own, &dim) in own.iter().zip(dims.iter().skip(columns.len())) {
                        b.require(
                            own.equals(dim),
                            "a mask of {} indexes a dim of {}",
                            &[own, dim],
                        )?;
                    }
                    columns.extend(nonzero_columns(b, mask)?.into_iter().map(Some));
                }
                _ => columns.push(index),
            }
        }
        let indices: Vec<(usize, Value)> = columns
            .iter()
            .enumerate()
            .filter_map(|(axis, index)| Some((axis, (*index)?)))
            .collect();
        let (Some(&(first, _)), true) = (indices.first(), columns.len() <= dims.len()) else {
            return Err(Error::invalid(format!("the indices do not fit {}", b.ty(x))));
        };
        let mut points = Vec::new();
        for &(_, index) in &indices {
            points = ops::broadcast_dims(b, &points, &b.dims(index)?)?;
        }
        let others = (0..dims.len()).filter(|&axis| !matches!(columns.get(axis), Some(Some(_))));
        let are_neighbours = indices[indices.len() - 1].0 == first + indices.len() - 1;
        Ok(Self {
            indices,
            points,
            others: others.collect(),
            leading: first * usize::from(are_neighbours),
        })
    }

    /// The order of axes that puts the indexed ones first.
    pub fn indexed_first(&self) -> Vec<usize> {
        self.indices.iter().map(|&(axis, _)| axis).chain(self.others.iter().copied()).collect()
    }

    /// The order of axes that turns `[points.., others..]` into the result.
    pub fn result_order(&self) -> Vec<usize> {
        let (points, moved) = (self.points.len(), self.points.len() + self.leading);
        (points..moved).chain(0..points).chain(moved..points + self.others.len()).collect()
    }

    /// The indices of each point, along a last axis.
    pub fn coordinates(&self, b: &mut Builder) -> Result<Value> {
        let column = |&(_, index): &(usize, Value)| {
            ops::cast(b, index, DType::I64).and_then(|index| stretched(b, index, &self.points))
        };
        let columns = self.indices.iter().map(column).collect::<Result<Vec<_>>>()?;
        ops::stack(b, &columns, self.points.len())
    }

    pub fn read(&self, b: &mut Builder, x: Value) -> Result<Value> {
        if let [(axis, index)] = self.indices[..] {
            return ops::gather(b, x, index, axis);
        }
        let inputs = [ops::transpose(b, x, &self.indexed_first())?, self.coordinates(b)?];
        let gathered = b.op(ops::GatherNd { batch_dims: 0 }, &inputs)?;
        ops::transpose(b, gathered, &self.result_order())
    }
}
