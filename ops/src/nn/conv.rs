//! Convolution, in any number of dimensions.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank, dims_with_axis, divided, same_dims, same_size};
use crate::{Add, Slide, cast, exprs, widen, zero_padded};

op! {
    /// Cross-correlates `[n, c, spatial..]` with a weight of `[outputs, c / groups, kernel..]`.
    /// Integers accumulate in their own dtype.
    pub struct Conv = "conv" {
        /// The distance between windows, for each spatial axis.
        strides: Vec<usize>,
        /// The distance between taps.
        dilations: Vec<usize>,
        /// The zeros before each spatial axis.
        pads_before: Vec<Expr>,
        /// The zeros after each spatial axis.
        pads_after: Vec<Expr>,
        /// The number of independent groups of channels.
        groups: usize,
    }
}

impl Op for Conv {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, weight] = arity(inputs)?;
        let dtype = Takes::Numbers.check(b, inputs)?;
        let (x, weight) = (widen(b, x)?, widen(b, weight)?);
        let result = convolve(b, self, x, weight, b.dtype(x)?)?;
        Ok(vec![cast(b, result, dtype)?])
    }
}

/// [`Conv`] with each element cast to the dtype of the `sum`.
pub(crate) fn convolve(
    b: &mut Builder,
    op: &Conv,
    x: Value,
    weight: Value,
    sum: DType,
) -> Result<Value> {
    let dims = dims_with_axis(b, x, 1)?;
    let filter = dims_of_rank(b, "the weight", weight, dims.len())?;
    let (strides, dilations) = (exprs(&op.strides), exprs(&op.dilations));
    let lists = [&filter[2..], &strides, &dilations, &op.pads_before, &op.pads_after];
    let slides = Slide::all(b, &dims, lists)?;
    let channels = filter[1] * op.groups;
    divided(b, "the number of output channels", filter[0], op.groups.into())?;
    same_size(b, "the input's channels and the weight's", dims[1], channels)?;
    correlate(b, x, weight, &slides, op.groups, sum)
}

/// Correlates `x` with a weight of `[extra.., outputs, c / groups, kernel..]`, whose sizes have been
/// checked, into `[n, extra.., outputs, windows..]`.
pub(crate) fn correlate(
    b: &mut Builder,
    x: Value,
    weight: Value,
    slides: &[Slide],
    groups: usize,
    sum: DType,
) -> Result<Value> {
    let (dims, filter) = (b.dims(x)?, b.dims(weight)?);
    let (extra, filter) = filter.split_at(filter.len() - dims.len());
    let (batch, outputs, depth, kernel) = (&dims[..1], filter[0], filter[1], &filter[2..]);
    let windows = slides.iter().map(|slide| slide.count(b, false)).collect::<Result<Vec<_>>>()?;
    let padded: Vec<Expr> = slides.iter().map(|slide| slide.padded()).collect();
    let before: Vec<Expr> =
        [0.into(); 2].into_iter().chain(slides.iter().map(|s| s.before)).collect();
    let mut x = zero_padded(b, x, &before, &[&dims[..2], &padded].concat())?;

    let (groups, mut weight) = (Expr::from(groups), weight);
    let is_depthwise = !groups.is(1) && depth.is(1) && outputs == groups;
    let is_grouped = !groups.is(1) && !is_depthwise;
    let channels = if is_grouped { vec![groups, outputs / groups] } else { vec![outputs] };
    if is_grouped {
        x = b.reshape(x, &[batch, &[groups, depth], &padded].concat())?;
        weight = b.reshape(weight, &[extra, &channels, &filter[1..]].concat())?;
    }
    let extents = if is_depthwise { kernel.to_vec() } else { [kernel, &[depth]].concat() };
    let result_dims = [batch, extra, &channels, &windows].concat();
    let result = b.reduce_unchecked(Reduction::Sum, &result_dims, &extents, |k, i, r| {
        let (filters, window) = i[1..].split_at(extra.len() + channels.len());
        let (taps, channel) = r.split_at(kernel.len());
        let group = if groups.is(1) { &[] } else { &filters[extra.len()..=extra.len()] };
        let position =
            |(n, slide): (usize, &Slide)| slide.position(window[n], taps[n]) + slide.before;
        let at: Vec<Expr> = slides.iter().enumerate().map(position).collect();
        let weight_channel = channel.first().copied().unwrap_or(0.into());
        k.load(x, &[&i[..1], group, channel, &at].concat()).cast(sum)
            * k.load(weight, &[filters, &[weight_channel], taps].concat()).cast(sum)
    })?;
    b.reshape(result, &[batch, extra, &[outputs], &windows].concat())
}

/// Applies a [`Conv`] or a [`ConvTranspose`](crate::ConvTranspose), adds a bias with one element for
/// each output channel, and rounds once.
pub fn conv(
    b: &mut Builder,
    op: impl Op,
    x: Value,
    weight: Value,
    bias: Option<Value>,
) -> Result<Value> {
    let Some(bias) = bias else { return b.op(op, &[x, weight]) };
    let dtype = Takes::Numbers.check(b, &[x, weight, bias])?;
    let operands = [widen(b, x)?, widen(b, weight)?];
    let product = b.op(op, &operands)?;
    let bias = widen(b, bias)?;
    let bias = along_axis(b, "the bias", bias, product, 1)?;
    let total = b.op(Add, &[product, bias])?;
    cast(b, total, dtype)
}

/// `vector`, which has one element for each position along `axis` of `x`, shaped to broadcast so.
pub(crate) fn along_axis(
    b: &mut Builder,
    what: &str,
    vector: Value,
    x: Value,
    axis: usize,
) -> Result<Value> {
    let mut dims = dims_with_axis(b, x, axis)?.split_off(axis);
    same_dims(b, &format!("the dims of {what} and the channels"), &b.dims(vector)?, &dims[..1])?;
    dims[1..].fill(1.into());
    b.reshape(vector, &dims)
}
