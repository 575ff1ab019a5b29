//! Sparse tensors, each of which is three dense ones: coordinates, values and a shape.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::{self as ops, ScatterNd, non_negative_indices, reduce_segments};

use super::index::coordinate;
use super::{Row, dims_of, ints_of, require_dims, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("SparseToDense", to_dense).ignoring(&["validate_indices"]),
    row("SparseTensorDenseAdd", |b, n| {
        let ([coordinates, values, _, dense], dims) = (n.inputs()?, n.ints(b, 2)?);
        require_dims(b, dense, &dims)?;
        let coordinates = non_negative_indices(b, coordinates)?;
        b.op(ScatterNd { combine: Some(Reduction::Sum) }, &[dense, coordinates, values])
    }),
    row("SparseTensorDenseMatMul", matmul),
    several("SparseFillEmptyRows", fill_empty_rows).outputs(&[
        "output_indices",
        "output_values",
        "empty_row_indicator",
        "reverse_index_map",
    ]),
    several("SparseReshape", reshape).outputs(&["output_indices", "output_shape"]),
];

fn to_dense(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([coordinates, _, values, default], dims) = (n.inputs()?, n.ints(b, 1)?);
    let count = b.dims(coordinates)?.first().copied().unwrap_or(1.into());
    let coordinates = b.reshape(coordinates, &[count, dims.len().into()])?;
    let coordinates = non_negative_indices(b, coordinates)?;
    let (background, values) = (ops::expand(b, default, &dims)?, ops::expand(b, values, &[count])?);
    b.op(ScatterNd { combine: None }, &[background, coordinates, values])
}

fn matmul(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([coordinates, values, _, mut dense], shape) = (n.inputs()?, ints_of::<2>(b, n, 2)?);
    let (outer, inner) = if n.flag("adjoint_a")? { (1, 0) } else { (0, 1) };
    if n.flag("adjoint_b")? {
        dense = ops::swap_axes(b, dense, 0, 1)?;
    }
    let ([count], [depth, columns]) = (dims_of(b, values)?, dims_of(b, dense)?);
    require_dims(b, coordinates, &[count, 2.into()])?;
    require_dims(b, dense, &[shape[inner], columns])?;
    let terms = b.compute_unchecked(&[count, columns], |k, i| {
        let row = k.checked_index(k.load(coordinates, &[i[0], inner.into()]), depth);
        k.load(values, &i[..1]) * k.load(dense, &[row, i[1]])
    })?;
    let rows = ops::pick(b, coordinates, 1, outer)?;
    let rows = non_negative_indices(b, rows)?;
    reduce_segments(b, Reduction::Sum, 0.0, [terms, rows], shape[outer])
}

/// Adds an entry at the start of each empty row, and orders the entries by row.
fn fill_empty_rows(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [coordinates, values, shape, default] = n.inputs()?;
    let ([count, rank], row_count) = (dims_of(b, coordinates)?, ops::pick(b, shape, 0, 0)?);
    require_dims(b, values, &[count])?;
    let (rows, row_count) = (ops::pick(b, coordinates, 1, 0)?, b.read_int(row_count)?);
    let (rows, ones) = (non_negative_indices(b, rows)?, ops::fill(b, DType::I64, 1.0, &[count])?);
    let sizes = reduce_segments(b, Reduction::Sum, 0.0, [ones, rows], row_count)?;
    let is_empty = ops::map(b, &[sizes], |_, size| size[0].eq(0))?;
    let empty = ops::nonzero_offsets(b, is_empty)?;
    let [added] = dims_of(b, empty)?;
    let starts = b.compute_unchecked(&[added, rank], |k, i| {
        k.condition(i[1].equals(0)).select(k.load(empty, &i[..1]), 0)
    })?;
    let defaults = ops::expand(b, default, &[added])?;
    let rows = ops::concat(b, &[rows, empty], 0)?;
    let (_, order) = ops::sort(b, rows, 0, false)?;
    let mut results = Vec::new();
    for pieces in [[coordinates, starts], [values, defaults]] {
        let all = ops::concat(b, &pieces, 0)?;
        results.push(ops::gather(b, all, order, 0)?);
    }
    let (_, places) = ops::sort(b, order, 0, false)?;
    results.extend([is_empty, ops::narrow(b, places, 0, 0, count)?]);
    Ok(results)
}

fn reshape(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (coordinates, from, to) = (n.input(0)?, n.ints(b, 1)?, n.ints(b, 2)?);
    let [count, _] = dims_of(b, coordinates)?;
    require_dims(b, coordinates, &[count, from.len().into()])?;
    let total: Expr = from.iter().product();
    let given: Expr = to.iter().map(|dim| dim.less(0).select(1, dim)).product();
    let to: Vec<Expr> = to.iter().map(|dim| dim.less(0).select(total / given, dim)).collect();
    let counts = [total, to.iter().product()];
    b.require(total.equals(counts[1]), "cannot reshape {} elements into a shape of {}", &counts)?;
    let offsets = b.compute_unchecked(&[count], |k, i| {
        let step = |offset: Expr, (axis, &dim): (usize, &Expr)| {
            offset * dim + k.checked_index(k.load(coordinates, &[i[0], axis.into()]), dim)
        };
        k.index(from.iter().enumerate().fold(0.into(), step))
    })?;
    let moved = b.compute_unchecked(&[count, to.len().into()], |k, i| {
        k.index(coordinate(k.checked_index(k.load(offsets, &i[..1]), total), &to, i[1]))
    })?;
    Ok(vec![moved, b.ints(DType::I64, &[to.len()], &to)?])
}
