//! `RotaryEmbedding`, and the rotation that `GroupQueryAttention` has built in.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{dims_of, dims_of_ranks, require_dims, same_size, single};

use super::{heads_first, unsupported};
use crate::node::Node;
use crate::ops::attention::like_input;

pub(super) fn build(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [mut x, mut positions, cosines, sines] = n.inputs()?;
    // onnxruntime reads it, and does nothing with it.
    n.ignore("scale");
    if n.flag("is_packed_batching")? {
        return Err(unsupported("\"is_packed_batching\"", "export the model with padded batches"));
    }
    let (dims, [_, pairs]) = (dims_of_ranks(b, x, 3..=4)?, dims_of(b, cosines)?);
    let (heads, rotated) = (n.get_or("num_heads", 0_usize)?, n.get_or("rotary_embedding_dim", 0)?);
    if let [batch, tokens, width] = dims[..] {
        x = match (heads, rotated) {
            (_, 0_usize) => {
                let heads = ops::check::divided(b, "the last dim", width, pairs * 2)?;
                let split = b.reshape(x, &[batch, tokens, heads, pairs * 2])?;
                ops::swap_axes(b, split, 1, 2)?
            }
            (0, _) => return Err(b.invalid("\"rotary_embedding_dim\" needs \"num_heads\"")),
            _ => heads_first(b, x, heads)?,
        };
    }
    let [batch, _, tokens, width] = dims_of(b, x)?;
    let rotated = if rotated == 0 { width } else { rotated.into() };
    same_size(b, "the rotated length and twice the tables' width", rotated, pairs * 2)?;
    if b.rank(positions)? < 2 {
        let start = single(b, "a list of positions", positions)?;
        let starts = ops::expand(b, start, &[batch])?;
        positions = counting_from(b, starts, tokens)?;
    }
    require_dims(b, positions, &[batch, tokens])?;
    let angles = angles(b, [cosines, sines], positions)?;
    let y = rotate(b, x, angles, n.flag("interleaved")?)?;
    Ok(vec![like_input(b, n, y)?])
}

/// For each of `starts`, the positions of `tokens` tokens from there.
pub(super) fn counting_from(b: &mut Builder, starts: Value, tokens: Expr) -> Result<Value> {
    let [batch] = dims_of(b, starts)?;
    b.compute(&[batch, tokens], |k, i| k.load(starts, &i[..1]).cast(DType::I64) + k.index(i[1]))
}

/// The tables' rows for `positions`, which are `[batch, tokens]`, with an axis for the heads.
pub(super) fn angles(b: &mut Builder, tables: [Value; 2], positions: Value) -> Result<[Value; 2]> {
    let positions = ops::non_negative_indices(b, positions)?;
    let mut rows = |table| {
        dims_of::<2>(b, table)?;
        let rows = ops::gather(b, table, positions, 0)?;
        ops::unsqueeze(b, rows, &[1])
    };
    Ok([rows(tables[0])?, rows(tables[1])?])
}

pub(super) fn rotate(
    b: &mut Builder,
    x: Value,
    [cosines, sines]: [Value; 2],
    interleaved: bool,
) -> Result<Value> {
    b.op(ops::Rotary { interleaved }, &[x, cosines, sines])
}
