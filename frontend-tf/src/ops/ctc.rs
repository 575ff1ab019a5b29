//! Decoding what a model of connectionist temporal classification scores.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::Takes;

use super::ragged::{splits_of, to_sparse};
use super::{Row, dims_of, require_dims, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[several("CTCGreedyDecoder", greedy).outputs(&[
    "decoded_indices",
    "decoded_values",
    "decoded_shape",
    "log_probability",
])];

/// The best class of each step, without blanks and perhaps repeats, as a sparse `[batch, longest]`.
fn greedy(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [scores, lengths] = n.inputs()?;
    let [steps, batch, classes] = dims_of(b, scores)?;
    Takes::Floats.check(b, &[scores])?;
    Takes::Integers.check(b, &[lengths])?;
    require_dims(b, lengths, &[batch])?;
    let (merges, given) = (n.flag("merge_repeated")?, n.get_or("blank_index", -1_i64)?);
    let blank = if given < 0 { classes + given } else { given.into() };
    let message = "the blank's index, {}, is out of range for {} classes";
    b.require(blank.within(classes), message, &[given.into(), classes])?;
    let lengths = ops::map(b, &[lengths], |k, length| {
        let length = length[0].cast(DType::I64);
        length.checked(length.le(k.index(steps)), Fault::InvalidValue)
    })?;

    // TensorFlow starts from the first class and moves on to greater ones, so only there NaN wins.
    let scores = b.compute_unchecked(&[batch, steps, classes], |k, i| {
        let score = k.load(scores, &[i[1], i[0], i[2]]);
        (!score.is_nan() | k.condition(i[2].equals(0))).select(score, f64::NEG_INFINITY)
    })?;
    let best = ops::reduce(b, ops::ReduceKind::Max, scores, &[2], false)?;
    let cost = b.reduce_unchecked(Reduction::Sum, &[batch, 1.into()], &[steps], |k, i, r| {
        k.index(r[0]).lt(k.load(lengths, &i[..1])).select(-k.load(best, &[i[0], r[0]]), 0)
    })?;

    let labels = b.op(ops::ArgMax { axis: 2, keep_dims: false, last: false }, &[scores])?;
    let is_kept = b.compute_unchecked(&[batch, steps], |k, i| {
        let (label, previous) = (k.load(labels, i), k.load_or_zero(labels, &[i[0], i[1] - 1]));
        let is_new = label.ne(previous) | k.condition(i[1].equals(0).or(!merges));
        is_new & label.ne(k.index(blank)) & k.index(i[1]).lt(k.load(lengths, &i[..1]))
    })?;
    let counts = b.reduce_unchecked(Reduction::Sum, &[batch], &[steps], |k, i, r| {
        k.load(is_kept, &[i[0], r[0]]).cast(DType::I64)
    })?;
    let (splits, offsets) = (splits_of(b, counts)?, ops::nonzero_offsets(b, is_kept)?);
    let [coordinates, shape] = to_sparse(b, splits, b.dims(offsets)?[0])?;
    let labels = ops::flatten(b, labels, 0..2)?;
    Ok(vec![coordinates, ops::gather(b, labels, offsets, 0)?, shape, cost])
}
