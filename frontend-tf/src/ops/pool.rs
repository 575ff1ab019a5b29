//! Pools, and other ops on the windows of an image.

use std::sync::Arc;

use tensmith_frontend::window::Window;
use tensmith_ir::scalar::Inst;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::lists::exprs;

use super::window::{Layout, read_window};
use super::{Row, cast_to, dims_of, require_dims, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("AvgPool", average_pool),
    row("AvgPool3D", average_pool),
    row("MaxPool", |b, n| max_pool(b, n, listed(n)?)),
    row("MaxPool3D", |b, n| max_pool(b, n, listed(n)?)),
    row("MaxPoolV2", |b, n| max_pool(b, n, [&n.constants(b, 1)?, &n.constants(b, 2)?])),
    several("MaxPoolWithArgmax", max_pool_with_argmax).outputs(&["output", "argmax"]),
    row("Dilation2D", dilation),
    row("ExtractImagePatches", patches),
];

/// The window's sizes and strides, for every axis.
type Lists<'a> = [&'a [i64]; 2];

fn listed<'a>(n: &Node<'a>) -> Result<Lists<'a>> {
    Ok([n.required("ksize")?, n.required("strides")?])
}

/// The window over `x`, whose channels are second.
fn window(b: &Builder, n: &Node<'_>, x: Value, [kernel, strides]: Lists<'_>) -> Result<Window> {
    let dims = b.dims(x)?;
    let kernel = exprs(&Layout::read(n)?.steps(kernel, dims.len())?);
    read_window(n, &dims[2..], &kernel, strides, "rates")
}

fn max_pool_op(window: Window, with_indices: bool) -> ops::MaxPool {
    let (strides, dilations) = (exprs(&window.strides), exprs(&window.dilations));
    let Window { kernel, before: pads_before, after: pads_after, .. } = window;
    ops::MaxPool {
        kernel,
        strides,
        dilations,
        pads_before,
        pads_after,
        ceil_mode: false,
        with_indices,
    }
}

fn max_pool(b: &mut Builder, n: &Node<'_>, lists: Lists<'_>) -> Result<Value> {
    if let [&[1, 1, 1, size], strides] = lists
        && size > 1
        && strides == lists[0]
        && Layout::read(n)? == Layout::ChannelsLast
    {
        return max_over_channels(b, n, size);
    }
    Layout::read(n)?
        .around(b, n.input(0)?, |b, x| b.op(max_pool_op(window(b, n, x, lists)?, false), &[x]))
}

/// The largest of each run of `size` channels, which must come out even, and so need no padding.
fn max_over_channels(b: &mut Builder, n: &Node<'_>, size: i64) -> Result<Value> {
    n.choice("padding", &[("VALID", ()), ("SAME", ())])?;
    n.get::<&[i64]>("explicit_paddings")?;
    let [batch, height, width, channels] = dims_of(b, n.input(0)?)?;
    let runs = b.reshape(n.input(0)?, &[batch, height, width, channels / size, size.into()])?;
    ops::reduce(b, ops::ReduceKind::Max, runs, &[4], false)
}

fn average_pool(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    Layout::read(n)?.around(b, n.input(0)?, |b, x| {
        let window = window(b, n, x, listed(n)?)?;
        let op = ops::AveragePool {
            strides: exprs(&window.strides),
            dilations: exprs(&window.dilations),
            kernel: window.kernel,
            pads_before: window.before,
            pads_after: window.after,
            ceil_mode: false,
            count_include_pad: false,
            divisor: None,
        };
        b.op(op, &[x])
    })
}

/// A position is an offset into its image, or into the whole batch.
fn max_pool_with_argmax(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, layout) = (n.input(0)?, Layout::ChannelsLast);
    let [_, height, width, channels] = dims_of(b, x)?;
    let image = height * width * channels * n.flag("include_batch_in_index")?;
    let x = layout.enter(b, x)?;
    let results = b.apply(Arc::new(max_pool_op(window(b, n, x, listed(n)?)?, true)), &[x])?;
    let (largest, in_plane) = (layout.leave(b, results[0])?, layout.leave(b, results[1])?);
    let offsets = b.compute_unchecked(&b.dims(in_plane)?, |k, i| {
        k.load(in_plane, i) * k.index(channels) + k.index(i[0] * image + i[3])
    })?;
    Ok(vec![largest, cast_to(b, n, offsets, "Targmax", DType::I64)?])
}

/// The index into a channels-last image of a tap of the window at `i`.
fn tap(window: &Window, i: &[Expr], taps: &[Expr], channel: Expr) -> [Expr; 4] {
    [
        i[0],
        window.slide(0).position(i[1], taps[0]),
        window.slide(1).position(i[2], taps[1]),
        channel,
    ]
}

/// The number of windows along an axis, which is 0 if even one does not fit.
fn count(window: &Window, axis: usize) -> Expr {
    window.slide(axis).whole_windows().maximum(0)
}

/// Grey-scale dilation: the largest sum of an element and the filter's.
fn dilation(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, filter] = n.inputs()?;
    let ([batch, height, width, channels], [rows, columns, _]) =
        (dims_of(b, x)?, dims_of(b, filter)?);
    require_dims(b, filter, &[rows, columns, channels])?;
    let window =
        read_window(n, &[height, width], &[rows, columns], n.required("strides")?, "rates")?;
    let (dims, dtype) = ([batch, count(&window, 0), count(&window, 1), channels], b.dtype(x)?);
    b.reduce_unchecked(Reduction::Max, &dims, &window.kernel, |k, i, r| {
        let at = tap(&window, i, r, i[3]);
        let sum = k.load_or_zero(x, &at) + k.load(filter, &[r[0], r[1], i[3]]);
        let lowest = k.add(Inst::Const(Reduction::Max.identity(dtype)), dtype);
        k.condition(k.in_bounds(x, &at)).select(sum, lowest)
    })
}

fn patches(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let [batch, height, width, channels] = dims_of(b, x)?;
    let kernel = exprs(&Layout::ChannelsLast.steps(n.required("ksizes")?, 4)?);
    let window = read_window(n, &[height, width], &kernel, n.required("strides")?, "rates")?;
    let dims = [batch, count(&window, 0), count(&window, 1), kernel[0], kernel[1], channels];
    let patches =
        b.compute_unchecked(&dims, |k, i| k.load_or_zero(x, &tap(&window, i, &i[3..], i[5])))?;
    ops::flatten(b, patches, 3..6)
}
