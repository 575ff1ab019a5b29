//! Normalisation by the statistics of the input itself.
//!
//! The inputs are `x`, then optionally a scale, and then optionally a bias. Those two may have any
//! float dtype, and the result has that of `x`.

use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Scalar, Scope, Value, op};

use crate::check::{Takes, dims_with_axis, divided, same_dims};
use crate::{Broadcast, Rows, map, per};

op! {
    /// Gives the trailing axes mean 0 and variance 1. The optional second and third inputs, a scale
    /// and a bias, broadcast to the first.
    pub struct LayerNorm = "layer_norm" {
        /// The first of the normalised axes.
        axis: usize,
        /// What is added to the variance.
        epsilon: f64,
    }
}

impl Op for LayerNorm {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        normalize_trailing(b, inputs, self.axis, self.epsilon, true)
    }
}

op! {
    /// [`LayerNorm`] without centring: it divides by the root of the mean square.
    pub struct RmsNorm = "rms_norm" {
        /// The first of the normalised axes.
        axis: usize,
        /// What is added to the mean square.
        epsilon: f64,
    }
}

impl Op for RmsNorm {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        normalize_trailing(b, inputs, self.axis, self.epsilon, false)
    }
}

fn normalize_trailing(
    b: &mut Builder,
    inputs: &[Value],
    axis: usize,
    epsilon: f64,
    centres: bool,
) -> Result<Vec<Value>> {
    let (x, parameters) = split_inputs(b, inputs)?;
    let dims = dims_with_axis(b, x, axis)?;
    let stretches =
        parameters.iter().map(|&parameter| Broadcast::new(b, &b.dims(parameter)?, &dims));
    let stretches = stretches.collect::<Result<Vec<_>>>()?;
    let rows = Rows::along(b, x, &(axis..dims.len()).collect::<Vec<_>>(), false)?;
    let mean = if centres { Some(rows.mean(b, x)?) } else { None };
    let squares = rows.squares(b, x, mean)?;
    let factor = inverse_deviation(b, squares, rows.length(), epsilon)?;
    Ok(vec![b.compute_unchecked(&dims, |k, i| {
        let parameter = |n: usize| Some(k.load(*parameters.get(n)?, &stretches[n].index(i)));
        normalized(k.load(x, i), mean, factor, &rows.row(i), [parameter(0), parameter(1)])
    })?])
}

op! {
    /// Gives each group of channels of each image mean 0 and variance 1. The optional second and
    /// third inputs, a scale and a bias, have one element for each channel.
    pub struct GroupNorm = "group_norm" {
        /// The number of groups. With one for each channel, this is instance normalisation.
        groups: Expr,
        /// What is added to the variance.
        epsilon: f64,
    }
}

impl Op for GroupNorm {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (x, parameters) = split_inputs(b, inputs)?;
        let dims = dims_with_axis(b, x, 1)?;
        for &parameter in parameters {
            same_dims(
                b,
                "the dims of a scale or bias and the channels",
                &b.dims(parameter)?,
                &dims[1..2],
            )?;
        }
        let width = match b.holds(self.groups.equals(dims[1])) {
            true => 1.into(),
            false => divided(b, "the number of channels", dims[1], self.groups)?,
        };
        let (groups, extents) = ([dims[0], self.groups], [&[width], &dims[2..]].concat());
        let count = extents.iter().product();
        let sum = b.reduce_unchecked(Reduction::Sum, &groups, &extents, |k, i, r| {
            member(k, x, width, i, r)
        })?;
        let mean = map(b, &[sum], |_, sum| per(sum[0], count))?;
        let squares = b.reduce_unchecked(Reduction::Sum, &groups, &extents, |k, i, r| {
            let distance = member(k, x, width, i, r) - k.load(mean, i);
            distance * distance
        })?;
        let factor = inverse_deviation(b, squares, count, self.epsilon)?;
        Ok(vec![b.compute_unchecked(&dims, |k, i| {
            let parameter = |n: usize| Some(k.load(*parameters.get(n)?, &i[1..2]));
            normalized(
                k.load(x, i),
                Some(mean),
                factor,
                &[i[0], i[1] / width],
                [parameter(0), parameter(1)],
            )
        })?])
    }
}

/// The widened element at `within` of a group of `width` channels.
fn member<'s>(
    k: &'s Scope<'s>,
    x: Value,
    width: Expr,
    group: &[Expr],
    within: &[Expr],
) -> Scalar<'s> {
    k.load(x, &[&[group[0], group[1] * width + within[0]], &within[1..]].concat()).widen()
}

/// **Unstable.** Applies a [`LayerNorm`], [`RmsNorm`] or [`GroupNorm`] with either, both or neither
/// of a scale and a bias.
pub fn normalize(
    b: &mut Builder,
    op: impl Op,
    x: Value,
    scale: Option<Value>,
    bias: Option<Value>,
) -> Result<Value> {
    let scale = match (scale, bias) {
        (None, Some(bias)) => Some(map(b, &[bias], |_, bias| bias[0].like(1))?),
        _ => scale,
    };
    b.op(op, &[x].into_iter().chain(scale).chain(bias).collect::<Vec<_>>())
}

fn split_inputs<'a>(b: &Builder, inputs: &'a [Value]) -> Result<(Value, &'a [Value])> {
    if !(1..=3).contains(&inputs.len()) {
        return Err(b.invalid(format!("expected 1 to 3 inputs, found {}", inputs.len())));
    }
    inputs.iter().try_for_each(|&input| Takes::Floats.check(b, &[input]).map(drop))?;
    Ok((inputs[0], &inputs[1..]))
}

fn inverse_deviation(b: &mut Builder, squares: Value, count: Expr, epsilon: f64) -> Result<Value> {
    map(b, &[squares], |_, squares| 1.0 / (per(squares[0], count) + epsilon).sqrt())
}

fn normalized<'s>(
    element: Scalar<'s>,
    mean: Option<Value>,
    factor: Value,
    row: &[Expr],
    [scale, bias]: [Option<Scalar<'s>>; 2],
) -> Scalar<'s> {
    let (k, wide) = (element.scope(), element.widen());
    let unit = mean.map_or(wide, |mean| wide - k.load(mean, row)) * k.load(factor, row);
    let scaled = scale.map_or(unit, |scale| unit * scale.cast(wide.dtype()));
    bias.map_or(scaled, |bias| scaled + bias.cast(wide.dtype())).cast(element.dtype())
}
