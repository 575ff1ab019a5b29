//! Slices and splits.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::{self as ops, Span};

use super::{Row, output_count, row, several};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Slice", slice),
    row("StridedSlice", |b, n| {
        let x = n.input(0)?;
        let (spans, dims) = strided_spans(b, n, x)?;
        let part = ops::slice_spans(b, x, &spans)?;
        b.reshape(part, &dims)
    }),
    row("TensorStridedSliceUpdate", |b, n| {
        let x = n.input(0)?;
        let (spans, dims) = strided_spans(b, n, x)?;
        let update = ops::expand(b, n.input(4)?, &dims)?;
        let update =
            b.reshape(update, &spans.iter().map(|span| span.length()).collect::<Vec<_>>())?;
        ops::write_slice(b, x, &spans, update)
    }),
    several("Split", split),
    several("SplitV", split_by_sizes),
    several("Unpack", unpack),
];

fn slice(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, starts, sizes) = (n.input(0)?, n.ints(b, 1)?, n.ints(b, 2)?);
    let dims = b.dims(x)?;
    if starts.len() != dims.len() || sizes.len() != dims.len() {
        return Err(Error::invalid(format!("{} needs one start and size for each axis", b.ty(x))));
    }
    let length = |n: usize| b.simplify(sizes[n].equals(-1).select(dims[n] - starts[n], sizes[n]));
    let spans: Vec<Span> = (0..dims.len()).map(|n| Span::new(starts[n], 1, length(n))).collect();
    ops::slice_spans(b, x, &spans)
}

/// The span on each axis of `x` that NumPy's indexing takes, and the result's dims.
///
/// Bit `k` of each mask is about entry `k` of the bounds. An ellipsis overrides a new axis, which
/// overrides a shrunk one, which overrides the masks that leave out bounds.
fn strided_spans(b: &mut Builder, n: &Node<'_>, x: Value) -> Result<(Vec<Span>, Vec<Expr>)> {
    let (starts, ends, steps) = (n.ints(b, 1)?, n.ints(b, 2)?, n.ints(b, 3)?);
    let count = starts.len();
    if ends.len() != count || steps.len() != count || count > 32 {
        return Err(Error::invalid("the bounds and strides must have one length, of at most 32"));
    }
    let mask = |name| n.get_or(name, 0_i64).map(|mask| move |entry: usize| mask >> entry & 1 == 1);
    let (has_no_start, has_no_end) = (mask("begin_mask")?, mask("end_mask")?);
    let (is_ellipsis, is_new) = (mask("ellipsis_mask")?, mask("new_axis_mask")?);
    let is_shrunk = mask("shrink_axis_mask")?;
    let dims = b.dims(x)?;
    let named = (0..count).filter(|&entry| !is_ellipsis(entry) && !is_new(entry)).count();
    let Some(skipped) = dims.len().checked_sub(named) else {
        return Err(Error::invalid(format!("{named} axes are indexed in {}", b.ty(x))));
    };
    let ellipses = (0..count).filter(|&entry| is_ellipsis(entry)).count();
    if ellipses > 1 {
        return Err(Error::invalid("there is more than one ellipsis"));
    }
    let (mut spans, mut result) = (Vec::new(), Vec::new());
    // Without an ellipsis there is one at the end.
    for entry in 0..count + 1 - ellipses {
        if entry == count || is_ellipsis(entry) {
            let whole = &dims[spans.len()..][..skipped];
            spans.extend(whole.iter().copied().map(Span::whole));
            result.extend(whole);
        } else if is_new(entry) {
            result.push(1.into());
        } else if is_shrunk(entry) {
            let (index, dim) = (starts[entry], dims[spans.len()]);
            let exists = index.greater_eq(-dim).and(index.less(dim));
            b.require(exists, "index {} is out of range for a dim of {}", &[index, dim])?;
            spans.push(Span::new(b.simplify(index + dim * index.less(0)), 1, 1));
        } else {
            let (step, dim) = (steps[entry], dims[spans.len()]);
            let is_forward = b.simplify(step.greater(0));
            let start = if has_no_start(entry) { is_forward.select(0, dim) } else { starts[entry] };
            let end =
                if has_no_end(entry) { is_forward.select(dim, -dim - 1) } else { ends[entry] };
            let span = Span::clamped(b, dim, start, end, step)?;
            result.push(span.length());
            spans.push(span);
        }
    }
    Ok((spans, result))
}

fn split(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, count) = (n.input(1)?, output_count(n, "num_split")?);
    let axis = n.axis(b, 0, x)?;
    ops::split(b, x, axis, &vec![b.dims(x)?[axis] / count; count])
}

/// A size of -1 takes what the others leave.
fn split_by_sizes(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, sizes) = (n.input(0)?, n.ints(b, 1)?);
    let axis = n.axis(b, 2, x)?;
    if sizes.len() != output_count(n, "num_split")? {
        return Err(Error::invalid("the number of sizes is not \"num_split\""));
    }
    let rest = b.dims(x)?[axis] - sizes.iter().map(|size| size.maximum(0)).sum::<Expr>();
    let size = |&size: &Expr| b.simplify(size.equals(-1).select(rest, size));
    let sizes: Vec<Expr> = sizes.iter().map(size).collect();
    ops::split(b, x, axis, &sizes)
}

fn unpack(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, count) = (n.input(0)?, output_count(n, "num")?);
    let axis = ops::normalize_axis(b, n.get_or("axis", 0)?, b.rank(x)?)?;
    let dim = b.dims(x)?[axis];
    b.require(dim.equals(count), "cannot unpack a dim of {} into {}", &[dim, count.into()])?;
    (0..count).map(|index| ops::pick(b, x, axis, index)).collect()
}
