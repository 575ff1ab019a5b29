//! Attention through a matrix of fixed size that each token updates.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, Expr, Reduction, Result, TensorType, Value};

use super::steps::take_steps;
use crate::check::{Takes, dims_of_rank, divided, same_dims};
use crate::{Broadcast, cast, fill, swap_axes, widen};

/// **Unstable.** The optional parts of [`linear_attention`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LinearAttention {
    /// The state to start from, `[batch, heads, key, value]`, else zeros.
    pub state: Option<Value>,
    /// The logarithm of what is kept of the state at each token. It broadcasts to the keys' dims.
    pub decay: Option<Value>,
    /// The rate of the delta rule, which writes only what the state does not yet recall. It
    /// broadcasts to `[batch, tokens, heads]`.
    pub rate: Option<Value>,
    /// The factor of the output; one over the root of a key's length if absent.
    pub scale: Option<f64>,
}

/// **Unstable.** For each token adds the outer product of its key and value to the state, then
/// reads the state with its query. All three are `[batch, tokens, heads, length]`, and neighbouring
/// heads of the queries may share a state.
///
/// Gives the output, the last state, and the state after each token: `[batch, tokens, heads, key,
/// value]`.
pub fn linear_attention(
    b: &mut Builder,
    [query, key, value]: [Value; 3],
    options: &LinearAttention,
) -> Result<[Value; 3]> {
    let dtype = Takes::Floats.check(b, &[query, key, value])?;
    let wide = compute_type(dtype);
    let queries = dims_of_rank(b, "the queries", query, 4)?;
    let (keys, values) =
        (dims_of_rank(b, "the keys", key, 4)?, dims_of_rank(b, "the values", value, 4)?);
    let (batch, tokens, heads, depth, width) = (keys[0], keys[1], keys[2], keys[3], values[3]);
    same_dims(b, "the first dims of the keys and the values", &keys[..3], &values[..3])?;
    same_dims(
        b,
        "the dims of the queries and the keys",
        &queries,
        &[batch, tokens, queries[2], depth],
    )?;
    let sharing = divided(b, "the number of query heads", queries[2], heads)?.maximum(1);
    let mut stretched = |x: Option<Value>, dims: &[Expr]| -> Result<Option<(Value, Broadcast)>> {
        let Some(x) = x else { return Ok(None) };
        Takes::Floats.check(b, &[x])?;
        Ok(Some((cast(b, x, wide)?, Broadcast::new(b, &b.dims(x)?, dims)?)))
    };
    let (decay, rate) = (stretched(options.decay, &keys)?, stretched(options.rate, &keys[..3])?);
    let state_dims = [batch, heads, depth, width];
    let initial = options.state.map_or_else(|| fill(b, dtype, 0.0, &state_dims), Ok)?;
    let state_dtype = Takes::Floats.check(b, &[initial])?;
    same_dims(b, "the dims of the state and those needed", &b.dims(initial)?, &state_dims)?;
    let initial = cast(b, initial, wide)?;
    let initial = b.reshape(initial, &state_dims)?;
    let (query, key, value) = (widen(b, query)?, widen(b, key)?, widen(b, value)?);

    let output_dims = [batch, queries[2], width];
    let rows = [TensorType::new(wide, output_dims), TensorType::new(wide, state_dims)];
    let results = take_steps(b, tokens, &[initial], &rows, &mut |b, t, carried| {
        let mut state = carried[0];
        if let Some((decay, stretch)) = &decay {
            let kept = b.compute_unchecked(&state_dims[..3], |k, i| {
                k.load(*decay, &stretch.index(&[i[0], t, i[1], i[2]])).exp()
            })?;
            state =
                b.compute_unchecked(&state_dims, |k, i| k.load(state, i) * k.load(kept, &i[..3]))?;
        }
        let value_dims = [batch, heads, width];
        let mut written =
            b.compute_unchecked(&value_dims, |k, i| k.load(value, &[i[0], t, i[1], i[2]]))?;
        if let Some((rate, stretch)) = &rate {
            let recalled =
                b.reduce_unchecked(Reduction::Sum, &value_dims, &[depth], |k, i, r| {
                    k.load(key, &[i[0], t, i[1], r[0]]) * k.load(state, &[i[0], i[1], r[0], i[2]])
                })?;
            written = b.compute_unchecked(&value_dims, |k, i| {
                let rate = k.load(*rate, &stretch.index(&[i[0], t, i[1]]));
                rate * (k.load(written, i) - k.load(recalled, i))
            })?;
        }
        let state = b.compute_unchecked(&state_dims, |k, i| {
            k.load(state, i)
                + k.load(key, &[i[0], t, i[1], i[2]]) * k.load(written, &[i[0], i[1], i[3]])
        })?;
        let output = b.reduce_unchecked(Reduction::Sum, &output_dims, &[depth], |k, i, r| {
            k.load(query, &[i[0], t, i[1], r[0]])
                * k.load(state, &[i[0], i[1] / sharing, r[0], i[2]])
        })?;
        Ok(vec![state, output, state])
    })?;
    let output = b.compute_unchecked(&[batch, tokens, queries[2], width], |k, i| {
        let usual = 1.0 / k.index(depth).cast(wide).sqrt();
        let scale = options.scale.map_or(usual, |scale| usual.like(scale));
        (k.load(results[1], &[i[1], i[0], i[2], i[3]]) * scale).cast(dtype)
    })?;
    let every_state = swap_axes(b, results[2], 0, 1)?;
    Ok([output, cast(b, results[0], state_dtype)?, cast(b, every_state, state_dtype)?])
}
