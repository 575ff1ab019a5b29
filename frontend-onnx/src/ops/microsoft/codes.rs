//! The `QLinear` operators that multiply no matrices. Each is a standard operator between a
//! dequantisation and a quantisation, as in a file of the QDQ form.

use tensmith_ir::{Builder, DType, Op, Result, Value};
use tensmith_ops::check::{Takes, single};
use tensmith_ops::{self as ops, ReduceKind};

use super::images::in_layout;
use super::standard;
use crate::node::Node;
use crate::ops::{axis_of, pool::average_pool};

/// The standard operator `name` of the first input.
pub(super) fn unary(b: &mut Builder, n: &Node<'_>, name: &str) -> Result<Vec<Value>> {
    let x = operand(b, n, 0)?;
    let y = standard(b, n, name, &[Some(x)])?;
    result(b, n, y, 3, n.input(0)?)
}

pub(super) fn binary(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Vec<Value>> {
    let operands = [operand(b, n, 0)?, operand(b, n, 3)?];
    let y = b.op(op, &operands)?;
    result(b, n, y, 6, n.input(0)?)
}

pub(super) fn global_pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, channels_last) = (operand(b, n, 0)?, n.flag("channels_last")?);
    let y = in_layout(b, x, channels_last, |b, x| ops::global_pool(b, ReduceKind::Mean, x))?;
    result(b, n, y, 3, n.input(0)?)
}

/// Unlike in `AveragePool`, a window that counts its padding also counts what hangs over that.
pub(super) fn pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let taps = n.required::<Vec<i64>>("kernel_shape")?.into_iter().fold(1, i64::saturating_mul);
    let divisor = n.flag("count_include_pad")?.then_some(taps);
    let x = operand(b, n, 0)?;
    let y = in_layout(b, x, n.flag("channels_last")?, |b, x| {
        Ok(average_pool(b, &n.recast(n.opset, &[Some(x)]), divisor)?[0])
    })?;
    result(b, n, y, 3, n.input(0)?)
}

pub(super) fn mean(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axes) = (operand(b, n, 0)?, n.required::<Vec<i64>>("axes")?);
    let axes = if axes.is_empty() { (0..b.rank(x)? as i64).collect() } else { axes };
    let y = ops::reduce(b, ReduceKind::Mean, x, &axes, n.get_or("keepdims", true)?)?;
    result(b, n, y, 3, n.input(0)?)
}

pub(super) fn select(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let operands = [n.input(0)?, operand(b, n, 1)?, operand(b, n, 4)?];
    let y = standard(b, n, "Where", &operands.map(Some))?;
    result(b, n, y, 7, n.input(1)?)
}

pub(super) fn concat(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let starts = (2..n.input_count().max(3)).step_by(3);
    let parts = starts.map(|at| operand(b, n, at).map(Some)).collect::<Result<Vec<_>>>()?;
    let y = standard(b, n, "Concat", &parts)?;
    result(b, n, y, 0, n.input(2)?)
}

pub(super) fn softmax(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, opset) = (operand(b, n, 0)?, n.required::<i64>("opset")?);
    let (dims, axis) = (b.dims(x)?, axis_of(b, n, x, -1)?);
    let rows = if opset < 13 { ops::flatten(b, x, axis..dims.len())? } else { x };
    let shares = b.op(ops::Softmax { axis }, &[rows])?;
    let shares = b.reshape(shares, &dims)?;
    // onnxruntime cuts the range from 0 to 1 into a whole number of steps.
    let scale = scale_of(b, n.input(3)?)?;
    let steps = ops::map(b, &[shares, scale], |_, v| v[0] * (1.0 / v[1]).floor())?;
    let (one, to) = (b.number(DType::F32, 1.0)?, b.dtype(n.input(0)?)?);
    Ok(vec![quantized(b, steps, one, n.optional_input(4), to)?])
}

/// What the input at `position` stands for. Its scale and its zero point come next.
fn operand(b: &mut Builder, n: &Node<'_>, position: usize) -> Result<Value> {
    dequantized(b, n.input(position)?, n.input(position + 1)?, n.optional_input(position + 2))
}

/// `y` as codes of the same dtype as `like`, by the scale at `position` and the zero point after it.
fn result(
    b: &mut Builder,
    n: &Node<'_>,
    y: Value,
    position: usize,
    like: Value,
) -> Result<Vec<Value>> {
    let (scale, zero_point) = (n.input(position)?, n.optional_input(position + 1));
    Ok(vec![quantized(b, y, scale, zero_point, b.dtype(like)?)?])
}

pub(super) fn dequantized(
    b: &mut Builder,
    codes: Value,
    scale: Value,
    zero_point: Option<Value>,
) -> Result<Value> {
    Takes::Integers.check(b, &[codes])?;
    let inputs = with_parameters(b, codes, scale, zero_point)?;
    b.op(ops::Dequantize { to: DType::F32, axis: 0, block: None }, &inputs)
}

pub(super) fn quantized(
    b: &mut Builder,
    x: Value,
    scale: Value,
    zero_point: Option<Value>,
    to: DType,
) -> Result<Value> {
    let inputs = with_parameters(b, x, scale, zero_point)?;
    b.op(ops::Quantize { to, axis: 0, block: None, precision: DType::F32, saturate: true }, &inputs)
}

/// `x`, and a scale and a zero point that hold for all of it.
fn with_parameters(
    b: &mut Builder,
    x: Value,
    scale: Value,
    zero_point: Option<Value>,
) -> Result<Vec<Value>> {
    let zero_point = zero_point.map(|zero| single(b, "a zero point", zero)).transpose()?;
    Ok([x, scale_of(b, scale)?].into_iter().chain(zero_point).collect())
}

fn scale_of(b: &mut Builder, scale: Value) -> Result<Value> {
    Takes::Floats.check(b, &[scale])?;
    let scale = single(b, "a scale", scale)?;
    ops::cast(b, scale, DType::F32)
}
