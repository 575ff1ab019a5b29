//! The backward operators of Core ATen, which a program that returns gradients holds.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, Conv, ConvTranspose, ReduceKind};

use super::norm::first_normalized_axis;
use super::scatter::spread;
use super::{Row, batched, many, one, pool, reduce, with_rank};
use crate::node::Node;
use crate::promote::Rule;

const ADD_AT: ops::ScatterElements =
    ops::ScatterElements { axis: 0, combine: Some(Reduction::Sum) };

pub(super) const ROWS: &[Row] = &[
    one("native_dropout_backward", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[gradient, mask, scale]| gradient * mask * scale)
    }),
    one("_softmax_backward_data", |b, n| {
        let ([gradient, y], dtype) = (n.first()?, n.get("input_dtype")?);
        let products = ops::map(b, &[gradient, y], |_, v| v[0].widen() * v[1].widen())?;
        let total = ops::reduce(b, ReduceKind::Sum, products, &reduce::axes(b, n, y)?, true)?;
        ops::map(b, &[products, y, total], |_, v| (v[0] - v[1].widen() * v[2]).cast(dtype))
    }),
    one("embedding_dense_backward", embedding),
    one("max_pool2d_with_indices_backward", |b, n| {
        n.ignore(&["kernel_size", "stride", "padding", "dilation", "ceil_mode"]);
        let dims = dims_of_ranks(b, n.get("self")?, 3..=4)?;
        let [zeros, indices, gradient] =
            [ops::fill(b, b.dtype(n.input()?)?, 0.0, &dims)?, n.get("indices")?, n.input()?]
                .map(|x| ops::flatten(b, x, dims.len() - 2..dims.len()));
        let planes = b.op(
            ops::ScatterElements { axis: dims.len() - 2, ..ADD_AT },
            &[zeros?, indices?, gradient?],
        )?;
        b.reshape(planes, &dims)
    }),
    many("avg_pool2d_backward", average_pool),
    many("_adaptive_avg_pool2d_backward", adaptive_average_pool),
    many("convolution_backward", convolution),
    many("native_layer_norm_backward", |b, n| {
        let (x, axis) = (n.get("input")?, first_normalized_axis(b, n)?);
        let (outer, inner): (Vec<usize>, Vec<usize>) = (0..b.rank(x)?).partition(|&own| own < axis);
        n.ignore(&["bias"]);
        normalization(
            b,
            n,
            [n.input()?, x, n.get("mean")?, n.get("rstd")?],
            n.get("weight")?,
            [&inner, &outer],
        )
    }),
    many("native_group_norm_backward", group_norm),
];

fn embedding(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (count, padding) = (n.get::<Expr>("num_weights")?, n.get::<Expr>("padding_idx")?);
    let (rank, indices) =
        (dims_of_ranks(b, n.input()?, 1..)?.len(), super::flat(b, n.get("indices")?)?);
    let rows = ops::flatten(b, n.input()?, 0..rank - 1)?;
    let dims = [count, b.dims(rows)?[1]];
    let zeros = ops::fill(b, b.dtype(rows)?, 0.0, &dims)?;
    let totals = spread(b, [zeros, indices, rows], 0).and_then(|inputs| b.op(ADD_AT, &inputs))?;
    let is_scaled = f64::from(u8::from(n.get::<bool>("scale_grad_by_freq")?));
    let inputs = [
        ops::fill(b, DType::I64, 0.0, &[count])?,
        indices,
        ops::fill(b, DType::I64, is_scaled, &b.dims(indices)?)?,
    ];
    let uses = b.op(ADD_AT, &inputs)?;
    b.compute_unchecked(&dims, |k, i| {
        let total = k.load(totals, i);
        k.condition(i[0].differs(padding))
            .select(total / k.load(uses, &i[..1]).max(1).cast(total.dtype()), 0.0)
    })
}

fn average_pool(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    let (op, image) = (pool::average_pool(n)?, with_rank(b, n.get("self")?, 4)?);
    let dims = b.dims(image)?;
    // The pool of ones, over the number of elements in each window, is what each is weighed by.
    let ones = ops::fill(b, b.dtype(image)?, 1.0, &[1.into(), 1.into(), dims[2], dims[3]])?;
    let (mean, count) = (
        b.op(op.clone(), &[ones])?,
        b.op(ops::AveragePool { divisor: Some(1), ..op.clone() }, &[ones])?,
    );
    batched(b, n.input()?, 2, |b, gradient| {
        let shares = ops::map_wide(b, &[gradient, mean, count], |_, v| v[0] * v[1] / v[2])?;
        let shares = super::stretched(b, shares, &[&dims[..2], &b.dims(mean)?[2..]].concat())?;
        Ok(vec![b.reduce_unchecked(Reduction::Sum, &dims, &op.kernel, |k, i, r| {
            let starts = [0, 1].map(|n| i[n + 2] + op.pads_before[n] - r[n]);
            let at = [i[0], i[1], starts[0] / op.strides[0], starts[1] / op.strides[1]];
            let is_window = Expr::all([0, 1].map(|n| (starts[n] % op.strides[n]).equals(0)));
            k.load_if(shares, &at, is_window.and(k.in_bounds(shares, &at)))
        })?])
    })
}

fn adaptive_average_pool(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    let dims = with_rank(b, n.get("self")?, 4).and_then(|image| b.dims(image))?;
    batched(b, n.input()?, 2, |b, gradient| {
        let (sizes, counts) = (&dims[2..], b.dims(gradient)?.split_off(2));
        let overlaps = [0, 1].map(|n| counts[n].ceil_div(sizes[n]) + 1);
        Ok(vec![b.reduce_unchecked(Reduction::Sum, &dims, &overlaps, |k, i, r| {
            let windows = [0, 1].map(|n| i[n + 2] * counts[n] / sizes[n] + r[n]);
            let starts = [0, 1].map(|n| windows[n] * sizes[n] / counts[n]);
            let lengths =
                [0, 1].map(|n| ((windows[n] + 1) * sizes[n]).ceil_div(counts[n]) - starts[n]);
            let at = [i[0], i[1], windows[0], windows[1]];
            let covers = Expr::all([0, 1].map(|n| (i[n + 2] - starts[n]).within(lengths[n])));
            let share = k.load_if(gradient, &at, covers.and(k.in_bounds(gradient, &at)));
            share / k.index((lengths[0] * lengths[1]).maximum(1)).cast(share.dtype())
        })?])
    })
}

/// A convolution and its transpose are each other's gradient, and share that of the weight.
fn convolution(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["bias_sizes", "output_padding", "output_mask"]);
    let ([gradient, x, weight], groups) = (n.first()?, n.get::<usize>("groups")?);
    let (filter, is_transposed) = (dims_of_ranks(b, weight, 3..)?, n.get::<bool>("transposed")?);
    let rank = filter.len() - 2;
    let (strides, dilations) =
        (n.list::<usize>("stride", rank)?, n.list::<usize>("dilation", rank)?);
    let pads_before = n.list::<Expr>("padding", rank)?;
    let (large, small) = if is_transposed { (gradient, x) } else { (x, gradient) };
    let [large_dims, small_dims] = [large, small].map(|x| dims_of_ranks(b, x, rank + 2..=rank + 2));
    let (large_dims, small_dims) = (large_dims?, small_dims?);
    let position = |n: usize, window: Expr, tap: Expr| {
        window * strides[n] + tap * dilations[n] - pads_before[n]
    };
    let pads_after = (0..rank)
        .map(|n| position(n, small_dims[n + 2] - 1, filter[n + 2] - 1) + 1 - large_dims[n + 2])
        .collect();
    let of_weight = b.reduce_unchecked(
        Reduction::Sum,
        &filter,
        &[&small_dims[..1], &small_dims[2..]].concat(),
        |k, i, r| {
            let channel = i[0] / (filter[0] / groups) * filter[1] + i[1];
            let at = [r[0], channel]
                .into_iter()
                .chain((0..rank).map(|n| position(n, r[n + 1], i[n + 2])));
            k.load_or_zero(small, &[&[r[0], i[0]], &r[1..]].concat())
                * k.load_or_zero(large, &at.collect::<Vec<_>>())
        },
    )?;
    let of_input = match is_transposed {
        true => {
            b.op(Conv { strides, dilations, pads_before, pads_after, groups }, &[gradient, weight])?
        }
        false => b.op(
            ConvTranspose { strides, dilations, pads_before, pads_after, groups },
            &[gradient, weight],
        )?,
    };
    let others: Vec<usize> = (0..rank + 2).filter(|&axis| axis != 1).collect();
    Ok(vec![of_input, of_weight, ops::reduce(b, ReduceKind::Sum, gradient, &others, false)?])
}

/// The gradients of the input, the scale and the bias of a norm over `inner`, whose parameters are
/// shared along `outer`.
fn normalization(
    b: &mut Builder,
    n: &Node<'_, '_>,
    [gradient, x, mean, factor]: [Value; 4],
    scale: Option<Value>,
    [inner, outer]: [&[usize]; 2],
) -> Result<Vec<Value>> {
    n.ignore(&["output_mask"]);
    let (dtype, gradient) = (b.dtype(x)?, ops::widen(b, gradient)?);
    let unit =
        ops::map(b, &[x, mean, factor], |_, v| (v[0].widen() - v[1].widen()) * v[2].widen())?;
    let scaled = scale
        .map_or(Ok(gradient), |scale| ops::map_wide(b, &[gradient, scale], |_, v| v[0] * v[1]))?;
    let (aligned, of_scale) =
        (b.op(ops::Mul, &[scaled, unit])?, b.op(ops::Mul, &[gradient, unit])?);
    let [shift, stretch] =
        [scaled, aligned].map(|x| ops::reduce(b, ReduceKind::Mean, x, inner, true));
    let of_input = ops::map(b, &[scaled, shift?, unit, stretch?, factor], |_, v| {
        ((v[0] - v[1] - v[2] * v[3]) * v[4].widen()).cast(dtype)
    });
    let shared = [of_scale, gradient].map(|x| {
        let total = ops::reduce(b, ReduceKind::Sum, x, outer, false)?;
        ops::cast(b, total, b.dtype(scale.unwrap_or(mean))?)
    });
    [of_input].into_iter().chain(shared).collect()
}

fn group_norm(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["N", "C", "HxW"]);
    let (dims, groups) = (dims_of_ranks(b, n.get("input")?, 2..)?, n.get::<Expr>("group")?);
    let (one, width) = (Expr::from(1), dims[1] / groups);
    let [gradient, x] = n
        .first::<Value, 2>()?
        .map(|x| b.reshape(x, &[dims[0], groups, width, dims[2..].iter().product()]));
    let [mean, factor] =
        [n.get("mean")?, n.get("rstd")?].map(|x| b.reshape(x, &[dims[0], groups, one, one]));
    let scale = n
        .get::<Option<Value>>("weight")?
        .map(|x| b.reshape(x, &[groups, width, one]))
        .transpose()?;
    let results = normalization(b, n, [gradient?, x?, mean?, factor?], scale, [&[2, 3], &[0, 3]])?;
    results
        .into_iter()
        .zip([&dims[..], &dims[1..2], &dims[1..2]])
        .map(|(x, dims)| b.reshape(x, dims))
        .collect()
}
