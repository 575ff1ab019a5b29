//! `EmbedLayerNormalization` and `QEmbedLayerNormalization`: the first layer of BERT.

use tensmith_ir::{Builder, DType, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_of, require_dims};

use super::codes::dequantized;
use crate::node::Node;

pub(super) fn of_floats(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    // onnxruntime counts the mask's ones whatever this says.
    n.ignore("mask_index_type");
    embed(b, n, n.optional_input(8), &|_, _, elements| Ok(elements))
}

pub(super) fn of_codes(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    // With no segments, their scale and zero point mean nothing.
    let _ = [10, 15].map(|position| n.optional_input(position));
    embed(b, n, None, &|b, position, codes| {
        dequantized(b, codes, n.input(position + 6)?, n.optional_input(position + 11))
    })
}

/// Turns elements of the input at a position into floats.
type Decode<'a> = &'a dyn Fn(&mut Builder, usize, Value) -> Result<Value>;

/// The norm of the sum of the embeddings, each row's number of real tokens, and that sum.
fn embed(
    b: &mut Builder,
    n: &Node<'_>,
    positions: Option<Value>,
    decode: Decode<'_>,
) -> Result<Vec<Value>> {
    let ([batch, tokens], [_, width]) = (dims_of(b, n.input(0)?)?, dims_of(b, n.input(2)?)?);
    let look_up = |b: &mut Builder, position: usize, ids: Value| {
        let (table, ids) = (n.input(position)?, ops::non_negative_indices(b, ids)?);
        let [rows, _] = dims_of(b, table)?;
        require_dims(b, table, &[rows, width])?;
        let rows = ops::gather(b, table, ids, 0)?;
        decode(b, position, rows)
    };
    let words = look_up(b, 2, n.input(0)?)?;
    let places = match positions {
        Some(positions) => {
            let [rows, _] = dims_of(b, positions)?;
            require_dims(b, positions, &[rows, tokens])?;
            let positions = ops::expand(b, positions, &[batch, tokens])?;
            look_up(b, 3, positions)?
        }
        None => {
            let [rows, _] = dims_of(b, n.input(3)?)?;
            require_dims(b, n.input(3)?, &[rows, width])?;
            let message = "there are {} tokens, but embeddings for only {} positions";
            b.require(tokens.less_eq(rows), message, &[tokens, rows])?;
            let first = ops::narrow(b, n.input(3)?, 0, 0, tokens)?;
            decode(b, 3, first)?
        }
    };
    let mut sum = b.op(ops::Add, &[words, places])?;
    // As in onnxruntime, a table of segments is of no account without their ids.
    if let (Some(segments), _) = (n.optional_input(1), n.optional_input(4)) {
        require_dims(b, segments, &[batch, tokens])?;
        let segments = look_up(b, 4, segments)?;
        sum = b.op(ops::Add, &[sum, segments])?;
    }
    let (scale, shift) = (decode(b, 5, n.input(5)?)?, decode(b, 6, n.input(6)?)?);
    [scale, shift].into_iter().try_for_each(|vector| require_dims(b, vector, &[width]))?;
    let norm = ops::LayerNorm { axis: 2, epsilon: n.float("epsilon", 1e-12)? };
    let y = b.op(norm, &[sum, scale, shift])?;
    let lengths = match n.optional_input(7) {
        Some(mask) => {
            Takes::Integers.check(b, &[mask])?;
            require_dims(b, mask, &[batch, tokens])?;
            b.reduce_unchecked(Reduction::Sum, &[batch], &[tokens], |k, i, r| {
                k.load(mask, &[i[0], r[0]]).eq(1).cast(DType::I32)
            })?
        }
        None => ops::fill(b, DType::I32, 0.0, &[batch])?,
    };
    Ok(vec![y, lengths, sum])
}
