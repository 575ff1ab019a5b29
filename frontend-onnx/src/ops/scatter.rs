//! Operators that write at positions which come from data.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Type, Value};
use tensmith_ops as ops;

use super::window::read_window;
use super::{Row, axis_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("MaxUnpool", 9, max_unpool),
    row("Scatter", 9, scatter_elements),
    row("ScatterElements", 11, scatter_elements),
    row("ScatterND", 11, |b, n| scatter(b, n, n.inputs()?, |combine| ops::ScatterNd { combine })),
    row("TensorScatter", 24, tensor_scatter),
];

fn scatter_elements(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let axis = axis_of(b, n, n.input(0)?, 0)?;
    scatter(b, n, n.inputs()?, |combine| ops::ScatterElements { axis, combine })
}

/// Applies the operator that `op` gives for a way to combine updates, as `reduction` says.
fn scatter<T: Op>(
    b: &mut Builder,
    n: &Node<'_>,
    [x, indices, updates]: [Value; 3],
    op: impl Fn(Option<Reduction>) -> T,
) -> Result<Vec<Value>> {
    use Reduction::{Max, Min, Product, Sum};
    if n.get("reduction")? != Some("mean") {
        let kinds = [
            ("none", None),
            ("add", Some(Sum)),
            ("mul", Some(Product)),
            ("max", Some(Max)),
            ("min", Some(Min)),
        ];
        return Ok(vec![b.op(op(n.choice("reduction", &kinds)?), &[x, indices, updates])?]);
    }
    let dtype = b.dtype(x)?;
    let wide = match dtype {
        DType::U64 => dtype,
        _ if dtype.is_float() => DType::F64,
        _ => DType::I64,
    };
    let terms = [ops::cast(b, x, wide)?, indices, ops::cast(b, updates, wide)?];
    let mut ones = |like| ops::fill(b, wide, 1.0, &b.dims(like)?);
    let ones = [ones(x)?, indices, ones(updates)?];
    let totals = [b.op(op(Some(Sum)), &terms)?, b.op(op(Some(Sum)), &ones)?];
    let mean =
        if dtype.is_float() { b.op(ops::Div, &totals)? } else { b.op(ops::FloorDiv, &totals)? };
    Ok(vec![ops::cast(b, mean, dtype)?])
}

fn max_unpool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, indices] = n.inputs()?;
    let (window, pooled) = (read_window(b, n, x, None)?, b.dims(x)?);
    let size = |slide: ops::Slide| slide.covered(slide.size) - slide.before - slide.after;
    let sizes = window.slides().map(size);
    let dims =
        n.read_ints(b, 2)?.unwrap_or_else(|| pooled[..2].iter().copied().chain(sizes).collect());
    // The indices count through the whole result.
    let indices = b.match_cast(indices, Type::tensor(DType::I64, pooled.clone()))?;
    let indices = ops::non_negative_indices(b, indices)?;
    let zeros = ops::fill(b, b.dtype(x)?, 0.0, &dims)?;
    let mut inputs = [zeros, indices, x];
    for input in &mut inputs {
        *input = ops::flatten(b, *input, 0..b.rank(*input)?)?;
    }
    let flat = b.op(ops::ScatterElements { axis: 0, combine: None }, &inputs)?;
    Ok(vec![b.reshape(flat, &dims)?])
}

/// Writes the update into the cache, from each sample's own position along the axis.
fn tensor_scatter(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [cache, update] = n.inputs()?;
    let (axis, dims) = (axis_of(b, n, cache, -2)?, b.dims(cache)?);
    let wraps = n.choice("mode", &[("linear", false), ("circular", true)])?;
    let length = b.dims(update)?.get(axis).copied().filter(|_| axis > 0);
    let length =
        length.ok_or_else(|| b.invalid("the axis must be one of the update's after its first"))?;
    let room = dims[axis];
    b.require(length.less_eq(room), "an update of {} exceeds a cache of {}", &[length, room])?;
    let update_dims: Vec<Expr> = [&dims[..axis], &[length], &dims[axis + 1..]].concat();
    let update = b.match_cast(update, Type::tensor(b.dtype(cache)?, update_dims.clone()))?;
    let starts = match n.optional_input(2) {
        Some(starts) => b.reshape(starts, &dims[..1])?,
        None => ops::fill(b, DType::I64, 0.0, &dims[..1])?,
    };
    let positions = b.compute_unchecked(&update_dims, |k, i| {
        let start = k.load(starts, &i[..1]);
        let position = start.checked(start.ge(0), Fault::IndexOutOfRange) + k.index(i[axis]);
        if wraps { position % k.index(room) } else { position }
    })?;
    Ok(vec![b.op(ops::ScatterElements { axis, combine: None }, &[cache, positions, update])?])
}
