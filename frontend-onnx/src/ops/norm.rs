//! Normalisations. Each computes in at least `f32`, whatever its `stash_type` allows.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, axis_of, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("BatchNormalization", 1, batch_norm),
    row("GroupNormalization", 18, group_norm),
    row("InstanceNormalization", 1, |b, n| {
        let op = ops::GroupNorm { groups: channels(b, n.input(0)?)?, epsilon: epsilon(n)? };
        Ok(vec![b.op(op, &n.inputs::<3>()?)?])
    }),
    row("LRN", 1, |b, n| {
        let (alpha, beta) = (n.float("alpha", 1e-4)?, n.float("beta", 0.75)?);
        let (size, bias) = (n.required("size")?, n.float("bias", 1.0)?);
        plain(b, n, ops::Lrn { axis: 1, size, alpha, beta, bias })
    }),
    // onnxruntime's optimiser writes it in any opset.
    row("LayerNormalization", 1, layer_norm),
    row("LpNormalization", 1, |b, n| {
        let (axis, p) = (axis_of(b, n, n.input(0)?, -1)?, n.get_or("p", 2_i64)? as f64);
        plain(b, n, ops::LpNormalize { axis, p })
    }),
    row("MeanVarianceNormalization", 9, mean_variance_norm),
    row("RMSNormalization", 23, rms_norm),
];

fn epsilon(n: &Node<'_>) -> Result<f64> {
    n.float("epsilon", 1e-5)
}

fn channels(b: &Builder, x: Value) -> Result<Expr> {
    Ok(b.dims(x)?[ops::normalize_axis(b, 1, b.rank(x)?)?])
}

fn batch_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut inputs = n.inputs::<5>()?;
    let dims = b.dims(inputs[0])?;
    if n.opset < 7 {
        n.ignore("is_test");
    }
    // A vector is one channel, and without `spatial` each element of a sample is one.
    if dims.len() == 1 || (n.opset < 9 && !n.get_or("spatial", true)?) {
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = ops::flatten(b, *input, usize::from(position == 0)..b.rank(*input)?)?;
        }
    }
    let momentum = n.float("momentum", 0.9)?;
    let is_training = match n.opset {
        ..14 => (1..5).any(|position| n.wants(position)),
        _ => n.get_or("training_mode", false)?,
    };
    let mut statistics = Vec::new();
    if is_training {
        let axes: Vec<usize> = (0..b.rank(inputs[0])?).filter(|&axis| axis != 1).collect();
        let (mean, variance) = ops::moments(b, inputs[0], &axes, false)?;
        for (running, own) in inputs[3..].iter_mut().zip([mean, variance]) {
            statistics.push(ops::map_wide(b, &[*running, own], |_, v| {
                v[0] * momentum + v[1].cast(v[0].dtype()) * (1.0 - momentum)
            })?);
            *running = own;
        }
    }
    let y = b.op(ops::BatchNorm { axis: 1, epsilon: epsilon(n)? }, &inputs)?;
    Ok([vec![b.reshape(y, &dims)?], statistics].concat())
}

fn group_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut inputs = n.inputs::<3>()?;
    let groups = Expr::from(n.required::<usize>("num_groups")?);
    n.ignore("stash_type");
    // Before opset 21, the scale and the bias had one element for each group.
    if n.opset < 21 {
        let width = channels(b, inputs[0])? / groups;
        for parameter in &mut inputs[1..] {
            let column = b.reshape(*parameter, &[groups, 1.into()])?;
            let repeated = ops::expand(b, column, &[groups, width])?;
            *parameter = ops::flatten(b, repeated, 0..2)?;
        }
    }
    Ok(vec![b.op(ops::GroupNorm { groups, epsilon: epsilon(n)? }, &inputs)?])
}

fn layer_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, epsilon) = (axis_of(b, n, x, -1)?, epsilon(n)?);
    let stash = n.get_or("stash_type", DType::F32)?;
    let op = ops::LayerNorm { axis, epsilon };
    let mut results = vec![ops::normalize(b, op, x, Some(n.input(1)?), n.optional_input(2))?];
    if n.wants(1) || n.wants(2) {
        let (mean, variance) = ops::moments(b, x, &Vec::from_iter(axis..b.rank(x)?), true)?;
        results.push(ops::cast(b, mean, stash)?);
        results.push(ops::map(b, &[variance], |_, v| (1.0 / (v[0] + epsilon).sqrt()).cast(stash))?);
    }
    Ok(results)
}

/// The result has the scale's dtype.
pub(super) fn rms_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [mut x, scale] = n.inputs()?;
    n.ignore("stash_type");
    let (op, dtype) =
        (ops::RmsNorm { axis: axis_of(b, n, x, -1)?, epsilon: epsilon(n)? }, b.dtype(scale)?);
    if b.dtype(x)? != dtype {
        x = ops::widen(b, x)?;
    }
    let y = b.op(op, &[x, scale])?;
    Ok(vec![ops::cast(b, y, dtype)?])
}

fn mean_variance_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (rank, epsilon) = (b.rank(x)?, n.float("epsilon", 1e-9)?);
    let axes = match n.get_or("axes", vec![0, 2, 3])? {
        none if none.is_empty() => (0..rank).collect(),
        axes => ops::normalize_axes(b, &axes, rank)?,
    };
    let (mean, variance) = ops::moments(b, x, &axes, true)?;
    Ok(vec![ops::map_wide(b, &[x, mean, variance], |_, v| {
        (v[0] - v[1]) / (v[2].sqrt() + epsilon)
    })?])
}
