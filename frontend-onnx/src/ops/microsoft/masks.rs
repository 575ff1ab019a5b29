//! The masks that `Attention`, `QAttention` and `MultiHeadAttention` share.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops::check::{Takes, dims_of, dims_of_ranks, require_dims};
use tensmith_ops::{self as ops, AttentionWindow};

use crate::node::Node;

/// What onnxruntime adds to the score of a key that comes after its query.
const AHEAD: f64 = f32::MIN as f64;

/// `scores` with the node's padding `mask` and its `bias`. If it is causal, the queries are the
/// last of the keys.
pub(super) fn masked(
    b: &mut Builder,
    n: &Node<'_>,
    mut scores: Value,
    [mask, bias]: [Option<Value>; 2],
    mut is_causal: bool,
) -> Result<Value> {
    let [_, _, queries, keys] = dims_of(b, scores)?;
    let penalty = n.float("mask_filter_value", -10000.0)?;
    if let Some(mut added) = mask.map_or(Ok(None), |mask| penalties(b, scores, mask, penalty))? {
        // Later keys are then no less welcome than padding, so a query that has only padding before
        // it sees them too.
        if is_causal && penalty <= AHEAD {
            let (padding, [batch, _, rows, _]) = (added, dims_of(b, added)?);
            added = b.compute_unchecked(&[batch, 1.into(), queries, keys], |k, i| {
                let row = if rows.is(1) { 0.into() } else { i[2] };
                let own = k.load(padding, &[i[0], i[1], row, i[3]]);
                k.condition(i[3].less_eq(i[2] + keys - queries)).select(own, AHEAD)
            })?;
            is_causal = false;
        }
        scores = b.op(ops::Add, &[scores, added])?;
    }
    let mut window = AttentionWindow::default();
    if is_causal {
        (window.after, window.first_query) = (Some(0), Some(keys - queries));
    }
    bias.map(|bias| Takes::Floats.check(b, &[bias])).transpose()?;
    ops::mask_scores(b, scores, bias, &window)
}

/// What to add to `scores`: `penalty` for each key that `mask` hides. That is finite, so a query
/// that may see no key sees all of them.
fn penalties(b: &mut Builder, scores: Value, mask: Value, penalty: f64) -> Result<Option<Value>> {
    Takes::Integers.check(b, &[mask])?;
    let ([batch, _, queries, keys], dtype) = (dims_of(b, scores)?, b.dtype(scores)?);
    let given = dims_of_ranks(b, mask, 1..=3)?;
    let (mut rows, mut has_starts) = (1.into(), None);
    match given[..] {
        [length] if b.holds(length.equals(batch)) => {}
        // The ends, then perhaps the starts. What a longer list has after them is for a GPU.
        [length] => {
            let fits = length.equals(batch).or(length.equals(batch * 2));
            let message = "a mask of {} lengths does not suit a batch of {}";
            b.require(fits.or(length.equals(batch * 3 + 2)), message, &[length, batch])?;
            has_starts = Some(b.simplify(length.equals(batch * 2)));
        }
        // One number for all of a query's keys changes no weight.
        [_, width] if width.is(1) => return Ok(None),
        [_, _] => require_dims(b, mask, &[batch, keys])?,
        _ => {
            require_dims(b, mask, &[batch, queries, keys])?;
            rows = queries;
        }
    }
    let added = b.compute_unchecked(&[batch, 1.into(), rows, keys], |k, i| {
        let is_seen = match given.len() {
            1 => {
                let key = k.index(i[3]);
                let is_before_end = key.lt(k.load(mask, &i[..1]).cast(DType::I64));
                has_starts.map_or(is_before_end, |has_starts| {
                    let start = k.load_if(mask, &[i[0] + batch], has_starts);
                    is_before_end & key.ge(start.cast(DType::I64))
                })
            }
            2 => k.load(mask, &[i[0], i[3]]).gt(0),
            _ => k.load(mask, &[i[0], i[2], i[3]]).gt(0),
        };
        is_seen.select(k.constant(dtype, 0.0), penalty)
    })?;
    Ok(Some(added))
}
