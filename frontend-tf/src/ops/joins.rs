//! Joining the strings along some axes, or those of each segment.

use tensmith_ir::{Builder, DType, ElementType, Error, Expr, Result, Value};
use tensmith_ops::check::{Takes, same_dims};
use tensmith_ops::{self as ops, SearchSorted, strings};

use super::ragged::splits_of;
use super::tokens::pieces;
use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] =
    &[row("ReduceJoin", along_axes), row("UnsortedSegmentJoin", by_segment)];

/// The axis that is named first varies fastest.
fn along_axes(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let dims = strings::dims(b, x)?;
    let axes = ops::normalize_axes(b, &n.constants(b, 1)?, dims.len())?;
    let kept: Vec<usize> = (0..dims.len()).filter(|axis| !axes.contains(axis)).collect();
    let order: Vec<usize> = kept.iter().chain(axes.iter().rev()).copied().collect();
    if order.len() != dims.len() {
        return Err(Error::invalid("it names an axis twice"));
    }
    let count = |axes: &[usize]| axes.iter().map(|&axis| dims[axis]).product::<Expr>();
    let (rows, length) = (count(&kept), count(&axes));
    let words = strings::moved(b, [x], |b, [x]| ops::transpose(b, x, &order))?;
    let words = strings::reshape(b, words, &[rows * length])?;
    let splits = b.compute_unchecked(&[rows + 1], |k, i| k.index(i[0] * length))?;
    let keeps_dims = n.flag("keep_dims")?;
    let result_dim = |(axis, &dim): (usize, &Expr)| match axes.contains(&axis) {
        true => keeps_dims.then_some(Expr::from(1)),
        false => Some(dim),
    };
    let result: Vec<Expr> = dims.iter().enumerate().filter_map(result_dim).collect();
    join_rows(b, n, [words, splits], &result)
}

fn by_segment(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([x, ids, _], segments) = (n.inputs()?, n.int(b, 2)?);
    Takes::Integers.check(b, &[ids])?;
    b.require(segments.greater_eq(0), "there cannot be {} segments", &[segments])?;
    let (dims, id_dims) = (strings::dims(b, x)?, b.dims(ids)?);
    let (outer, inner) = dims.split_at(id_dims.len().min(dims.len()));
    same_dims(b, "the ids' dims and the strings' first ones", &id_dims, outer)?;
    let (count, width) = (outer.iter().product::<Expr>(), inner.iter().product::<Expr>());
    let total = count * width;

    // A stable sort brings together the words of each string of the result.
    let ids = b.reshape(ids, &[count])?;
    let targets = b.compute_unchecked(&[count, width], |k, i| {
        let segment = k.index(k.checked_index(k.load(ids, &i[..1]), segments));
        segment * k.index(width) + k.index(i[1])
    })?;
    let targets = b.reshape(targets, &[total])?;
    let (targets, order) = ops::sort(b, targets, 0, false)?;
    let numbers = ops::iota(b, segments * width + 1)?;
    let splits = b.op(SearchSorted { right: false }, &[targets, numbers])?;
    let (words, empty) = (strings::take(b, x, order)?, strings::constant(b, &[], [""])?);

    // TensorFlow adds a separator only after some text, so empty words at the start vanish.
    let is_empty = strings::equal(b, words, empty)?;
    let has_text = ops::map(b, &[is_empty], |_, v| (!v[0]).cast(DType::I64))?;
    let texts_before = splits_of(b, has_text)?;
    let starts = ops::gather(b, splits, targets, 0)?;
    let before_start = ops::gather(b, texts_before, starts, 0)?;
    let is_kept = b.compute_unchecked(&[total], |k, i| {
        k.load(texts_before, &[i[0] + 1]).gt(k.load(before_start, i))
    })?;
    let kept = ops::nonzero_offsets(b, is_kept)?;
    let words = strings::take(b, words, kept)?;
    let splits = b.op(SearchSorted { right: false }, &[kept, splits])?;
    join_rows(b, n, [words, splits], &[&[segments][..], inner].concat())
}

/// One string for each row of words, in the shape `dims`.
fn join_rows(
    b: &mut Builder,
    n: &Node<'_>,
    [words, splits]: [Value; 2],
    dims: &[Expr],
) -> Result<Value> {
    let marks: [&[u8]; 3] = [n.get_or::<&[u8]>("separator", b"")?, &[], &[]];
    let (marks, rows) = (strings::constant(b, &[3], marks)?, dims.iter().product::<Expr>());
    // With no widths, every row is too short, and so is one n-gram unless it is empty.
    let (inputs, ints) = ([words, splits, marks], [Expr::from(0), Expr::from(1)]);
    let call = ("strings.ngrams", &inputs[..], &ints[..]);
    let (joined, places) = pieces(b, call, ElementType::String, rows)?;
    strings::moved(b, [joined], |b, [positions]| {
        let chosen = b.compute_unchecked(&[rows], |k, i| {
            let (place, next) = (k.load(places, i), k.load(places, &[i[0] + 1]));
            place.lt(next).select(k.load_or_zero(positions, &[k.unchecked_index(place)]), 0)
        })?;
        b.reshape(chosen, dims)
    })
}
