//! Reading and writing at indices from data, sorting and searching. No index counts from the end.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Tensor, Value};
use tensmith_ops::{self as ops, UniqueOrder, non_negative_indices, strings};

use super::segment::id_count;
use super::{Row, cast_to, dims_of, output_count, plain, replaced, require_dims, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Gather", |b, n| gather(b, n, n.input(0)?, Some(0))).ignoring(&["validate_indices"]),
    row("GatherV2", |b, n| gather(b, n, n.input(0)?, Some(n.constant(b, 2)?))),
    row("ResourceGather", |b, n| gather(b, n, n.input(0)?, None))
        .ignoring(&["dtype", "validate_indices"]),
    row("GatherNd", gather_nd),
    row("ResourceGatherNd", gather_nd).ignoring(&["dtype"]),
    row("ScatterNd", |b, n| {
        let ([indices, updates, _], dims) = (n.inputs()?, n.ints(b, 2)?);
        let zeros = ops::fill(b, b.dtype(updates)?, 0.0, &dims)?;
        scatter(b, n, [zeros, indices, updates], Some(Reduction::Sum))
    }),
    row("TensorScatterAdd", |b, n| scatter(b, n, n.inputs()?, Some(Reduction::Sum))),
    row("TensorScatterMax", |b, n| scatter(b, n, n.inputs()?, Some(Reduction::Max))),
    row("TensorScatterMin", |b, n| scatter(b, n, n.inputs()?, Some(Reduction::Min))),
    row("TensorScatterUpdate", |b, n| scatter(b, n, n.inputs()?, None)),
    row("TensorScatterSub", |b, n| {
        let [x, indices, updates] = n.inputs()?;
        let negated = b.op(ops::Neg, &[updates])?;
        scatter(b, n, [x, indices, negated], Some(Reduction::Sum))
    }),
    several("TopKV2", top_k).outputs(&["values", "indices"]).ignoring(&["sorted"]),
    row("Where", |b, n| plain(b, n, ops::NonZero)),
    several("Unique", unique).outputs(&["y", "idx"]),
    several("UniqueWithCounts", unique).outputs(&["y", "idx", "count"]),
    row("InvertPermutation", invert_permutation),
    row("UnravelIndex", unravel_index),
    row("Bucketize", bucketize),
    row("LowerBound", |b, n| search_sorted(b, n, false)),
    row("UpperBound", |b, n| search_sorted(b, n, true)),
    several("DynamicPartition", partition),
    row("DynamicStitch", stitch),
    row("ParallelDynamicStitch", stitch),
];

/// Without an axis, it is the first after the batch.
fn gather(b: &mut Builder, n: &Node<'_>, x: Value, axis: Option<i64>) -> Result<Value> {
    let indices = non_negative_indices(b, n.input(1)?)?;
    let batch_dims = match n.get_or("batch_dims", 0)? {
        from_end @ ..0 => ops::normalize_axis(b, from_end, b.rank(indices)?)?,
        count => count as usize,
    };
    let axis = ops::normalize_axis(b, axis.unwrap_or(batch_dims as i64), b.rank(x)?)?;
    b.op(ops::Gather { axis, batch_dims }, &[x, indices])
}

/// Whether points outside the tensor are ignored. Else they are an error.
fn ignores_bad_points(n: &Node<'_>) -> Result<bool> {
    let policies = [("", false), ("DEFAULT", false), ("ERROR", false), ("IGNORE", true)];
    n.choice("bad_indices_policy", &policies)
}

/// `x` with one more row, of zeros, and `points` with those outside `x` moved into that row.
fn with_spare_row(b: &mut Builder, x: Value, points: Value) -> Result<[Value; 2]> {
    let (dims, listed) = (b.dims(x)?, b.dims(points)?);
    let last = ops::normalize_axis(b, -1, listed.len())?;
    let depth = listed[last].as_const().map(|depth| depth as usize);
    let Some(depth) = depth.filter(|depth| (1..=dims.len()).contains(depth)) else {
        return Err(Error::unsupported("the points must index a known number of axes"));
    };
    let longer =
        b.compute_unchecked(&replaced(&dims, 0, dims[0] + 1), |k, i| k.load_or_zero(x, i))?;
    let moved = b.compute_unchecked(&listed, |k, i| {
        let on = |axis: Expr| k.load(points, &replaced(i, last, axis)).cast(DType::I64);
        let is_inside = (0..depth).fold(k.condition(true.into()), |all, axis| {
            all & on(axis.into()).ge(0) & on(axis.into()).lt(k.index(dims[axis]))
        });
        is_inside.select(on(i[last]), k.index(i[last].equals(0).select(dims[0], 0)))
    })?;
    Ok([longer, moved])
}

fn gather_nd(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, points] = n.inputs()?;
    let operands = match ignores_bad_points(n)? {
        true => with_spare_row(b, x, points)?,
        false => [x, non_negative_indices(b, points)?],
    };
    b.op(ops::GatherNd { batch_dims: 0 }, &operands)
}

fn scatter(
    b: &mut Builder,
    n: &Node<'_>,
    [x, points, updates]: [Value; 3],
    combine: Option<Reduction>,
) -> Result<Value> {
    if !ignores_bad_points(n)? {
        let points = non_negative_indices(b, points)?;
        return b.op(ops::ScatterNd { combine }, &[x, points, updates]);
    }
    let [longer, points] = with_spare_row(b, x, points)?;
    let written = b.op(ops::ScatterNd { combine }, &[longer, points, updates])?;
    ops::narrow(b, written, 0, 0, b.dims(x)?[0])
}

fn top_k(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, k) = (n.input(0)?, n.int(b, 1)?);
    let axis = ops::normalize_axis(b, -1, b.rank(x)?)?;
    let results = b.apply(std::sync::Arc::new(ops::TopK { axis, k, largest: true }), &[x])?;
    Ok(vec![results[0], cast_to(b, n, results[1], "index_type", DType::I32)?])
}

fn unique(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x] = n.inputs()?;
    dims_of::<1>(b, x)?;
    let found = strings::unique(b, x, 0, UniqueOrder::FirstSeen)?;
    let inverse = cast_to(b, n, found.inverse, "out_idx", DType::I32)?;
    Ok(vec![found.values, inverse, cast_to(b, n, found.counts, "out_idx", DType::I32)?])
}

fn invert_permutation(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let (length, dtype) = (dims_of::<1>(b, x)?, b.dtype(x)?);
    // The order of a transpose has to stay constant, and a search folds where a scatter does not.
    if b.as_constant(x).is_some_and(|order| order.len() <= tensmith_ir::MAX_RANK) {
        let found = b.reduce_unchecked(Reduction::Max, &length, &length, |k, i, r| {
            k.load(x, r).eq(k.index(i[0]).cast(dtype)).select(k.index(r[0]).cast(dtype), -1)
        })?;
        return non_negative_indices(b, found);
    }
    let (places, missing) = (non_negative_indices(b, x)?, ops::fill(b, dtype, -1.0, &length)?);
    let positions = ops::int_range(b, dtype, 0.into(), length[0], 1.into())?;
    let found =
        b.op(ops::ScatterElements { axis: 0, combine: None }, &[missing, places, positions])?;
    non_negative_indices(b, found)
}

/// The coordinate on `axis` of the element at `offset` in a tensor of `dims`.
pub(super) fn coordinate(offset: Expr, dims: &[Expr], axis: Expr) -> Expr {
    let on = |n: usize| offset / dims[n + 1..].iter().product::<Expr>() % dims[n];
    (0..dims.len()).fold(0.into(), |other: Expr, n| axis.equals(n).select(on(n), other))
}

fn unravel_index(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (offsets, dims) = (n.input(0)?, n.ints(b, 1)?);
    for &dim in &dims {
        b.require(dim.greater(0), "cannot index a dim of {}", &[dim])?;
    }
    let dtype = b.dtype(offsets)?;
    b.compute_unchecked(&[vec![dims.len().into()], b.dims(offsets)?].concat(), |k, i| {
        let offset = k.checked_index(k.load(offsets, &i[1..]), dims.iter().product());
        k.index(coordinate(offset, &dims, i[0])).cast(dtype)
    })
}

fn bucketize(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([x], listed) = (n.inputs()?, n.required::<&[f32]>("boundaries")?);
    let boundaries = b.constant(Tensor::from_slice(&[listed.len()], listed)?)?;
    let wide = if b.dtype(x)? == DType::F64 { DType::F64 } else { DType::F32 };
    let operands = [ops::cast(b, boundaries, wide)?, ops::cast(b, x, wide)?];
    let buckets = b.op(ops::SearchSorted { right: true }, &operands)?;
    ops::cast(b, buckets, DType::I32)
}

fn search_sorted(b: &mut Builder, n: &Node<'_>, right: bool) -> Result<Value> {
    let [sorted, mut x] = n.inputs()?;
    // Nothing compares as less than NaN, so its lower bound is the start.
    if !right && b.dtype(x)?.is_float() {
        x = ops::map(b, &[x], |_, v| v[0].eq(v[0]).select(v[0], f64::NEG_INFINITY))?;
    }
    let positions = b.op(ops::SearchSorted { right }, &[sorted, x])?;
    cast_to(b, n, positions, "out_type", DType::I32)
}

/// `ids` as a vector, and `x` with one row for each.
fn as_rows(b: &mut Builder, ids: Value, x: Value) -> Result<(Value, Value)> {
    let (leading, dims) = (b.dims(ids)?, b.dims(x)?);
    require_dims(b, ids, &dims[..leading.len().min(dims.len())])?;
    Ok((ops::flatten(b, ids, 0..leading.len())?, ops::flatten(b, x, 0..leading.len())?))
}

fn partition(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let ([x, ids], count) = (n.inputs()?, output_count(n, "num_partitions")?);
    let (ids, rows) = as_rows(b, ids, x)?;
    let part = |part: usize| {
        let mask = ops::map(b, &[ids], |k, id| {
            k.condition(k.checked_index(id[0], count.into()).equals(part))
        })?;
        ops::compress(b, rows, mask, 0)
    };
    (0..count).map(part).collect()
}

fn stitch(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let inputs = n.all_inputs()?;
    if inputs.len() % 2 != 0 {
        return Err(Error::invalid("it needs indices for each piece of data"));
    }
    let (ids, data) = inputs.split_at(inputs.len() / 2);
    let pieces = ids.iter().zip(data).map(|(&ids, &x)| as_rows(b, ids, x));
    let (ids, rows): (Vec<Value>, Vec<Value>) = pieces.collect::<Result<_>>()?;
    let (ids, rows) = (ops::concat(b, &ids, 0)?, ops::concat(b, &rows, 0)?);
    let (ids, mut dims) = (non_negative_indices(b, ids)?, b.dims(rows)?);
    dims[0] = id_count(b, ids)?;
    let (zeros, ids) = (ops::fill(b, b.dtype(rows)?, 0.0, &dims)?, ops::unsqueeze(b, ids, &[1])?);
    b.op(ops::ScatterNd { combine: None }, &[zeros, ids, rows])
}
