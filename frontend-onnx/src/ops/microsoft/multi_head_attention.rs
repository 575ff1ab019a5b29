//! `MultiHeadAttention`.

use tensmith_ir::{Builder, Result, Value, arity};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_of, require_dims};

use super::masks::masked;
use super::{attention_scale, biased, heads_first, refuse_inputs};
use crate::node::Node;
use crate::ops::attention::like_input;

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
    let is_causal = n.flag("unidirectional")?;
    if is_causal {
        // With other counts, onnxruntime lets only the last query see the keys that are left over.
        let message = "\"unidirectional\" needs a new key for each query, not {} for {}";
        b.require(new_keys.equals(queries).or(queries.equals(1)), message, &[new_keys, queries])?;
    }
    let scores = ops::attention_scores(b, query, key, attention_scale(n)?)?;
    let scores = masked(b, n, scores, [n.optional_input(4), n.optional_input(5)], is_causal)?;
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
    let (mut operands, heads) = (unpacked(b, n)?, n.required("num_heads")?);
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

/// The queries, keys and values. The last two, or all three, may be one input that is
/// `[batch, tokens, heads, parts, length]`.
fn unpacked(b: &mut Builder, n: &Node<'_>) -> Result<[Value; 3]> {
    let given = (0..3).take_while(|&position| n.optional_input(position).is_some()).count();
    if given == 3 {
        return n.inputs();
    }
    let mut operands = (0..given.max(1)).map(|at| n.input(at)).collect::<Result<Vec<_>>>()?;
    let packed = operands.remove(operands.len() - 1);
    let [batch, tokens, _, _, length] = dims_of(b, packed)?;
    let (heads, parts) = (n.required::<usize>("num_heads")?, 3 - operands.len());
    require_dims(b, packed, &[batch, tokens, heads.into(), parts.into(), length])?;
    for part in 0..parts {
        let x = ops::pick(b, packed, 3, part)?;
        operands.push(ops::flatten(b, x, 2..4)?);
    }
    arity(&operands)
}
