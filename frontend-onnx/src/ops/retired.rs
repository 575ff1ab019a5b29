//! Operators that the standard has dropped, and that onnxruntime still runs in old files.

use tensmith_ir::{Builder, Expr, Result, Tensor, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_of, same_size};

use super::{Row, activation, row, same_as};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Affine", 1, |b, n| {
        activate(b, n, "Affine", [n.float("alpha", 1.0)?, n.float("beta", 0.0)?])
    }),
    row("Crop", 1, crop),
    row("DynamicSlice", 1, |b, n| same_as(b, n, "Slice", 4)),
    row("ImageScaler", 1, image_scaler),
    row("MeanVarianceNormalization", 1, mean_variance_norm).until(8),
    row("ParametricSoftplus", 1, |b, n| {
        Ok(vec![parametric_softplus(b, n.input(0)?, n.required("alpha")?, n.required("beta")?)?])
    }),
    row("Scale", 1, |b, n| Ok(vec![scaled(b, n.input(0)?, n.float("scale", 1.0)?)?])),
    row("ScaledTanh", 1, |b, n| {
        activate(b, n, "ScaledTanh", [n.required("alpha")?, n.required("beta")?])
    }),
];

fn activate(
    b: &mut Builder,
    n: &Node<'_>,
    name: &str,
    [alpha, beta]: [f64; 2],
) -> Result<Vec<Value>> {
    Takes::Floats.check(b, &[n.input(0)?])?;
    let function = activation::by_name(name, &mut [alpha].into_iter(), &mut [beta].into_iter())?;
    Ok(vec![function(b, n.input(0)?)?])
}

fn scaled(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    let factor = b.number(Takes::Floats.check(b, &[x])?, factor)?;
    b.op(ops::Mul, &[x, factor])
}

pub(super) fn parametric_softplus(
    b: &mut Builder,
    x: Value,
    alpha: f64,
    beta: f64,
) -> Result<Value> {
    let x = scaled(b, x, beta)?;
    let y = b.op(ops::Softplus, &[x])?;
    scaled(b, y, alpha)
}

fn image_scaler(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [_, channels, _, _] = dims_of(b, n.input(0)?)?;
    let y = scaled(b, n.input(0)?, n.float("scale", 1.0)?)?;
    let biases = n.get_or::<Vec<f64>>("bias", Vec::new())?;
    if biases.is_empty() {
        return Ok(vec![y]);
    }
    same_size(b, "the numbers of channels and of biases", channels, biases.len().into())?;
    let biases = b.constant(Tensor::from_slice(&[biases.len(), 1, 1], &biases)?)?;
    let biases = ops::cast(b, biases, b.dtype(y)?)?;
    Ok(vec![b.op(ops::Add, &[y, biases])?])
}

/// With a `scale`, which is the result's height and width, only the first two borders place it.
fn crop(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (mut x, [_, _, height, width]) = (n.input(0)?, dims_of(b, n.input(0)?)?);
    let [left, top, right, bottom] = n.required::<Vec<usize>>("border")?[..] else {
        return Err(b.invalid("attribute \"border\" needs 4 entries"));
    };
    let sizes = match n.get_or::<Vec<usize>>("scale", Vec::new())?[..] {
        [] => [height - top - bottom, width - left - right],
        [height, width] => [height, width].map(Expr::from),
        _ => return Err(b.invalid("attribute \"scale\" needs 2 entries")),
    };
    for (axis, dim, start, size) in [(2, height, top, sizes[0]), (3, width, left, sizes[1])] {
        let fits = size.greater_eq(0).and((size + start).less_eq(dim));
        b.require(fits, "the borders and the crop do not fit in a dim of {}", &[dim])?;
        x = ops::narrow(b, x, axis, start, size)?;
    }
    Ok(vec![x])
}

fn mean_variance_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    dims_of::<4>(b, x)?;
    let axes: &[usize] = if n.flag("across_channels")? { &[0, 1, 2, 3] } else { &[0, 2, 3] };
    let (mean, variance) = ops::moments(b, x, axes, true)?;
    Ok(vec![match n.get_or("normalize_variance", true)? {
        true => ops::map_wide(b, &[x, mean, variance], |_, v| (v[0] - v[1]) / v[2].sqrt())?,
        false => ops::map_wide(b, &[x, mean], |_, v| v[0] - v[1])?,
    }])
}
