//! Attention in its several kinds, and what goes with it in a language model.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::{self as ops, AttentionWindow};

use super::{Row, row};
use crate::node::{Node, Subgraph};

pub(super) const ROWS: &[Row] = &[
    row("Attention", 23, attention),
    row("CausalConvWithState", 27, causal_conv),
    row("FlexAttention", 1, flex_attention).domain("ai.onnx.preview").until(1),
    row("LinearAttention", 27, linear_attention),
    row("RotaryEmbedding", 23, rotary_embedding),
];

/// An input as `[batch, heads, tokens, length]`, with the heads that the attribute says it has.
fn heads_first(b: &mut Builder, n: &Node<'_>, position: usize, attribute: &str) -> Result<Value> {
    let x = n.input(position)?;
    if b.rank(x)? != 4 {
        let x = ops::split_heads(b, x, n.required(attribute)?)?;
        return ops::swap_axes(b, x, 1, 2);
    }
    if let Some(declared) = n.get::<usize>(attribute)?.filter(|&heads| heads != 0) {
        let (heads, message) = (b.dims(x)?[1], format!("it has {{}} heads, not {declared}"));
        b.require(heads.equals(declared), &message, &[heads])?;
    }
    Ok(x)
}

/// The result of an operator on heads, in the layout and the dtype of the node's first input.
pub(super) fn like_input(b: &mut Builder, n: &Node<'_>, y: Value) -> Result<Value> {
    let y = ops::cast(b, y, b.dtype(n.input(0)?)?)?;
    if b.rank(n.input(0)?)? == 4 {
        return Ok(y);
    }
    let y = ops::swap_axes(b, y, 1, 2)?;
    ops::flatten(b, y, 2..4)
}

fn attention(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let query = heads_first(b, n, 0, "q_num_heads")?;
    let mut key = heads_first(b, n, 1, "kv_num_heads")?;
    let mut value = heads_first(b, n, 2, "kv_num_heads")?;
    let mut window = window(n)?;
    match (n.optional_input(4), n.optional_input(5), window.key_counts) {
        (None, None, _) => {}
        (Some(past_key), Some(past_value), None) => {
            key = ops::concat(b, &[past_key, key], 2)?;
            value = ops::concat(b, &[past_value, value], 2)?;
            window.first_query = Some(b.dims(past_key)?[2]);
        }
        _ => return Err(b.invalid("past keys and values go together, and without key counts")),
    }
    let raw = ops::attention_scores(b, query, key, n.get("scale")?)?;
    let capped = match n.float("softcap", 0.0)? {
        cap if cap > 0.0 => ops::map(b, &[raw], |_, score| (score[0] / cap).tanh() * cap)?,
        _ => raw,
    };
    let mask =
        n.optional_input(3).map(|mask| whole_mask(b, n, mask, b.dims(key)?[2])).transpose()?;
    let masked = ops::mask_scores(b, capped, mask, &window)?;
    let scores = ops::cast(b, masked, softmax_dtype(b, n, masked)?)?;
    let weights = ops::attention_weights(b, scores, mask.is_some() || window.may_be_empty())?;
    let output = ops::attend(b, weights, value)?;
    let stages = [raw, capped, masked, weights];
    let Some(&shown) = stages.get(n.get_or::<usize>("qk_matmul_output_mode", 0)?) else {
        return Err(b.invalid("attribute \"qk_matmul_output_mode\" must be from 0 to 3"));
    };
    Ok(vec![like_input(b, n, output)?, key, value, ops::cast(b, shown, b.dtype(query)?)?])
}

fn window(n: &Node<'_>) -> Result<AttentionWindow> {
    let side = |name: &str| match n.get_or::<i64>(name, -1)? {
        -1 => Ok(None),
        _ => n.get::<usize>(name),
    };
    let mut window = AttentionWindow::default();
    (window.before, window.after) = (side("left_window_size")?, side("right_window_size")?);
    if n.get_or("is_causal", false)? {
        window.after = Some(0);
    }
    window.key_counts = n.optional_input(6);
    Ok(window)
}

/// Since opset 24 a mask may be shorter than the keys, and hides the rest.
fn whole_mask(b: &mut Builder, n: &Node<'_>, mask: Value, keys: Expr) -> Result<Value> {
    let dims = b.dims(mask)?;
    let Some(&given) = dims.last().filter(|_| n.opset >= 24) else { return Ok(mask) };
    b.require(given.less_eq(keys), "the mask covers {} keys of {}", &[given, keys])?;
    let (before, mut after) = (vec![Expr::from(0); dims.len()], vec![0.into(); dims.len()]);
    after[dims.len() - 1] = keys - given;
    let dtype = b.dtype(mask)?;
    let hidden = b.number(dtype, if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY })?;
    b.op(ops::Pad { mode: ops::PadMode::Constant, before, after }, &[mask, hidden])
}

fn softmax_dtype(b: &Builder, n: &Node<'_>, scores: Value) -> Result<DType> {
    n.get_or("softmax_precision", b.dtype(scores)?)
}

fn flex_attention(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [query, key, value] = n.inputs()?;
    let modified = |b: &mut Builder, name: &str, x: Value| {
        let Some(graph) = n.get::<Subgraph<'_>>(name)? else { return Ok(x) };
        match graph.call(b, &[x])?[..] {
            [y] if b.dtype(y)? == b.dtype(x)? => b.match_cast(y, b.ty(x).clone()),
            _ => Err(b.invalid(format!("{name:?} must give one tensor, of its input's type"))),
        }
    };
    let scores = ops::attention_scores(b, query, key, n.get("scale")?)?;
    let scores = ops::cast(b, scores, softmax_dtype(b, n, scores)?)?;
    let scores = modified(b, "score_mod", scores)?;
    let weights = ops::attention_weights(b, scores, false)?;
    let weights = modified(b, "prob_mod", weights)?;
    let output = ops::attend(b, weights, value)?;
    Ok(vec![ops::cast(b, output, b.dtype(value)?)?])
}

fn linear_attention(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let rules = [
        ("gated_delta", (true, true)),
        ("linear", (false, false)),
        ("gated", (true, false)),
        ("delta", (false, true)),
    ];
    let (decays, corrects) = n.choice("update_rule", &rules)?;
    // It is a hint for parallel implementations.
    n.ignore("chunk_size");
    let key_heads: usize = n.required("kv_num_heads")?;
    let heads = n.get::<usize>("v_num_heads")?.filter(|&heads| heads != 0).unwrap_or(key_heads);
    let mut query = ops::split_heads(b, n.input(0)?, n.required("q_num_heads")?)?;
    let mut key = ops::split_heads(b, n.input(1)?, key_heads)?;
    let value = ops::split_heads(b, n.input(2)?, heads)?;
    if heads != key_heads {
        query = ops::repeat_heads(b, query, 2, heads.into())?;
        key = ops::repeat_heads(b, key, 2, heads.into())?;
    }
    let mut options = ops::LinearAttention::default();
    options.state = n.optional_input(3);
    options.decay = decays.then(|| ops::split_heads(b, n.input(4)?, heads)).transpose()?;
    options.rate = corrects.then(|| n.input(5)).transpose()?;
    options.scale = n.get::<f64>("scale")?.filter(|&scale| scale != 0.0);
    let [output, state, states] = ops::linear_attention(b, [query, key, value], &options)?;
    Ok(vec![ops::flatten(b, output, 2..4)?, state, states])
}

fn causal_conv(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, weight] = n.inputs()?;
    let (bias, history) = (n.optional_input(2), n.optional_input(3));
    let [mut y, history] = ops::causal_conv(b, x, weight, bias, history, n.get_or("dilation", 1)?)?;
    if n.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        y = b.op(ops::Silu, &[y])?;
    }
    Ok(vec![y, history])
}

fn rotary_embedding(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = heads_first(b, n, 0, "num_heads")?;
    let rotated = match n.get_or::<usize>("rotary_embedding_dim", 0)? {
        0 => b.dims(x)?[3],
        given => given.into(),
    };
    let mut operands = vec![x];
    for mut table in [n.input(1)?, n.input(2)?] {
        if let Some(positions) = n.optional_input(3) {
            table = ops::gather(b, table, positions, 0)?;
        }
        let [batch, tokens, pairs] = b.dims(table)?[..] else {
            return Err(b.invalid("a table must have rank 2 with positions, and rank 3 without"));
        };
        let message = "a table has {} angles for {} rotated elements";
        b.require((pairs * 2).equals(rotated), message, &[pairs, rotated])?;
        operands.push(b.reshape(table, &[batch, 1.into(), tokens, pairs])?);
    }
    let y = b.op(ops::Rotary { interleaved: n.get_or("interleaved", false)? }, &operands)?;
    Ok(vec![like_input(b, n, y)?])
}
