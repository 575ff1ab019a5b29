//! Activation functions.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops as ops;

use super::{Row, axis_of, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Celu", 12, |b, n| plain(b, n, ops::Celu { alpha: n.float("alpha", 1.0)? })),
    row("Elu", 1, |b, n| plain(b, n, ops::Elu { alpha: n.float("alpha", 1.0)? })),
    row("GeGLU", 29, |b, n| gated(b, n, gelu)),
    row("Gelu", 20, |b, n| Ok(vec![gelu(b, n, n.input(0)?)?])),
    row("HardSigmoid", 1, |b, n| {
        plain(b, n, ops::HardSigmoid { alpha: n.float("alpha", 0.2)?, beta: n.float("beta", 0.5)? })
    }),
    row("HardSwish", 14, |b, n| plain(b, n, ops::HardSwish)),
    row("Hardmax", 1, |b, n| along_rows(b, n, hardmax)),
    row("LeakyRelu", 1, |b, n| plain(b, n, ops::LeakyRelu { alpha: n.float("alpha", 0.01)? })),
    row("LogSoftmax", 1, |b, n| {
        along_rows(b, n, |b, x, axis| b.op(ops::LogSoftmax { axis }, &[x]))
    }),
    row("Mish", 18, |b, n| plain(b, n, ops::Mish)),
    row("PRelu", 1, prelu),
    row("Relu", 1, |b, n| plain(b, n, ops::Relu)),
    row("Selu", 1, |b, n| selu(b, n, 1.6732, 1.0507)).until(5),
    row("Selu", 6, |b, n| selu(b, n, 1.673_263_2, 1.050_701)),
    row("Shrink", 9, shrink),
    row("Sigmoid", 1, |b, n| plain(b, n, ops::Sigmoid)),
    row("Softmax", 1, |b, n| along_rows(b, n, |b, x, axis| b.op(ops::Softmax { axis }, &[x]))),
    row("Softplus", 1, |b, n| plain(b, n, ops::Softplus)),
    row("Softsign", 1, |b, n| plain(b, n, ops::Softsign)),
    row("SwiGLU", 28, |b, n| gated(b, n, |b, n, x| swish(b, x, n.float("alpha", 1.0)?))),
    row("Swish", 24, |b, n| Ok(vec![swish(b, n.input(0)?, n.float("alpha", 1.0)?)?])),
    row("ThresholdedRelu", 1, |b, n| {
        let alpha = n.float("alpha", 1.0)?;
        Ok(vec![ops::map_wide(b, &[n.input(0)?], |_, x| x[0].gt(alpha).select(x[0], 0))?])
    }),
];

fn selu(b: &mut Builder, n: &Node<'_>, alpha: f32, gamma: f32) -> Result<Vec<Value>> {
    plain(b, n, ops::Selu { alpha: n.float("alpha", alpha)?, gamma: n.float("gamma", gamma)? })
}

fn prelu(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, mut slope] = n.inputs()?;
    let (dims, mut slope_dims) = (b.dims(x)?, b.dims(slope)?);
    // Before opset 7, a vector had one slope for each channel.
    if n.opset < 7 && slope_dims.len() == 1 && dims.len() > 2 {
        slope_dims.resize(dims.len() - 1, 1.into());
        slope = b.reshape(slope, &slope_dims)?;
    }
    Ok(vec![b.op(ops::PRelu, &[x, slope])?])
}

fn shrink(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (bias, limit) = (n.float("bias", 0.0)?, n.float("lambd", 0.5)?);
    Ok(vec![ops::map_wide(b, &[n.input(0)?], |_, x| {
        let x = if x[0].dtype().is_float() { x[0] } else { x[0].cast(DType::F64) };
        x.lt(-limit).select(x + bias, x.gt(limit).select(x - bias, 0))
    })?])
}

fn gelu(b: &mut Builder, n: &Node<'_>, x: Value) -> Result<Value> {
    match n.choice("approximate", &[("none", false), ("tanh", true)])? {
        true => b.op(ops::GeluTanh, &[x]),
        false => b.op(ops::Gelu, &[x]),
    }
}

pub(super) fn swish(b: &mut Builder, x: Value, alpha: f64) -> Result<Value> {
    match alpha {
        1.0 => b.op(ops::Silu, &[x]),
        alpha => ops::map_wide(b, &[x], |_, x| x[0] / (1.0 + (x[0] * -alpha).exp())),
    }
}

/// The activation of the first input times the second, rounded once.
fn gated(
    b: &mut Builder,
    n: &Node<'_>,
    activation: fn(&mut Builder, &Node<'_>, Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    let [gate, linear] = n.inputs()?;
    let linear = b.match_cast(linear, b.ty(gate).clone())?;
    let (wide_gate, linear) = (ops::widen(b, gate)?, ops::widen(b, linear)?);
    let activated = activation(b, n, wide_gate)?;
    let product = b.op(ops::Mul, &[activated, linear])?;
    Ok(vec![ops::cast(b, product, b.dtype(gate)?)?])
}

/// Applies `op` along an axis. Before opset 13, a row was that axis and all those after it.
fn along_rows(
    b: &mut Builder,
    n: &Node<'_>,
    op: fn(&mut Builder, Value, usize) -> Result<Value>,
) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    if n.opset >= 13 {
        return Ok(vec![op(b, x, axis_of(b, n, x, -1)?)?]);
    }
    let (axis, dims) = (axis_of(b, n, x, 1)?, b.dims(x)?);
    let rows = ops::flatten(b, x, axis..dims.len())?;
    let result = op(b, rows, axis)?;
    Ok(vec![b.reshape(result, &dims)?])
}

fn hardmax(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let (dtype, depth) = (b.dtype(x)?, b.dims(x)?[axis]);
    let results = b.branch(depth.equals(0), &mut |b, is_empty| {
        if is_empty {
            return Ok(vec![x]);
        }
        let best = b.op(ops::ArgMax { axis, keep_dims: false, last: false }, &[x])?;
        let (off, on) = (b.number(dtype, 0.0)?, b.number(dtype, 1.0)?);
        Ok(vec![b.op(ops::OneHot { axis, depth, wraps: false }, &[best, off, on])?])
    })?;
    Ok(results[0])
}

pub(super) type Function = Box<dyn Fn(&mut Builder, Value) -> Result<Value>>;

/// The activation of this name, which takes the next alpha and beta if it needs them.
pub(super) fn by_name(
    name: &str,
    alphas: &mut dyn Iterator<Item = f64>,
    betas: &mut dyn Iterator<Item = f64>,
) -> Result<Function> {
    fn of(op: impl tensmith_ir::Op + Clone) -> Function {
        Box::new(move |b, x| b.op(op.clone(), &[x]))
    }
    let mut alpha = |default: f32| alphas.next().unwrap_or(default.into());
    let mut beta = |default: f32| betas.next().unwrap_or(default.into());
    Ok(match &*name.to_ascii_lowercase() {
        "relu" => of(ops::Relu),
        "tanh" => of(ops::Tanh),
        "sigmoid" => of(ops::Sigmoid),
        "softsign" => of(ops::Softsign),
        "softplus" => of(ops::Softplus),
        "elu" => of(ops::Elu { alpha: alpha(1.0) }),
        "leakyrelu" => of(ops::LeakyRelu { alpha: alpha(0.01) }),
        "hardsigmoid" => of(ops::HardSigmoid { alpha: alpha(0.2), beta: beta(0.5) }),
        "thresholdedrelu" => {
            let alpha = alpha(1.0);
            Box::new(move |b, x| ops::map(b, &[x], |_, x| x[0].gt(alpha).select(x[0], 0.0)))
        }
        "affine" => {
            let (alpha, beta) = (alpha(1.0), beta(0.0));
            Box::new(move |b, x| ops::map(b, &[x], |_, x| x[0] * alpha + beta))
        }
        "scaledtanh" => {
            let (alpha, beta) = (alpha(1.0), beta(1.0));
            Box::new(move |b, x| ops::map(b, &[x], |_, x| (x[0] * beta).tanh() * alpha))
        }
        _ => return Err(Error::invalid(format!("there is no activation {name:?}"))),
    })
}
