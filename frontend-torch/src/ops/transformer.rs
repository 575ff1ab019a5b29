//! The fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoderLayer`.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::check::{dims_of, require_dims};
use tensmith_ops::{self as ops, AttentionWindow, ReduceKind};

use super::{Row, many, one};
use crate::node::Node;

/// The `mask_type` of a mask of `[batch, keys]`. The others broadcast as they are.
const KEY_PADDING: i64 = 1;

pub(super) const ROWS: &[Row] = &[
    many("_native_multi_head_attention", |b, n| {
        let [output, weights] = attend(b, n, n.first()?, n.get("num_head")?)?;
        let weights = match (n.get("need_weights")?, n.get("average_attn_weights")?) {
            (false, _) => ops::fill(b, DType::F32, 0.0, &[0.into()])?,
            (true, true) => ops::reduce(b, ReduceKind::Mean, weights, &[1], false)?,
            (true, false) => weights,
        };
        Ok(vec![output, ops::cast(b, weights, b.dtype(output)?)?])
    }),
    one("_transformer_encoder_layer_fwd", |b, n| {
        let heads = n.get("num_heads")?;
        let x = residual(b, n, n.input()?, 1, |b, x| Ok(attend(b, n, [x; 3], heads)?[0]))?;
        residual(b, n, x, 2, |b, x| {
            let x = ops::linear(b, x, n.get("ffn_weight_1")?, n.get("ffn_bias_1")?)?;
            let x = if n.get("use_gelu")? { b.op(ops::Gelu, &[x]) } else { b.op(ops::Relu, &[x]) }?;
            ops::linear(b, x, n.get("ffn_weight_2")?, n.get("ffn_bias_2")?)
        })
    }),
];

/// `x + block(x)`, with the layer's norm of this `number` before the block or after the sum.
fn residual(
    b: &mut Builder,
    n: &Node<'_, '_>,
    x: Value,
    number: usize,
    block: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let norm = |b: &mut Builder, x| {
        let [weight, bias] = ["weight", "bias"].map(|part| n.get(&format!("norm_{part}_{number}")));
        ops::normalize(b, ops::LayerNorm { axis: 2, epsilon: n.get("eps")? }, x, weight?, bias?)
    };
    let is_first = n.get("norm_first")?;
    let input = if is_first { norm(b, x)? } else { x };
    let sum = block(b, input).and_then(|change| b.op(ops::Add, &[change, x]))?;
    if is_first { Ok(sum) } else { norm(b, sum) }
}

/// The projected result, and each head's weights. A query that sees no key gives NaN.
fn attend(
    b: &mut Builder,
    n: &Node<'_, '_>,
    inputs: [Value; 3],
    heads: usize,
) -> Result<[Value; 2]> {
    let ([batch, tokens, _], width) = (dims_of(b, inputs[0])?, n.get::<Expr>("embed_dim")?);
    let (weight, bias) = (n.get("qkv_weight")?, n.get("qkv_bias")?);
    require_dims(b, weight, &[width * 3, width])?;
    let is_shared = inputs.iter().all(|&input| input == inputs[0]);
    let all = is_shared.then(|| ops::linear(b, inputs[0], weight, Some(bias))).transpose()?;
    let [query, key, value] = [0, 1, 2].map(|part: usize| {
        let third = |b: &mut Builder, x, axis| ops::narrow(b, x, axis, width * part, width);
        let projected = match all {
            Some(all) => third(b, all, 2)?,
            None => {
                let (weight, bias) = (third(b, weight, 0)?, third(b, bias, 0)?);
                ops::linear(b, inputs[part], weight, Some(bias))?
            }
        };
        ops::split_heads(b, projected, heads).and_then(|x| ops::swap_axes(b, x, 1, 2))
    });
    let (scores, seen) = (ops::attention_scores(b, query?, key?, None)?, seen_keys(b, n)?);
    let scores = ops::mask_scores(b, scores, seen, &AttentionWindow::default())?;
    let weights = ops::attention_weights(b, scores, false)?;
    let mixed = ops::attend(b, weights, value?)?;
    let mixed = ops::cast(b, mixed, b.dtype(inputs[0])?)?;
    let joined =
        ops::swap_axes(b, mixed, 1, 2).and_then(|x| b.reshape(x, &[batch, tokens, width]))?;
    Ok([ops::linear(b, joined, n.get("proj_weight")?, n.get("proj_bias")?)?, weights])
}

/// A mask hides a key wherever it is not zero, even if it is made of floats.
fn seen_keys(b: &mut Builder, n: &Node<'_, '_>) -> Result<Option<Value>> {
    let is_padding = n.get::<Option<i64>>("mask_type")? == Some(KEY_PADDING);
    let Some(mut mask) = n.get("mask")? else { return Ok(None) };
    if is_padding && b.rank(mask)? == 2 {
        mask = ops::unsqueeze(b, mask, &[1, 2])?;
    }
    ops::map(b, &[mask], |_, v| !v[0].cast(DType::Bool)).map(Some)
}
