//! The operators of the `prims` namespace that Dynamo and decompositions leave in a graph.

use tensmith_ir::Expr;
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;

use super::{Row, one, view};
use crate::node::{self};
use crate::promote::Rule;
use crate::step::Step;

pub(super) const ROWS: &[Row] = &[
    one("prims::fma", |b, n| Rule::Plain.map(b, n, n.first()?, |[x, y, z]| x * y + z)),
    one("prims::clone prims::copy_strided prims::device_put", |_, n| {
        n.ignore(&["stride"]);
        n.input()
    }),
    one("prims::iota", |b, n| {
        n.ignore(&["requires_grad"]);
        let (start, step) = (n.get::<Expr>("start")?, n.get::<Expr>("step")?);
        let end = start + step * n.get::<Expr>("length")?;
        ops::int_range(b, n.result_dtype()?, start, end, step)
    }),
    view("prims::view_of", |_, _| Ok(Vec::new())),
    view("prims::broadcast_in_dim", |b, n| {
        let (own, dims) = (b.dims(n.input()?)?, n.get::<Vec<Expr>>("shape")?);
        let mut placed = vec![1.into(); dims.len()];
        let axes = ops::normalize_axes(b, &n.get::<Vec<i64>>("broadcast_dimensions")?, dims.len())?;
        for (axis, dim) in axes.into_iter().zip(own) {
            *placed.get_mut(axis).ok_or_else(|| b.invalid("its result has no axes"))? = dim;
        }
        Ok(vec![Step::Reshape(placed), Step::Expand(dims)])
    }),
    view("prims::split_dim", |b, n| {
        let (mut dims, outer) =
            (dims_of_ranks(b, n.input()?, 1..)?, n.get::<Expr>("outer_length")?);
        let axis = node::axis(b, n.get("dim")?, dims.len())?;
        let inner = dims[axis] / outer;
        dims.splice(axis..=axis, [outer, inner]);
        Ok(vec![Step::Reshape(dims)])
    }),
];
