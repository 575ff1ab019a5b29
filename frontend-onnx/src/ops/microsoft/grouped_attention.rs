//! `GroupQueryAttention`: a decoder's attention, with its rotation and its cache.
//!
//! The past's shape does not say how many tokens it holds, since it may be a buffer that is only
//! partly used. The input `seqlens_k` does, for each entry of the batch.

use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Value};
use tensmith_ops::check::{Takes, dims_of, dims_of_rank, divided, require_dims};
use tensmith_ops::{self as ops, AttentionWindow, ReduceKind};

use super::rotary::{angles, counting_from, rotate};
use super::{attention_scale, heads_first, refuse_inputs, unsupported};
use crate::node::Node;
use crate::ops::attention::like_input;

/// The axis of a cache that counts its tokens.
const TOKENS: usize = 2;

/// Where the new tokens stand in their sequences.
struct Place {
    /// For each entry of the batch, how many tokens came before.
    starts: Value,
    /// For each entry, how many there are now. A first prompt may be padded beyond that.
    ends: Value,
    /// How many tokens are new, with any padding.
    tokens: Expr,
    /// The length of the longest sequence.
    total: Expr,
}

pub(super) fn build(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    refuse_variants(n)?;
    let [query, key, value] = operands(b, n)?;
    let [batch, _, tokens, _] = dims_of(b, query)?;
    let place = Place::read(b, n, batch, tokens)?;
    let [query, key] = encode(b, n, [query, key], &place)?;

    let past = match (n.optional_input(3), n.optional_input(4)) {
        (Some(key), Some(value)) => [key, value],
        (None, None) => [ops::narrow(b, key, TOKENS, 0, 0)?; 2],
        _ => return Err(b.invalid("past keys and values go together")),
    };
    let past_dims = dims_of_rank(b, "the past", past[0], 4)?;
    require_dims(b, past[1], &past_dims)?;
    let width = usize::try_from(n.get_or("local_window_size", -1_i64)?).ok();
    let rows = match (n.flag("sliding_window_cache")?, width) {
        (false, _) => Rows::whole(b, &place, past_dims[TOKENS]),
        (true, Some(width @ 1..)) => Rows::sliding(b, &place, past_dims[TOKENS], width)?,
        _ => return Err(b.invalid("\"sliding_window_cache\" needs a \"local_window_size\"")),
    };
    let write = ops::WriteRows { axis: TOKENS, length: rows.length };
    let key = b.op(write.clone(), &[past[0], key, rows.starts])?;
    let value = b.op(write, &[past[1], value, rows.starts])?;

    let mut window = AttentionWindow::default();
    window.key_counts = Some(if n.get_or("causal", true)? {
        // The window's width counts the query's own key.
        (window.before, window.after) = (width.and_then(|width| width.checked_sub(1)), Some(0));
        ops::map(b, &[rows.starts], |k, start| start[0] + k.index(tokens))?
    } else if width.is_none() {
        place.ends
    } else {
        return Err(b.invalid("\"local_window_size\" needs \"causal\""));
    });
    let output = attention(b, n, [query, key, value], &window, place.total)?;

    let mut results = vec![like_input(b, n, output)?, key, value];
    if let Some((counts, length)) = rows.evicted {
        for cache in &mut results[1..] {
            *cache = b.op(ops::EvictRows { axis: TOKENS, length }, &[*cache, counts])?;
        }
    }
    Ok(results)
}

fn refuse_variants(n: &Node<'_>) -> Result<()> {
    let remedy = "export the model with a cache of floats";
    refuse_inputs(n, &[(12, "k_scale"), (13, "v_scale")], remedy)?;
    n.ignore("kv_cache_bit_width");
    for name in ["k_quant_type", "v_quant_type"] {
        if !n.get_or(name, "NONE")?.eq_ignore_ascii_case("NONE") {
            return Err(unsupported(&format!("a quantised cache ({name:?})"), remedy));
        }
    }
    refuse_inputs(n, &[(16, "query_seqlens")], "export the model for chunks without padding")?;
    if n.get_or("qk_output", 0_i64)? != 0 {
        return Err(unsupported("\"qk_output\"", "export the model without the scores"));
    }
    if n.flag("sliding_window_cache")? {
        let remedy = "export the model without \"sliding_window_cache\"";
        refuse_inputs(n, &[(10, "attention_bias")], remedy)?;
    }
    Ok(())
}

/// The new queries, keys and values, as `[batch, heads, tokens, length]`.
fn operands(b: &mut Builder, n: &Node<'_>) -> Result<[Value; 3]> {
    let (heads, shared): (usize, usize) = (n.required("num_heads")?, n.required("kv_num_heads")?);
    divided(b, "the number of heads", heads.into(), shared.into())?;
    let [query, key, value] = match (n.optional_input(1), n.optional_input(2)) {
        (Some(key), Some(value)) => [n.input(0)?, key, value],
        (None, None) => {
            let ([_, _, all], shared) = (dims_of(b, n.input(0)?)?, Expr::from(shared));
            let length = divided(b, "the packed dim", all, shared * 2 + heads)?;
            let sizes = [length * heads, length * shared, length * shared];
            tensmith_ir::arity(&ops::split(b, n.input(0)?, 2, &sizes)?)?
        }
        _ => return Err(b.invalid("keys and values go together")),
    };
    Takes::Floats.check(b, &[query, key, value])?;
    let query = heads_first(b, query, heads)?;
    let dims = ops::lists::replaced(&b.dims(query)?, 1, shared);
    let mut like_query = |x| {
        let x = heads_first(b, x, shared)?;
        require_dims(b, x, &dims).map(|()| x)
    };
    Ok([query, like_query(key)?, like_query(value)?])
}

impl Place {
    fn read(b: &mut Builder, n: &Node<'_>, batch: Expr, tokens: Expr) -> Result<Self> {
        let (lasts, total) = (n.input(5)?, b.read_int(n.input(6)?)?);
        Takes::Integers.check(b, &[lasts])?;
        let message = "\"total_sequence_length\" is {}, but {} tokens are new";
        b.require(tokens.less_eq(total), message, &[total, tokens])?;
        let count = b.tensor(lasts)?.elements();
        let message = "\"seqlens_k\" has {} entries for a batch of {}";
        b.require(count.equals(batch), message, &[count, batch])?;
        let lasts = b.reshape(lasts, &[batch])?;
        let ends = ops::map(b, &[lasts], |_, last| last[0].cast(DType::I64) + 1)?;
        let starts = ops::map(b, &[ends], |k, end| (end[0] - k.index(tokens)).max(0))?;
        Ok(Self { starts, ends, tokens, total })
    }
}

/// Normalises and rotates the queries and the keys, as far as the node asks for that.
fn encode(b: &mut Builder, n: &Node<'_>, mut pair: [Value; 2], at: &Place) -> Result<[Value; 2]> {
    let usual = n.float("qk_norm_epsilon", 1e-6)?;
    for (x, (input, name)) in pair.iter_mut().zip([(14, "q_norm_epsilon"), (15, "k_norm_epsilon")])
    {
        let norm = ops::RmsNorm { axis: 3, epsilon: n.get_or(name, usual)? };
        if let Some(scale) = n.optional_input(input) {
            *x = b.op(norm, &[*x, scale])?;
        }
    }
    let (interleaved, given) = (n.flag("rotary_interleaved")?, n.optional_input(9));
    let tables = n.optional_input(7).zip(n.optional_input(8));
    if !n.flag("do_rotary")? {
        return Ok(pair);
    }
    let tables: [Value; 2] =
        tables.ok_or_else(|| b.invalid("\"do_rotary\" needs cosines and sines"))?.into();
    let positions = match given {
        Some(given) => {
            let dims = [b.dims(at.starts)?[0], at.tokens];
            require_dims(b, given, &dims)?;
            // A first prompt counts on from the very first position, and ignores the others.
            b.compute(&dims, |k, i| {
                let counted = k.load(given, &[0.into(); 2]).cast(DType::I64) + k.index(i[1]);
                let is_first = k.condition(at.total.equals(at.tokens));
                is_first.select(counted, k.load(given, i).cast(DType::I64))
            })?
        }
        None => {
            let [known, _] = dims_of(b, tables[0])?;
            let message = "the sequence has {} tokens, but the rotary tables only {} positions";
            b.require(at.total.less_eq(known), message, &[at.total, known])?;
            counting_from(b, at.starts, at.tokens)?
        }
    };
    let angles = angles(b, tables, positions)?;
    Ok([rotate(b, pair[0], angles, interleaved)?, rotate(b, pair[1], angles, interleaved)?])
}

/// Where the new tokens go in the cache.
struct Rows {
    starts: Value,
    /// How many rows attention reads.
    length: Expr,
    /// How many of the oldest are then dropped, and how many rows that leaves.
    evicted: Option<(Value, Expr)>,
}

impl Rows {
    /// For a cache that holds every token.
    fn whole(b: &Builder, place: &Place, past: Expr) -> Self {
        Self { starts: place.starts, length: b.simplify(past.maximum(place.total)), evicted: None }
    }

    /// For a buffer of `capacity` rows that holds the latest tokens. Whenever it is full, all but
    /// the last `width - 1` make way. onnxruntime refuses one that is shorter than the window; here
    /// that grows, so that a sequence can start from an empty past.
    fn sliding(b: &mut Builder, place: &Place, capacity: Expr, width: usize) -> Result<Self> {
        let slides = capacity.greater_eq(width);
        let step = (capacity - width + 1).maximum(1);
        fn lost<'s>(tokens: Scalar<'s>, [slides, capacity, step]: [Expr; 3]) -> Scalar<'s> {
            let k = tokens.scope();
            let (excess, step) = ((tokens - k.index(capacity)).max(0), k.index(step));
            k.condition(slides).select((excess + step - 1) / step * step, 0)
        }
        let sizes = [slides, capacity, step];
        let starts = ops::map(b, &[place.starts], |_, start| start[0] - lost(start[0], sizes))?;
        let counts = ops::map(b, &[place.starts, place.ends], |_, tokens| {
            lost(tokens[1], sizes) - lost(tokens[0], sizes)
        })?;
        let kept = b.simplify(slides.select(capacity, capacity.maximum(place.total)));
        Ok(Self { starts, length: capacity + place.tokens, evicted: Some((counts, kept)) })
    }
}

fn attention(
    b: &mut Builder,
    n: &Node<'_>,
    [query, key, value]: [Value; 3],
    window: &AttentionWindow,
    total: Expr,
) -> Result<Value> {
    let mut scores = ops::attention_scores(b, query, key, attention_scale(n)?)?;
    let cap = n.float("softcap", 0.0)?;
    if cap > 0.0 {
        scores = ops::map(b, &[scores], |_, score| (score[0] / cap).tanh() * cap)?;
    }
    let keys = b.dims(key)?[TOKENS];
    let bias = n.optional_input(10).map(|bias| whole_bias(b, bias, total, keys)).transpose()?;
    let scores = ops::mask_scores(b, scores, bias, window)?;
    let weights = ops::attention_weights(b, scores, false)?;
    let output = ops::attend(b, weights, value)?;
    let sinks = match (n.optional_input(11), n.get_or("smooth_softmax", 0_i64)? == 1) {
        (None, false) => return Ok(output),
        (None, true) => b.number(DType::F32, 0.0)?,
        (Some(sinks), _) => {
            require_dims(b, sinks, &b.dims(query)?[1..2])?;
            ops::unsqueeze(b, sinks, &[1, 2])?
        }
    };
    // A sink is one more score, which has no value: it takes its share from all the others alike.
    let rest = ops::reduce(b, ReduceKind::LogSumExp, scores, &[3], true)?;
    ops::map(b, &[output, rest, sinks], |_, v| {
        v[0] / (1.0 + (v[2].cast(v[1].dtype()) - v[1]).exp())
    })
}

/// A bias covers the longest sequence, and the cache may have unused rows beyond that.
fn whole_bias(b: &mut Builder, bias: Value, total: Expr, keys: Expr) -> Result<Value> {
    Takes::Floats.check(b, &[bias])?;
    let [batch, heads, queries, given] = dims_of(b, bias)?;
    b.require(total.less_eq(given), "the bias covers {} keys of {}", &[given, total])?;
    b.compute_unchecked(&[batch, heads, queries, keys], |k, i| k.load_or_zero(bias, i))
}
