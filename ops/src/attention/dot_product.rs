//! Scaled dot-product attention, in stages between which an importer may put its own.
//!
//! Tensors are `[batch.., heads, positions, length]`. Every stage gives the dtype that arithmetic is
//! done in, so the caller rounds once, at the end.

use tensmith_ir::arith::MAX_SIZE;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};

use crate::check::{Takes, dims_with_axis, divided};
use crate::{Broadcast, MatMul, Rows, Softmax, cast, map, replaced, swap_axes, widen};

/// **Unstable.** Which keys each query may see, by their positions. The default is all.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AttentionWindow {
    /// How many keys before a query's own position.
    pub before: Option<usize>,
    /// How many keys after it: 0 for causal attention.
    pub after: Option<usize>,
    /// The position of the first query among the keys; 0 if absent.
    pub first_query: Option<Expr>,
    /// How many keys are real, for each entry of the first axis. The queries are then the last of
    /// those, whatever `first_query` says.
    pub key_counts: Option<Value>,
}

/// **Unstable.** `softmax(scale * query keyᵀ + mask) value`, rounded once. A query that sees no key
/// gives zeros.
pub fn attention(
    b: &mut Builder,
    [query, key, value]: [Value; 3],
    scale: Option<f64>,
    mask: Option<Value>,
    window: &AttentionWindow,
) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[query, key, value])?;
    let scores = attention_scores(b, query, key, scale)?;
    let scores = mask_scores(b, scores, mask, window)?;
    let weights = attention_weights(b, scores, mask.is_some() || window.may_be_empty())?;
    let output = attend(b, weights, value)?;
    cast(b, output, dtype)
}

/// **Unstable.** The scaled product of each query with each key. The scale is one over the root of
/// their length if absent. Neighbouring heads of the queries may share one of the keys.
pub fn attention_scores(
    b: &mut Builder,
    query: Value,
    key: Value,
    scale: Option<f64>,
) -> Result<Value> {
    Takes::Floats.check(b, &[query, key])?;
    let depth = dims_with_axis(b, query, 1)?[b.rank(query)? - 1];
    let (query, key) = (widen(b, query)?, for_each_head(b, key, query)?);
    let rank = b.rank(key)?;
    let key = swap_axes(b, key, rank - 2, rank - 1)?;
    let products = b.op(MatMul, &[query, key])?;
    map(b, &[products], |k, product| match scale {
        Some(scale) => product[0] * scale,
        None => product[0] * (1.0 / k.index(depth.maximum(1)).cast(product[0].dtype()).sqrt()),
    })
}

/// **Unstable.** `scores` with minus infinity outside the window. A mask broadcasts to them: a
/// float one is added, and a boolean one is true where a key may be seen.
pub fn mask_scores(
    b: &mut Builder,
    scores: Value,
    mask: Option<Value>,
    window: &AttentionWindow,
) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[scores])?;
    let dims = dims_with_axis(b, scores, 1)?;
    let (queries, keys) = (dims.len() - 2, dims.len() - 1);
    let stretch = |b: &mut Builder, x: Value, to| Ok((x, Broadcast::new(b, &b.dims(x)?, to)?));
    let mask = mask.map(|mask| stretch(b, mask, &dims[..])).transpose()?;
    let counts = window.key_counts.map(|counts| -> Result<_> {
        Takes::Integers.check(b, &[counts])?;
        stretch(b, counts, &dims[..1])
    });
    let counts = counts.transpose()?;
    b.compute_unchecked(&dims, |k, i| {
        let mut score = k.load(scores, i);
        let mut conditions = Vec::new();
        if let Some((mask, stretch)) = &mask {
            match k.load(*mask, &stretch.index(i)) {
                is_seen if is_seen.dtype() == DType::Bool => conditions.push(is_seen),
                bias => score = score + bias.cast(dtype),
            }
        }
        let mut first_query = window.first_query.unwrap_or(0.into());
        if let Some((counts, stretch)) = &counts {
            let count = k.unchecked_index(k.load(*counts, &stretch.index(&i[..1])));
            first_query = count - dims[queries];
            conditions.push(k.condition(i[keys].less(count)));
        }
        let ahead = i[keys] - i[queries] - first_query;
        for (distance, most) in [(ahead, window.after), (-ahead, window.before)] {
            let most = most.filter(|&most| most < MAX_SIZE as usize);
            conditions.extend(most.map(|most| k.condition(distance.less_eq(most))));
        }
        let is_seen = conditions.into_iter().reduce(|x, y| x & y);
        is_seen.map_or(score, |is_seen| is_seen.select(score, f64::NEG_INFINITY))
    })
}

/// **Unstable.** The softmax of each query's scores. If a query `may_see_nothing`, its weights are
/// then zeros.
pub fn attention_weights(b: &mut Builder, scores: Value, may_see_nothing: bool) -> Result<Value> {
    let axis = dims_with_axis(b, scores, 0)?.len() - 1;
    let weights = b.op(Softmax { axis }, &[scores])?;
    if !may_see_nothing {
        return Ok(weights);
    }
    // The softmax has this same reduction, so it is computed once.
    let rows = Rows::along(b, scores, &[axis], false)?;
    let largest = rows.reduce(b, Reduction::Max, |k, i, _| k.load(scores, i).widen())?;
    b.compute_unchecked(rows.dims(), |k, i| {
        k.load(largest, &rows.row(i)).ne(f64::NEG_INFINITY).select(k.load(weights, i), 0.0)
    })
}

/// **Unstable.** The values summed by each query's weights.
pub fn attend(b: &mut Builder, weights: Value, value: Value) -> Result<Value> {
    Takes::Floats.check(b, &[value])?;
    let value = for_each_head(b, value, weights)?;
    let weights = cast(b, weights, b.dtype(value)?)?;
    b.op(MatMul, &[weights, value])
}

impl AttentionWindow {
    /// Whether it may leave a query with no key, when there are keys.
    pub fn may_be_empty(&self) -> bool {
        self.before.is_some() || self.key_counts.is_some()
    }
}

/// Keys or values, widened, with each head repeated for the heads of `queries` that share it.
fn for_each_head(b: &mut Builder, x: Value, queries: Value) -> Result<Value> {
    let (dims, wanted) = (dims_with_axis(b, x, 1)?, b.dims(queries)?);
    let x = widen(b, x)?;
    let (&[.., heads, _, _], &[.., wanted, _, _]) = (&dims[..], &wanted[..]) else { return Ok(x) };
    if heads.is(1) || wanted.is(1) || b.holds(heads.equals(wanted)) {
        return Ok(x);
    }
    repeat_heads(b, x, dims.len() - 3, wanted)
}

/// **Unstable.** `x` with each of the heads along `axis` repeated in place, so that there are
/// `heads` of them.
pub fn repeat_heads(b: &mut Builder, x: Value, axis: usize, heads: Expr) -> Result<Value> {
    let dims = dims_with_axis(b, x, axis)?;
    let sharing = divided(b, "the number of heads", heads, dims[axis])?.maximum(1);
    b.compute_unchecked(&replaced(&dims, axis, heads), |k, i| {
        k.load(x, &replaced(i, axis, i[axis] / sharing))
    })
}

/// **Unstable.** `[batch, tokens, heads * length]` as `[batch, tokens, heads, length]`.
pub fn split_heads(b: &mut Builder, x: Value, heads: usize) -> Result<Value> {
    let ([batch, tokens, width], 1..) = (&b.dims(x)?[..], heads) else {
        return Err(b.invalid(format!("cannot split {} into {heads} heads", b.ty(x))));
    };
    let dims = [*batch, *tokens, heads.into(), *width / heads];
    let message = format!("a dim of {{}} cannot be split into {heads} heads");
    b.require((*width % heads).equals(0), &message, &[*width])?;
    b.reshape(x, &dims)
}
