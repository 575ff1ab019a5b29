//! Norms, with the sum of a residual connection before them.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops::check::{dims_with_axis, require_dims};
use tensmith_ops::{self as ops, ReduceKind};

use super::biased;
use crate::node::Node;
use crate::ops::{axis_of, norm::rms_norm};

/// `RMSNormalization`, from before the standard had it.
pub(super) fn simplified(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut results = rms_norm(b, n)?;
    if n.wants(1) {
        let (x, epsilon) = (n.input(0)?, n.float("epsilon", 1e-5)?);
        let [_, factor] = statistics(b, x, axis_of(b, n, x, -1)?, epsilon, false)?;
        results.push(ops::cast(b, factor, n.get_or("stash_type", DType::F32)?)?);
    }
    Ok(results)
}

/// A layer norm, or one that does not centre, of the sum of two inputs and a bias.
pub(super) fn after_sum(b: &mut Builder, n: &Node<'_>, centres: bool) -> Result<Vec<Value>> {
    let [x, skip, scale] = n.inputs()?;
    let (shift, bias) = match centres {
        true => (n.optional_input(3), n.optional_input(4)),
        false => (None, n.optional_input(3)),
    };
    let dims = dims_with_axis(b, x, 1)?;
    let (axis, epsilon) = (dims.len() - 1, n.float("epsilon", 1e-12)?);
    let sum = b.op(ops::Add, &[x, skip])?;
    require_dims(b, sum, &dims)?;
    let sum = biased(b, sum, bias)?;
    let y = match centres {
        true => ops::normalize(b, ops::LayerNorm { axis, epsilon }, sum, Some(scale), shift)?,
        false => b.op(ops::RmsNorm { axis, epsilon }, &[sum, scale])?,
    };
    let [mean, factor] = match n.wants(1) || n.wants(2) {
        true => statistics(b, sum, axis, epsilon, centres)?,
        // They only hold the places of outputs that have no name.
        false => [sum; 2],
    };
    Ok(vec![y, mean, factor, sum])
}

/// What a norm over the axes from `axis` subtracts from `x`, and what it then multiplies by.
fn statistics(
    b: &mut Builder,
    x: Value,
    axis: usize,
    epsilon: f64,
    centres: bool,
) -> Result<[Value; 2]> {
    let (x, axes) = (ops::widen(b, x)?, Vec::from_iter(axis..b.rank(x)?));
    let (mean, spread) = if centres {
        ops::moments(b, x, &axes, true)?
    } else {
        let squares = b.op(ops::Mul, &[x, x])?;
        let spread = ops::reduce(b, ReduceKind::Mean, squares, &axes, true)?;
        (ops::map(b, &[spread], |_, v| v[0].like(0))?, spread)
    };
    Ok([mean, ops::map(b, &[spread], |_, v| 1.0 / (v[0] + epsilon).sqrt())?])
}
