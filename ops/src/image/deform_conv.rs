//! Convolution whose taps are each moved by an offset.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, Expr, Op, Result, Value, op};

use super::taps::{Taps, is_inside, size_like, sum_taps, tap_position, weighted};
use crate::check::{Takes, dims_of_rank, dims_with_axis, divided, same_dims, same_size};
use crate::{Add, Filter, MatMul, Slide, along_axis, cast, exprs, widen};

op! {
    /// [`Conv`](crate::Conv) that reads its input between elements, by linear interpolation.
    ///
    /// After the input and the weight come the offsets, `[n, offset_groups * taps * axes, windows..]`,
    /// and perhaps a factor for each tap, `[n, offset_groups * taps, windows..]`.
    pub struct DeformConv = "deform_conv" {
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
        /// The number of groups of input channels that have their own offsets.
        offset_groups: usize,
    }
}

impl Op for DeformConv {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (&[x, weight, offsets] | &[x, weight, offsets, _]) = inputs else {
            return Err(b.invalid(format!("expected 3 or 4 inputs, found {}", inputs.len())));
        };
        let dtype = Takes::Floats.check(b, inputs)?;
        let dims = dims_with_axis(b, x, 2)?;
        let filter = dims_of_rank(b, "the weight", weight, dims.len())?;
        let (strides, dilations) = (exprs(&self.strides), exprs(&self.dilations));
        let lists = [&filter[2..], &strides, &dilations, &self.pads_before, &self.pads_after];
        let slides = Slide::all(b, &dims, lists)?;
        let windows = slides.iter().map(|s| s.count(b, false)).collect::<Result<Vec<_>>>()?;
        let (groups, offset_groups) = (Expr::from(self.groups), Expr::from(self.offset_groups));
        let outputs = divided(b, "the number of output channels", filter[0], groups)?;
        let sharing = divided(b, "the number of input channels", dims[1], offset_groups)?;
        same_size(b, "the input's channels and the weight's", dims[1], filter[1] * groups)?;

        let (batch, kernel) = (dims[0], &filter[2..]);
        let (taps, rank) = (kernel.iter().product::<Expr>(), slides.len());
        let points = [&[batch, offset_groups * taps], &windows[..]].concat();
        let expected = [&[batch, points[1] * rank], &windows[..]].concat();
        same_dims(b, "the offsets' dims and those needed", &b.dims(offsets)?, &expected)?;
        let factors = inputs.get(3).copied();
        if let Some(factors) = factors {
            same_dims(b, "the mask's dims and those needed", &b.dims(factors)?, &points)?;
        }
        let listed = slides.iter().enumerate().map(|(axis, slide)| {
            let inner: Expr = kernel[axis + 1..].iter().product();
            Taps::new(b, &points, 2.into(), slide.size, |k, i, corner| {
                let offset = k.load(offsets, &[&[i[0], i[1] * rank + axis], &i[2..]].concat());
                let regular = slide.position(i[axis + 2], i[1] / inner % slide.kernel);
                let position = offset.widen() + size_like(offset.widen(), regular);
                let at = tap_position(position, corner, 2.into());
                let weight = Filter::Linear.weight(at - position, 0.0);
                (at, is_inside(at, slide.size).select(weight, 0.0))
            })
        });
        let axes = listed.collect::<Result<Vec<_>>>()?;
        let columns = [&[batch, dims[1], taps], &windows[..]].concat();
        let columns = sum_taps(b, &columns, &vec![2.into(); rank], |k, i, r| {
            let point = [&[i[0], i[1] / sharing.maximum(1) * taps + i[2]], &i[3..]].concat();
            let corners = axes.iter().zip(r).map(|(axis, &corner)| axis.get(k, &point, corner));
            let sample = weighted(k, x, [&i[..2], &[]], corners);
            factors.map_or(sample, |all| sample * k.load(all, &point).cast(compute_type(dtype)))
        })?;

        let depth = filter[1] * taps;
        let columns = b.reshape(columns, &[batch, groups, depth, windows.iter().product()])?;
        let weight = widen(b, weight)?;
        let weight = b.reshape(weight, &[groups, outputs, depth])?;
        let product = b.op(MatMul, &[weight, columns])?;
        let product = b.reshape(product, &[&[batch, filter[0]], &windows[..]].concat())?;
        Ok(vec![cast(b, product, dtype)?])
    }
}

/// **Unstable.** Applies a [`DeformConv`], adds a bias with one element for each output channel,
/// and rounds once.
pub fn deform_conv(
    b: &mut Builder,
    op: DeformConv,
    inputs: &[Value],
    bias: Option<Value>,
) -> Result<Value> {
    let Some(bias) = bias else { return b.op(op, inputs) };
    let dtype = Takes::Floats.check(b, &[inputs, &[bias]].concat())?;
    let operands = inputs.iter().map(|&input| widen(b, input)).collect::<Result<Vec<_>>>()?;
    let product = b.op(op, &operands)?;
    let bias = widen(b, bias)?;
    let bias = along_axis(b, "the bias", bias, product, 1)?;
    let total = b.op(Add, &[product, bias])?;
    cast(b, total, dtype)
}
