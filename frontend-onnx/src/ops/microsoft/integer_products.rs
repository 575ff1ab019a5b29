//! Products of integers, and what onnxruntime does around them.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{dims_of, single};

use super::codes::quantized;
use super::images::in_layout;
use super::{biased, standard};
use crate::node::Node;

pub(super) fn to_float(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [left, right, left_scale, right_scale] = n.inputs()?;
    let zero_points = [n.optional_input(4), n.optional_input(5)];
    let product = ops::scaled_matmul(b, [left, right], [left_scale, right_scale], zero_points)?;
    Ok(vec![biased(b, product, n.optional_input(6))?])
}

pub(super) fn dynamic(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, weights, scale] = n.inputs()?;
    let product = ops::dynamic_matmul(b, x, weights, scale, n.optional_input(3))?;
    Ok(vec![biased(b, product, n.optional_input(4))?])
}

pub(super) fn of_sixteen_bits(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut operands = n.inputs::<2>()?;
    let mut to = DType::U32;
    for &operand in &operands {
        match b.dtype(operand)? {
            DType::I16 => to = DType::I32,
            DType::U16 => {}
            other => return Err(b.invalid(format!("expected i16 or u16, found {other}"))),
        }
    }
    for operand in &mut operands {
        *operand = ops::cast(b, *operand, to)?;
    }
    Ok(vec![b.op(ops::MatMul, &operands)?])
}

/// The addend is `i32`, in units of the product's scale. With no scale for it, the result is floats.
pub(super) fn gemm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut operands = [n.input(0)?, n.input(3)?];
    for (operand, flips) in operands.iter_mut().zip(["transA", "transB"]) {
        dims_of::<2>(b, *operand)?;
        if n.flag(flips)? {
            *operand = ops::swap_axes(b, *operand, 0, 1)?;
        }
    }
    let mut total = ops::integer_matmul(b, operands, [n.optional_input(2), n.optional_input(5)])?;
    if let Some(addend) = n.optional_input(6) {
        let addend = ops::expand(b, addend, &b.dims(total)?)?;
        total = b.op(ops::Add, &[total, addend])?;
    }
    let (scale, alpha) = (single(b, "the first scale", n.input(1)?)?, n.float("alpha", 1.0)?);
    let scale = ops::map(b, &[scale], |_, scale| scale[0].cast(DType::F32) * alpha)?;
    let y = ops::scaled_total(b, total, [scale, n.input(4)?])?;
    match (n.optional_input(7), n.optional_input(8)) {
        (None, None) => Ok(vec![y]),
        (Some(scale), Some(zero)) => Ok(vec![quantized(b, y, scale, Some(zero), b.dtype(zero)?)?]),
        _ => Err(b.invalid("the result's scale and zero point go together")),
    }
}

pub(super) fn conv(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut inputs: Vec<_> = (0..9).map(|position| n.optional_input(position)).collect();
    Ok(vec![in_layout(b, n.input(0)?, n.flag("channels_last")?, |b, x| {
        inputs[0] = Some(x);
        standard(b, n, "QLinearConv", &inputs)
    })?])
}
