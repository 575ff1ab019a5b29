//! Non-maximum suppression. A box is two opposite corners.

use std::sync::Arc;

use tensmith_ir::{Builder, DType, Expr, LoopStep, Reduction, Result, Scalar, Value};
use tensmith_ops as ops;

use super::{Row, dims_of, require_dims, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("NonMaxSuppression", |b, n| {
        let overlap = b.number(DType::F32, n.float("iou_threshold", 0.5)?)?;
        suppress(b, n, overlap, None)
    }),
    row("NonMaxSuppressionV2", |b, n| suppress(b, n, n.input(3)?, None)),
    row("NonMaxSuppressionV3", |b, n| suppress(b, n, n.input(3)?, Some(n.input(4)?))),
    several("NonMaxSuppressionV4", |b, n| {
        let taken = suppress(b, n, n.input(3)?, Some(n.input(4)?))?;
        padded_and_counted(b, n, vec![taken])
    })
    .outputs(&["selected_indices", "valid_outputs"]),
    several("NonMaxSuppressionV5", hard_or_soft).outputs(&[
        "selected_indices",
        "selected_scores",
        "valid_outputs",
    ]),
    several("CombinedNonMaxSuppression", combined).outputs(&[
        "nmsed_boxes",
        "nmsed_scores",
        "nmsed_classes",
        "valid_detections",
    ]),
];

/// The positions of the boxes that are taken, best first.
fn suppress(b: &mut Builder, n: &Node<'_>, overlap: Value, least: Option<Value>) -> Result<Value> {
    let boxes = ops::unsqueeze(b, n.input(0)?, &[0])?;
    let (scores, limit) = (ops::unsqueeze(b, n.input(1)?, &[0, 1])?, n.int(b, 2)?);
    let taken = ops::non_max_suppression(b, boxes, scores, limit, overlap, least)?;
    let positions = ops::pick(b, taken, 1, 2)?;
    ops::cast(b, positions, DType::I32)
}

/// `vectors`, padded with zeros if the node asks for that, and then their own length.
fn padded_and_counted(
    b: &mut Builder,
    n: &Node<'_>,
    mut vectors: Vec<Value>,
) -> Result<Vec<Value>> {
    let ([count], limit) = (dims_of(b, vectors[0])?, n.int(b, 2)?);
    if n.flag("pad_to_max_output_size")? {
        for vector in &mut vectors {
            *vector = b.compute_unchecked(&[limit], |k, i| k.load_or_zero(*vector, i))?;
        }
    }
    vectors.push(b.ints(DType::I32, &[], &[count])?);
    Ok(vectors)
}

fn hard_or_soft(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [_, scores, _, overlap, least, sigma] = n.inputs()?;
    let (limit, is_soft) = (n.int(b, 2)?, ops::map(b, &[sigma], |_, sigma| sigma[0].gt(0))?);
    let is_soft = b.read_condition(is_soft)?;
    let results = b.branch(is_soft, &mut |b, is_soft| {
        if is_soft {
            return soften(b, n, limit);
        }
        let taken = suppress(b, n, overlap, Some(least))?;
        Ok(vec![taken, ops::gather(b, scores, taken, 0)?])
    })?;
    padded_and_counted(b, n, results)
}

/// Intersection over union, which is 0 if either box has no area.
fn overlap<'s>(first: [Scalar<'s>; 4], second: [Scalar<'s>; 4]) -> Scalar<'s> {
    let side = |of: [Scalar<'s>; 4], n: usize| (of[n].min(of[n + 2]), of[n].max(of[n + 2]));
    let length = |(low, high): (Scalar<'s>, Scalar<'s>)| (high - low).max(0);
    let area = |of| length(side(of, 0)) * length(side(of, 1));
    let shared = |n| {
        let (a, b) = (side(first, n), side(second, n));
        length((a.0.max(b.0), a.1.min(b.1)))
    };
    let shared = shared(0) * shared(1);
    shared.gt(0).select(shared / (area(first) + area(second) - shared), 0)
}

/// Soft suppression: each box that is taken lowers the others' scores by a Gaussian of its overlap.
/// Gives the positions and the scores that they were taken with.
fn soften(b: &mut Builder, n: &Node<'_>, limit: Expr) -> Result<Vec<Value>> {
    let [boxes, scores, _, _, least, sigma] = n.inputs()?;
    let ([count], dtype) = (dims_of(b, scores)?, b.dtype(scores)?);
    require_dims(b, boxes, &[count, 4.into()])?;
    let limit = b.simplify(limit.clamped(0, count));
    let only_candidates = |b: &mut Builder, scores| {
        ops::map(b, &[scores, least], |_, v| {
            v[0].gt(v[1].cast(dtype)).select(v[0], f64::NEG_INFINITY)
        })
    };
    let best_of = |b: &mut Builder, x| {
        b.reduce_unchecked(Reduction::Max, &[], &[count], |k, _, r| k.load(x, r))
    };
    let is_candidate =
        |b: &mut Builder, best| ops::map(b, &[best], |_, v| v[0].gt(f64::NEG_INFINITY));
    let initial = [
        only_candidates(b, scores)?,
        ops::fill(b, DType::I32, 0.0, &[limit])?,
        ops::fill(b, dtype, f64::NEG_INFINITY, &[limit])?,
    ];
    let last = b.repeat(limit, &initial, &mut |b, trip, carried| {
        let [scores, positions, taken] = tensmith_ir::arity(carried)?;
        let best = best_of(b, scores)?;
        let winner = b.op(ops::ArgMax { axis: 0, keep_dims: false, last: false }, &[scores])?;
        let lowered = b.compute_unchecked(&[count], |k, i| {
            let winner = k.checked_index(k.load(winner, &[]), count);
            let corners = |at| [0, 1, 2, 3].map(|n: i64| k.load(boxes, &[at, n.into()]).widen());
            let overlap = overlap(corners(winner), corners(i[0]));
            let factor = (overlap * overlap * (-0.5 / k.load(sigma, &[]).widen())).exp();
            let score = (k.load(scores, i).widen() * factor).cast(dtype);
            k.condition(i[0].differs(winner)).select(score, f64::NEG_INFINITY)
        })?;
        let mut carried = vec![only_candidates(b, lowered)?];
        for (list, entry) in [(positions, winner), (taken, best)] {
            carried.push(b.compute_unchecked(&[limit], |k, i| {
                let old = k.load(list, i);
                k.condition(i[0].equals(trip)).select(k.load(entry, &[]).cast(old.dtype()), old)
            })?);
        }
        let again = is_candidate(b, best)?;
        Ok(LoopStep { again: b.read_condition(again)?, carried })
    })?;
    let kept = is_candidate(b, last[2])?;
    let kept = ops::nonzero_offsets(b, kept)?;
    last[1..].iter().map(|&list| ops::gather(b, list, kept, 0)).collect()
}

/// Suppresses within each class of each image, then keeps each image's best, padded with zeros.
fn combined(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [boxes, scores, _, _, overlap, least] = n.inputs()?;
    let ([images, count, classes], [_, _, kinds, _]) = (dims_of(b, scores)?, dims_of(b, boxes)?);
    require_dims(b, boxes, &[images, count, kinds, 4.into()])?;
    let (per_class, mut total) = (n.int(b, 2)?, n.int(b, 3)?);
    if n.flag("pad_per_class")? {
        total = total.minimum(per_class * classes);
    }
    // Each class may have its own boxes, so each is treated as an image.
    let boxes = ops::swap_axes(b, boxes, 1, 2)?;
    let boxes = ops::expand(b, boxes, &[images, classes, count, 4.into()])?;
    let scores = ops::swap_axes(b, scores, 1, 2)?;
    let by_class = b.reshape(scores, &[images * classes, 1.into(), count])?;
    let class_boxes = ops::flatten(b, boxes, 0..2)?;
    let taken =
        ops::non_max_suppression(b, class_boxes, by_class, per_class, overlap, Some(least))?;
    let taken_scores = b.op(ops::GatherNd { batch_dims: 0 }, &[by_class, taken])?;
    let none = ops::fill(b, b.dtype(scores)?, f64::NEG_INFINITY, &b.dims(by_class)?)?;
    let survivors = b.op(ops::ScatterNd { combine: None }, &[none, taken, taken_scores])?;
    let survivors = b.reshape(survivors, &[images, classes * count])?;
    let top = ops::TopK { axis: 1, k: b.simplify(total.minimum(classes * count)), largest: true };
    let [best, places] = tensmith_ir::arity(&b.apply(Arc::new(top), &[survivors])?)?;

    let clips = n.get_or("clip_boxes", true)?;
    let boxes = ops::flatten(b, boxes, 1..3)?;
    let corners = b.op(ops::Gather { axis: 1, batch_dims: 1 }, &[boxes, places])?;
    let corners = ops::map(b, &[corners], |_, v| if clips { v[0].max(0).min(1) } else { v[0] })?;
    let labels =
        ops::map(b, &[places], |k, v| (v[0] / k.index(count.maximum(1))).cast(DType::F32))?;
    let is_valid = ops::map(b, &[best], |_, v| v[0].gt(f64::NEG_INFINITY))?;
    let mut results = Vec::new();
    for found in [corners, best, labels] {
        results.push(
            b.compute_unchecked(&super::replaced(&b.dims(found)?, 1, total), |k, i| {
                k.load_or_zero(is_valid, &i[..2]).select(k.load_or_zero(found, i), 0)
            })?,
        );
    }
    let valid = ops::cast(b, is_valid, DType::I32)?;
    results.push(ops::reduce(b, ops::ReduceKind::Sum, valid, &[1], false)?);
    Ok(results)
}
