//! Normalisation layers.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, many, one};
use crate::argument::TensorArg;
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    many("layer_norm native_layer_norm", |b, n| {
        let (x, axis, epsilon) = (n.input()?, first_normalized_axis(b, n)?, n.get("eps")?);
        let y = ops::normalize(
            b,
            ops::LayerNorm { axis, epsilon },
            x,
            n.get("weight")?,
            n.get("bias")?,
        )?;
        with_statistics(b, n, y, |b| {
            ops::moments(b, x, &(axis..b.rank(x)?).collect::<Vec<_>>(), true)
        })
    }),
    one("rms_norm", |b, n| {
        let is_double = b.dtype(n.input()?)? == DType::F64;
        let epsilon =
            n.get_or("eps", if is_double { f64::EPSILON } else { f32::EPSILON.into() })?;
        let op = ops::RmsNorm { axis: first_normalized_axis(b, n)?, epsilon };
        ops::normalize(b, op, n.input()?, n.get("weight")?, None)
    }),
    many("group_norm native_group_norm", |b, n| {
        n.ignore(&["N", "C", "HxW"]);
        let (x, epsilon) = (n.input()?, n.get("eps")?);
        let groups = n.get(if n.has("group") { "group" } else { "num_groups" })?;
        let y = ops::normalize(
            b,
            ops::GroupNorm { groups, epsilon },
            x,
            n.get("weight")?,
            n.get("bias")?,
        )?;
        with_statistics(b, n, y, |b| {
            let grouped = grouped(b, x, groups)?;
            ops::moments(b, grouped, &[2], false)
        })
    }),
    many("batch_norm native_batch_norm _native_batch_norm_legit", |b, n| {
        batch_norm(b, n, n.get("training")?)
    }),
    many("_native_batch_norm_legit_no_training _batch_norm_no_update", |b, n| {
        batch_norm(b, n, false)
    }),
    many("_batch_norm_with_update", |b, n| batch_norm(b, n, true)),
    one("instance_norm", instance_norm),
];

pub(super) fn first_normalized_axis(b: &Builder, n: &Node<'_, '_>) -> Result<usize> {
    let count = n.get::<Vec<Expr>>("normalized_shape")?.len();
    Ok(dims_of_ranks(b, n.get("input")?, count..)?.len() - count)
}

/// Images as `[batch, groups, the rest]`.
fn grouped(b: &mut Builder, x: Value, groups: Expr) -> Result<Value> {
    let dims = dims_of_ranks(b, x, 2..)?;
    b.reshape(x, &[dims[0], groups, dims[1] / groups * dims[2..].iter().product::<Expr>()])
}

/// `y` and, if the operator has more results, the mean and the reciprocal of the deviation.
fn with_statistics(
    b: &mut Builder,
    n: &Node<'_, '_>,
    y: Value,
    moments: impl FnOnce(&mut Builder) -> Result<(Value, Value)>,
) -> Result<Vec<Value>> {
    if n.result_count == 1 {
        return Ok(vec![y]);
    }
    let ((mean, variance), epsilon) = (moments(b)?, n.get::<f64>("eps")?);
    let parameter = n.get::<Option<Value>>("weight")?.or(n.get("running_mean")?);
    let dtype = b.dtype(parameter.unwrap_or(y))?;
    let factor = ops::map(b, &[variance], |_, v| (1.0 / (v[0] + epsilon).sqrt()).cast(dtype))?;
    Ok(vec![y, ops::cast(b, mean, dtype)?, factor])
}

fn normalize_channels(
    b: &mut Builder,
    n: &Node<'_, '_>,
    (mean, variance): (Value, Value),
) -> Result<Value> {
    let (x, dims) = (n.input()?, b.dims(mean)?);
    let mut parameter = |name, absent| match n.get(name)? {
        Some(parameter) => Ok(parameter),
        None => ops::fill(b, compute_type(b.dtype(x)?), absent, &dims),
    };
    let inputs = [x, parameter("weight", 1.0)?, parameter("bias", 0.0)?, mean, variance];
    b.op(ops::BatchNorm { axis: 1, epsilon: n.get("eps")? }, &inputs)
}

fn stored_moments(n: &Node<'_, '_>) -> Result<(Value, Value)> {
    n.ignore(&["momentum"]);
    let both = n.get::<Option<Value>>("running_mean")?.zip(n.get("running_var")?);
    both.ok_or_else(|| Error::invalid("it has no running statistics"))
}

/// Moves the running statistics towards those of `count` elements for each channel.
fn update_running(
    b: &mut Builder,
    n: &Node<'_, '_>,
    moments: (Value, Value),
    count: Expr,
) -> Result<()> {
    let momentum: f64 = n.get("momentum")?;
    for (name, new, lost) in [("running_mean", moments.0, 0), ("running_var", moments.1, 1)] {
        let Some(old) = n.get::<Option<TensorArg<'_>>>(name)? else { continue };
        let updated = ops::map_wide(b, &[old.value, new], |k, v| {
            let [all, free] = [count, count - lost].map(|count| k.index(count).cast(v[0].dtype()));
            v[0] * (1.0 - momentum) + v[1].cast(v[0].dtype()) * (all / free) * momentum
        })?;
        n.write(old, updated);
    }
    Ok(())
}

fn batch_norm(b: &mut Builder, n: &Node<'_, '_>, is_training: bool) -> Result<Vec<Value>> {
    let (x, dims) = (n.input()?, dims_of_ranks(b, n.input()?, 2..)?);
    let axes: Vec<usize> = (0..dims.len()).filter(|&axis| axis != 1).collect();
    let moments = if is_training { ops::moments(b, x, &axes, false)? } else { stored_moments(n)? };
    if is_training {
        update_running(b, n, moments, axes.iter().map(|&axis| dims[axis]).product())?;
    }
    let y = normalize_channels(b, n, moments)?;
    let mut results = with_statistics(b, n, y, |b| match is_training {
        true => Ok(moments),
        false => ops::narrow(b, moments.0, 0, 0, 0).map(|none| (none, none)),
    })?;
    // The room that cuDNN reserves.
    results.extend(
        (n.result_count > 3).then(|| ops::fill(b, DType::U8, 0.0, &[0.into()])).transpose()?,
    );
    Ok(results)
}

fn instance_norm(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    if !n.get::<bool>("use_input_stats")? {
        return normalize_channels(b, n, stored_moments(n)?);
    }
    n.ignore(&["momentum"]);
    let (x, dims) = (n.input()?, dims_of_ranks(b, n.input()?, 2..)?);
    if n.get::<Option<Value>>("running_mean")?.is_some() {
        let (mean, variance) = ops::moments(b, x, &(2..dims.len()).collect::<Vec<_>>(), false)?;
        let [mean, variance] =
            [mean, variance].map(|x| ops::reduce(b, ReduceKind::Mean, x, &[0], false));
        update_running(b, n, (mean?, variance?), dims[2..].iter().product())?;
    }
    let op = ops::GroupNorm { groups: dims[1], epsilon: n.get("eps")? };
    ops::normalize(b, op, x, n.get("weight")?, n.get("bias")?)
}
