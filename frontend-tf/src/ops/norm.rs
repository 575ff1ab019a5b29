//! Normalisation.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops as ops;

use super::window::Layout;
use super::{Row, items, row};
use crate::item::Item;
use crate::node::Node;

/// The reserved outputs are only for the gradient. A function may give them, but nothing can read them.
const OUTPUTS: &[&str] =
    &["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"];

pub(super) const ROWS: &[Row] = &[
    items("FusedBatchNorm", with_reserved).outputs(OUTPUTS),
    items("FusedBatchNormV2", with_reserved).outputs(OUTPUTS).ignoring(&["U"]),
    items("FusedBatchNormV3", with_reserved).outputs(OUTPUTS).ignoring(&["U"]),
    row("LRN", lrn),
];

fn with_reserved(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let mut outputs: Vec<Item> = batch_norm(b, n)?.into_iter().map(Item::Tensor).collect();
    outputs.resize(OUTPUTS.len(), Item::Opaque("what a batch norm keeps for its gradient"));
    Ok(outputs)
}

fn batch_norm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, scale, offset, old_mean, old_variance] = n.inputs()?;
    let axis = Layout::read(n)?.channel_axis(b, x)?;
    let op = ops::BatchNorm { axis, epsilon: n.float("epsilon", 1e-4)? };
    let weight = n.float("exponential_avg_factor", 1.0)?;
    if !n.get_or("is_training", true)? {
        return Ok(vec![b.op(op, &n.all_inputs()?)?, old_mean, old_variance]);
    }
    let dims = b.dims(x)?;
    let others: Vec<usize> = (0..dims.len()).filter(|&other| other != axis).collect();
    let count: Expr = others.iter().map(|&other| dims[other]).product();
    let (mean, variance) = ops::moments(b, x, &others, false)?;
    let unbiased = ops::map(b, &[variance], |k, v| {
        let [count, freedom] =
            [count, (count - 1).maximum(1)].map(|e| k.index(e).cast(v[0].dtype()));
        v[0] * count / freedom
    })?;
    let mut results = vec![b.op(op, &[x, scale, offset, mean, variance])?];
    for (old, new) in [(old_mean, mean), (old_variance, unbiased)] {
        // With a weight of 1 the old statistics may be empty.
        results.push(match weight {
            1.0 => new,
            _ => ops::map(b, &[old, new], |_, v| v[0] * (1.0 - weight) + v[1] * weight)?,
        });
    }
    Ok(results)
}

/// TensorFlow's `alpha` scales the sum of the squares, not their mean.
fn lrn(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let size = n.get_or("depth_radius", 5_usize)?.min(1 << 30) * 2 + 1;
    let alpha = n.float("alpha", 1.0)? * size as f64;
    let (beta, bias) = (n.float("beta", 0.5)?, n.float("bias", 1.0)?);
    b.op(ops::Lrn { axis: 3, size, alpha, beta, bias }, &[x])
}
