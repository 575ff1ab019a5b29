//! `MultiHeadAttention`.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::check::{Takes, dims_of, require_dims};
use tensmith_ops::{self as ops, AttentionWindow};

use super::{attention_scale, biased, heads_first, refuse_inputs, unsupported};
use crate::node::Node;
use crate::ops::attention::like_input;

const FOR_A_CPU: &str = "export the model for onnxruntime's CPU provider";

pub(super) fn build(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let sharing = [(8, "past_sequence_length"), (9, "cache_indirection")];
    refuse_inputs(n, &sharing, "export the model without sharing the past's buffer")?;
    let [query, mut key, mut value] = operands(b, n)?;
    let new_keys = b.dims(key)?[2];
    match (n.optional_input(6), n.optional_input(7)) {
        (None, None) => {}
        (Some(past_key), Some(past_value)) => {
            key = ops::concat(b, &[past_key, key], 2)?;
            value = ops::concat(b, &[past_value, value], 2)?;
        }
        _ => return Err(b.invalid("past keys and values go together")),
    }
    let [batch, heads, queries, _] = dims_of(b, query)?;
    let ([_, _, keys, depth], [.., width]) = (dims_of(b, key)?, dims_of::<4>(b, value)?);
    require_dims(b, key, &[batch, heads, keys, depth])?;
    require_dims(b, value, &[batch, heads, keys, width])?;
    let mut window = AttentionWindow::default();
    if n.flag("unidirectional")? {
        // With other counts, onnxruntime lets only the last query see the keys that are left over.
        let message = "\"unidirectional\" needs a new key for each query, not {} for {}";
        b.require(new_keys.equals(queries).or(queries.equals(1)), message, &[new_keys, queries])?;
        (window.after, window.first_query) = (Some(0), Some(keys - queries));
    }

    let mut scores = ops::attention_scores(b, query, key, attention_scale(n)?)?;
    let penalty = n.float("mask_filter_value", -10000.0)?;
    if let Some(mask) = n.optional_input(4) {
        scores = penalized(b, scores, mask, penalty)?;
    }
    let scores = ops::mask_scores(b, scores, n.optional_input(5), &window)?;
    let weights = ops::attention_weights(b, scores, false)?;
    let output = ops::attend(b, weights, value)?;
    let mut results = vec![like_input(b, n, output)?, key, value];
    if n.wants(3) {
        results.push(ops::cast(b, scores, b.dtype(query)?)?);
    }
    Ok(results)
}

/// The queries, keys and values with their biases, as `[batch, heads, tokens, length]`.
fn operands(b: &mut Builder, n: &Node<'_>) -> Result<[Value; 3]> {
    if n.optional_input(1).is_none() || n.optional_input(2).is_none() {
        return Err(unsupported("packing keys and values into one input", FOR_A_CPU));
    }
    let (mut operands, heads) = (n.inputs::<3>()?, n.required("num_heads")?);
    Takes::Floats.check(b, &operands)?;
    let [_, _, hidden] = dims_of(b, operands[0])?;
    for (position, x) in operands.iter_mut().enumerate() {
        // Keys and values that have heads were projected on an earlier call, with their biases.
        if b.rank(*x)? == 4 {
            continue;
        }
        let [_, _, width] = dims_of(b, *x)?;
        let own = |bias| ops::narrow(b, bias, 0, hidden * position, width);
        let bias = n.optional_input(3).map(own).transpose()?;
        let sum = biased(b, *x, bias)?;
        *x = heads_first(b, sum, heads)?;
    }
    Ok(operands)
}

/// `scores` plus `penalty` for each key that `mask` hides. That is finite, so a query that may see
/// no key sees all of them.
fn penalized(b: &mut Builder, scores: Value, mask: Value, penalty: f64) -> Result<Value> {
    Takes::Integers.check(b, &[mask])?;
    let (dims @ [batch, _, queries, keys], given) = (dims_of(b, scores)?, b.dims(mask)?);
    let expected: &[Expr] = match given.len() {
        1 if b.holds(given[0].equals(batch * 3 + 2)) => {
            return Err(unsupported("a \"key_padding_mask\" of lengths and starts", FOR_A_CPU));
        }
        1 => &[batch],
        2 => &[batch, keys],
        _ => &[batch, queries, keys],
    };
    require_dims(b, mask, expected)?;
    b.compute_unchecked(&dims, |k, i| {
        let is_seen = match given.len() {
            1 => k.index(i[3]).lt(k.load(mask, &i[..1]).cast(DType::I64)),
            2 => k.load(mask, &[i[0], i[3]]).gt(0),
            _ => k.load(mask, &[i[0], i[2], i[3]]).gt(0),
        };
        let score = k.load(scores, i);
        is_seen.select(score, score + penalty)
    })
}
