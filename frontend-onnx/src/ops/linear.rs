//! Convolutions and products of matrices.

use tensmith_frontend::window::Window;
use tensmith_ir::{Builder, Expr, Reduction, Result, Type, Value};
use tensmith_ops as ops;

use super::window::{AutoPad, read_window, sizes, spatial_dims};
use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Conv", 1, |b, n| {
        let [x, weight] = n.inputs()?;
        let op = conv(b, n, x, weight)?;
        Ok(vec![ops::conv(b, op, x, weight, n.optional_input(2))?])
    }),
    row("ConvTranspose", 1, |b, n| conv_transpose(b, n, None, n.optional_input(2))),
    row("Gemm", 1, gemm),
    row("GroupedMatMul", 29, grouped_matmul),
    row("MatMul", 1, |b, n| Ok(vec![b.op(ops::MatMul, &n.inputs::<2>()?)?])),
];

/// The convolution of `x` with `weight` that the node's attributes describe.
pub(super) fn conv(b: &mut Builder, n: &Node<'_>, x: Value, weight: Value) -> Result<ops::Conv> {
    let Window { strides, dilations, before, after, .. } = read_window(b, n, x, Some(weight))?;
    let groups = n.get_or("group", 1)?;
    Ok(ops::Conv { strides, dilations, pads_before: before, pads_after: after, groups })
}

/// `pads`, two for each spatial axis, take the place of the attribute.
pub(super) fn conv_transpose(
    b: &mut Builder,
    n: &Node<'_>,
    pads: Option<Vec<Expr>>,
    bias: Option<Value>,
) -> Result<Vec<Value>> {
    let [x, weight] = n.inputs()?;
    let (image, mut window) = (spatial_dims(b, x)?, read_window(b, n, x, Some(weight))?);
    let rank = image.len();
    if let Some(pads) = pads {
        (window.before, window.after) = (pads[..rank].to_vec(), pads[rank..].to_vec());
    }
    let extra = sizes(n, "output_padding", rank, 0)?;
    let auto_pad = AutoPad::read(n)?;
    let wanted: Option<Vec<Expr>> = match n.get::<Vec<Expr>>("output_shape")? {
        // Some exporters list the batch and the channels too.
        Some(shape) if shape.len() == rank + 2 => Some(shape[2..].to_vec()),
        Some(shape) if shape.len() == rank => Some(shape),
        Some(_) => return Err(b.invalid(format!("\"output_shape\" needs {rank} entries"))),
        None => auto_pad
            .is_same()
            .then(|| image.iter().zip(&window.strides).map(|(&i, &s)| i * s).collect()),
    };
    for axis in 0..rank {
        if let Some(wanted) = &wanted {
            let total = window.slide(axis).covered(image[axis]) + extra[axis] - wanted[axis];
            // An output that is larger than the windows cover grows at its end.
            let is_lower = auto_pad != AutoPad::SameUpper;
            window.before[axis] = (total.maximum(0) + is_lower) / 2;
            window.after[axis] = total - window.before[axis];
        }
        window.after[axis] -= extra[axis];
    }
    let Window { strides, dilations, before: pads_before, after: pads_after, .. } = window;
    let groups = n.get_or("group", 1)?;
    let op = ops::ConvTranspose { strides, dilations, pads_before, pads_after, groups };
    Ok(vec![ops::conv(b, op, x, weight, bias)?])
}

fn gemm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [mut left, mut right] = n.inputs()?;
    // onnxruntime takes a vector for one row, as a squeezed batch of 1 is.
    if b.rank(left)? == 1 && n.opset < 29 {
        left = ops::unsqueeze(b, left, &[0])?;
    }
    let rank = b.rank(left)?;
    if b.rank(right)? != 2 || (rank != 2 && n.opset < 29) {
        return Err(b.invalid(format!("{} and {} are not both matrices", b.ty(left), b.ty(right))));
    }
    if n.opset < 7 {
        n.ignore("broadcast");
    }
    if n.get_or("transA", false)? && rank >= 2 {
        left = ops::swap_axes(b, left, rank - 2, rank - 1)?;
    }
    if n.get_or("transB", false)? {
        right = ops::swap_axes(b, right, 0, 1)?;
    }
    let (alpha, beta) = (n.float("alpha", 1.0)?, n.float("beta", 1.0)?);
    Ok(vec![ops::gemm(b, left, right, n.optional_input(2), alpha, beta)?])
}

/// Multiplies each row by the matrices that it selects, without gathering them first.
fn grouped_matmul(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, mut weights, selections] = n.inputs()?;
    if n.get_or("transB", false)? {
        weights = ops::swap_axes(b, weights, 1, 2)?;
    }
    let (&[groups, depth, columns], &[rows, choices]) =
        (&b.dims(weights)?[..], &b.dims(selections)?[..])
    else {
        return Err(b.invalid("the weights must have 3 dims, and the group indices 2"));
    };
    let dtype = b.dtype(weights)?;
    let x = b.match_cast(x, Type::tensor(dtype, [rows, depth]))?;
    let mut total =
        b.reduce_unchecked(Reduction::Sum, &[rows, choices, columns], &[depth], |k, i, r| {
            let group = k.checked_index(k.load(selections, &i[..2]), groups);
            k.load(x, &[i[0], r[0]]).widen() * k.load(weights, &[group, r[0], i[2]]).widen()
        })?;
    if let Some(bias) = n.optional_input(3) {
        let bias = b.match_cast(bias, Type::tensor(dtype, [groups, columns]))?;
        let bias = ops::gather(b, bias, selections, 0)?;
        total = ops::map_wide(b, &[total, bias], |_, v| v[0] + v[1])?;
    }
    Ok(vec![ops::cast(b, total, dtype)?])
}
