//! Convolutions. A filter is `[kernel.., inputs, outputs]`.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops as ops;

use super::window::{Layout, Window};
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
fn groups(channels: Expr, per_group: Expr) -> usize {
    let known = (channels / per_group).as_const().and_then(|groups| usize::try_from(groups).ok());
    known.filter(|&groups| groups > 0).unwrap_or(1)
}

/// `channels` is how many the image must have, if the filter tells.
fn conv(b: &mut Builder, n: &Node<'_>, filter: Value, channels: Option<Expr>) -> Result<Value> {
    let weight = weight(b, filter)?;
    Layout::read(n)?.around(b, n.input(0)?, |b, x| {
        let (dims, filter) = (b.dims(x)?, b.dims(weight)?);
        let window =
            Window::read(n, &dims[2..], &filter[2..], n.required("strides")?, "dilations")?;
        let Window { strides, dilations, before: pads_before, after: pads_after, .. } = window;
        let groups = groups(channels.unwrap_or(dims[1]), filter[1]);
        b.op(ops::Conv { strides, dilations, pads_before, pads_after, groups }, &[x, weight])
    })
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
        let window = Window::read(n, sizes, &filter[2..], n.required("strides")?, "dilations")?;
        let counts = sizes.iter().enumerate().map(|(axis, &size)| window.count(axis, size));
        require_dims(b, x, &[wanted[0], filter[0]].into_iter().chain(counts).collect::<Vec<_>>())?;
        let excess = |axis: usize| {
            window.position(axis, dims[axis + 2] - 1, 0.into()) + window.span(axis) - sizes[axis]
        };
        let pads_after = (0..sizes.len()).map(|axis| b.simplify(excess(axis))).collect();
        let Window { strides, dilations, before: pads_before, .. } = window;
        let groups = groups(wanted[1], filter[1]);
        let op = ops::ConvTranspose { strides, dilations, pads_before, pads_after, groups };
        let y = b.op(op, &[x, weight])?;
        require_dims(b, y, &wanted)?;
        Ok(y)
    })
}
