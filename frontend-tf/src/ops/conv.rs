//! Convolutions. A filter is `[kernel.., inputs, outputs]`.

use tensmith_frontend::window::Window;
use tensmith_ir::{Builder, Error, Expr, Reduction, Result, Value};
use tensmith_ops::{self as ops, Slide};

use super::window::{Layout, read_window};
use super::{Row, dims_of, require_dims, row};
use crate::node::Node;

const GPU_HINT: &[&str] = &["use_cudnn_on_gpu"];

pub(super) const ROWS: &[Row] = &[
    row("Conv2D", |b, n| conv(b, n, n.input(1)?, None)).ignoring(GPU_HINT),
    row("Conv3D", |b, n| conv(b, n, n.input(1)?, None)),
    row("DepthwiseConv2dNative", |b, n| {
        let [height, width, channels, multiplier] = dims_of(b, n.input(1)?)?;
        let filter = b.reshape(n.input(1)?, &[height, width, 1.into(), channels * multiplier])?;
        conv(b, n, filter, Some(channels))
    }),
    row("Conv2DBackpropInput", transposed).ignoring(GPU_HINT),
    row("Conv3DBackpropInputV2", transposed),
];

/// The filter as `[outputs, inputs, kernel..]`.
fn weight(b: &mut Builder, filter: Value) -> Result<Value> {
    let inputs = ops::normalize_axis(b, -2, b.rank(filter)?)?;
    ops::transpose(
        b,
        filter,
        &[inputs + 1, inputs].into_iter().chain(0..inputs).collect::<Vec<_>>(),
    )
}

/// The number of groups, which nothing but the channels of the image and the weight tell.
fn known_groups(b: &Builder, channels: Expr, per_group: Expr) -> Option<usize> {
    let groups =
        if channels == per_group { 1 } else { b.simplify(channels / per_group).as_const()? };
    Some(usize::try_from(groups).unwrap_or(1).max(1))
}

/// `channels` is how many the image must have, if the filter tells.
fn conv(b: &mut Builder, n: &Node<'_>, filter: Value, channels: Option<Expr>) -> Result<Value> {
    let weight = weight(b, filter)?;
    Layout::read(n)?.around(b, n.input(0)?, |b, x| {
        let (dims, filter) = (b.dims(x)?, b.dims(weight)?);
        let window = read_window(n, &dims[2..], &filter[2..], n.required("strides")?, "dilations")?;
        let channels = channels.unwrap_or(dims[1]);
        b.require(
            dims[1].equals(channels),
            "the image has {} channels, not {}",
            &[dims[1], channels],
        )?;
        let in_groups = |b: &mut Builder, groups: usize| {
            let Window { strides, dilations, before: pads_before, after: pads_after, .. } =
                window.clone();
            b.op(ops::Conv { strides, dilations, pads_before, pads_after, groups }, &[x, weight])
        };
        if let Some(groups) = known_groups(b, channels, filter[1]) {
            return in_groups(b, groups);
        }
        let results = b.branch(channels.equals(filter[1]), &mut |b, is_one_group| {
            Ok(vec![if is_one_group {
                in_groups(b, 1)?
            } else {
                in_any_groups(b, x, weight, &window)?
            }])
        })?;
        Ok(results[0])
    })
}

/// A convolution whose number of groups is only known at run time, as a plain reduction.
fn in_any_groups(b: &mut Builder, x: Value, weight: Value, window: &Window) -> Result<Value> {
    let (dims, filter, dtype) = (b.dims(x)?, b.dims(weight)?, b.dtype(x)?);
    let (channels, outputs, depth) = (dims[1], filter[0], filter[1]);
    let groups = channels / depth;
    let is_grouped =
        Expr::all([groups.greater(0), (channels % depth).equals(0), (outputs % groups).equals(0)]);
    let message = "an image of {} channels does not fit a filter from {} to {}";
    b.require(is_grouped.or(outputs.equals(0)), message, &[channels, depth, outputs])?;
    let counts = window.slides().map(Slide::whole_windows);
    let result: Vec<Expr> = [dims[0], outputs].into_iter().chain(counts).collect();
    let sums = b.reduce_unchecked(Reduction::Sum, &result, &filter[1..], |k, i, r| {
        let channel = i[1] / (outputs / groups) * depth + r[0];
        let places =
            (0..r.len() - 1).map(|axis| window.slide(axis).position(i[axis + 2], r[axis + 1]));
        let at: Vec<Expr> = [i[0], channel].into_iter().chain(places).collect();
        k.load_or_zero(x, &at).widen() * k.load(weight, &[&i[1..2], r].concat()).widen()
    })?;
    ops::cast(b, sums, dtype)
}

/// The adjoint of the convolution that would take an image of the given dims.
fn transposed(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (layout, listed, weight) = (Layout::read(n)?, n.ints(b, 0)?, weight(b, n.input(1)?)?);
    layout.around(b, n.input(2)?, |b, x| {
        let (dims, filter) = (b.dims(x)?, b.dims(weight)?);
        let wanted = match (layout, &listed[..]) {
            _ if listed.len() + 2 == dims.len() => [&[dims[0], filter[1]], &listed[..]].concat(),
            (Layout::ChannelsLast, [batch, sizes @ .., channels]) => {
                [&[*batch, *channels], sizes].concat()
            }
            _ => listed.clone(),
        };
        if wanted.len() != dims.len() {
            return Err(Error::invalid("\"input_sizes\" must have one entry for each axis"));
        }
        let sizes = &wanted[2..];
        let window = read_window(n, sizes, &filter[2..], n.required("strides")?, "dilations")?;
        let counts = window.slides().map(Slide::whole_windows);
        require_dims(b, x, &[wanted[0], filter[0]].into_iter().chain(counts).collect::<Vec<_>>())?;
        let excess = |axis: usize| {
            window.slide(axis).covered(dims[axis + 2]) - window.before[axis] - sizes[axis]
        };
        let pads_after = (0..sizes.len()).map(|axis| b.simplify(excess(axis))).collect();
        let Window { strides, dilations, before: pads_before, .. } = window;
        // TensorFlow's own CPU kernel takes only one group. The check below refuses others.
        let groups = known_groups(b, wanted[1], filter[1]).unwrap_or(1);
        let op = ops::ConvTranspose { strides, dilations, pads_before, pads_after, groups };
        let y = b.op(op, &[x, weight])?;
        require_dims(b, y, &wanted)?;
        Ok(y)
    })
}
