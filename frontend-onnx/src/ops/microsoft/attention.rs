//! `Attention` and `QAttention`: self-attention with its three projections.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_of, divided, require_dims, same_size};

use super::masks::masked;
use super::{attention_scale, biased, heads_first, refuse_inputs, unsupported};
use crate::node::Node;

const NO_SHARING: &str = "export the model without sharing the past's buffer";

pub(super) fn of_floats(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    refuse_inputs(n, &[(6, "past_sequence_length")], NO_SHARING)?;
    let [x, weights] = n.inputs()?;
    let dtype = Takes::Floats.check(b, &[x, weights])?;
    dims_of::<2>(b, weights)?;
    let operands = [ops::widen(b, x)?, ops::widen(b, weights)?];
    let projected = b.op(ops::MatMul, &operands)?;
    let results = attend(b, n, projected, [3, 4, 5].map(|at| n.optional_input(at)))?;
    results.into_iter().map(|result| ops::cast(b, result, dtype)).collect()
}

pub(super) fn of_codes(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, weights, _, x_scale, weight_scale] = n.inputs()?;
    dims_of::<2>(b, weights)?;
    let zero_points = [n.optional_input(6), n.optional_input(7)];
    let projected = ops::scaled_matmul(b, [x, weights], [x_scale, weight_scale], zero_points)?;
    attend(b, n, projected, [n.optional_input(5), n.optional_input(8), None])
}

/// The output and, if it is wanted, the keys and values so far. `projected` has the queries, keys
/// and values side by side, and lacks their bias.
fn attend(
    b: &mut Builder,
    n: &Node<'_>,
    projected: Value,
    [mask, past, bias]: [Option<Value>; 3],
) -> Result<Vec<Value>> {
    if n.flag("do_rotary")? {
        let remedy = "optimise the model with `use_multi_head_attention`, or use the original";
        return Err(unsupported("\"do_rotary\"", remedy));
    }
    n.ignore("rotary_embedding_dim");
    if n.flag("past_present_share_buffer")? {
        return Err(unsupported("\"past_present_share_buffer\"", NO_SHARING));
    }
    let ([batch, tokens, width], heads) = (dims_of(b, projected)?, n.required("num_heads")?);
    let widths = widths(b, n, width)?;
    let projected = biased(b, projected, n.optional_input(2))?;
    let parts = ops::split(b, projected, 2, &widths)?;
    let query = heads_first(b, parts[0], heads)?;
    let (mut key, mut value) = (heads_first(b, parts[1], heads)?, heads_first(b, parts[2], heads)?);
    let mut present = None;
    if past.is_some() || n.wants(1) {
        let what = "with a past or a present, the widths of the keys and the values";
        same_size(b, what, widths[1], widths[2])?;
        present = Some(ops::stack(b, &[key, value], 0)?);
    }
    if let Some((past, new)) = past.zip(present) {
        let ([.., earlier, _], [.., depth]) = (dims_of::<5>(b, past)?, dims_of::<4>(b, key)?);
        require_dims(b, past, &[2.into(), batch, heads.into(), earlier, depth])?;
        let new = ops::cast(b, new, Takes::Floats.check(b, &[past])?)?;
        let all = ops::concat(b, &[past, new], 3)?;
        let wide = ops::widen(b, all)?;
        (key, value, present) = (ops::pick(b, wide, 0, 0)?, ops::pick(b, wide, 0, 1)?, Some(all));
    }
    let scores = ops::attention_scores(b, query, key, attention_scale(n)?)?;
    let scores = masked(b, n, scores, [mask, bias], n.flag("unidirectional")?)?;
    let weights = ops::attention_weights(b, scores, false)?;
    let output = ops::attend(b, weights, value)?;
    let output = ops::swap_axes(b, output, 1, 2)?;
    let output = b.reshape(output, &[batch, tokens, widths[2]])?;
    Ok([output].into_iter().chain(present).collect())
}

/// How the queries, keys and values share the `width` of the weights.
fn widths(b: &mut Builder, n: &Node<'_>, width: Expr) -> Result<[Expr; 3]> {
    match n.get_or::<Vec<usize>>("qkv_hidden_sizes", Vec::new())?[..] {
        [] => Ok([divided(b, "the weights' width", width, 3.into())?; 3]),
        [queries, keys, values] if queries == keys => Ok([queries, keys, values].map(Expr::from)),
        _ => {
            Err(b.invalid("\"qkv_hidden_sizes\" needs 3 entries, of which the first two are equal"))
        }
    }
}
