//! Evenly spaced parts of a tensor.

use tensmith_ir::arith::MAX_SIZE;
use tensmith_ir::{Builder, DType, Expr, Op, Result, Type, Value, arity, op};

use super::concat::are_too_many_to_add;
use crate::check::{dims_with_axis, entries, same_size};
use crate::{replaced, sequence};

op! {
    /// Takes, along each axis, `length` elements from `start` in steps of `step`.
    pub struct Slice = "slice" {
        /// The first position on each axis.
        starts: Vec<Expr>,
        /// The distance between positions, which may be negative.
        steps: Vec<Expr>,
        /// The result's dims.
        lengths: Vec<Expr>,
    }
}

impl Op for Slice {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dims = b.dims(x)?;
        entries(b, "starts", &self.starts, dims.len())?;
        entries(b, "steps", &self.steps, dims.len())?;
        entries(b, "lengths", &self.lengths, dims.len())?;
        let span = |n: usize| Span::new(self.starts[n], self.steps[n], self.lengths[n]);
        let spans: Vec<Span> = (0..dims.len()).map(span).collect();
        spans.iter().zip(dims).try_for_each(|(span, dim)| span.require_within(b, dim))?;
        Ok(vec![b.compute_unchecked(&self.lengths, |k, i| k.load(x, &positions(&spans, i)))?])
    }
}

/// **Unstable.** Evenly spaced positions along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: Expr,
    step: Expr,
    length: Expr,
}

impl Span {
    /// `length` positions from `start`, in steps of `step`.
    pub fn new(start: impl Into<Expr>, step: impl Into<Expr>, length: impl Into<Expr>) -> Self {
        Self { start: start.into(), step: step.into(), length: length.into() }
    }

    /// Every position of an axis of `dim`.
    pub fn whole(dim: Expr) -> Self {
        Self::new(0, 1, dim)
    }

    /// Python's `start:end:step` on an axis of `dim`: a negative bound counts from the end, and one
    /// that is out of range is clamped. `i64::MIN` and `i64::MAX` stand for bounds left out.
    pub fn clamped(b: &mut Builder, dim: Expr, start: Expr, end: Expr, step: Expr) -> Result<Self> {
        b.require(step.differs(0), "a slice's step must not be 0", &[])?;
        let step = b.simplify(step.clamped(-MAX_SIZE, MAX_SIZE));
        let backward = b.simplify(step.less(0));
        let (start, end) = (bound(b, start, dim, backward)?, bound(b, end, dim, backward)?);
        let distance = backward.select(start - end, end - start);
        let length = distance.ceil_div(step.abs()).maximum(0);
        Ok(Self::new(start, step, b.simplify(length)))
    }

    /// The first position.
    pub fn start(self) -> Expr {
        self.start
    }

    /// The distance between positions.
    pub fn step(self) -> Expr {
        self.step
    }

    /// The number of positions.
    pub fn length(self) -> Expr {
        self.length
    }

    pub(crate) fn require_within(self, b: &mut Builder, dim: Expr) -> Result<()> {
        let Self { start, step, length } = self;
        let last = start + (length - 1) * step;
        let inside = match step.as_const() {
            Some(1..) => start.greater_eq(0).and(last.less(dim)),
            Some(..=0) => last.greater_eq(0).and(start.less(dim)),
            _ => start.within(dim).and(last.within(dim)),
        };
        if b.holds(inside) {
            return Ok(());
        }
        let message = "{} elements from {} in steps of {} do not lie within a dim of {}";
        b.require(length.less_eq(0).or(inside), message, &[length, start, step, dim])
    }
}

/// The index that `index` into a slice stands for.
pub(crate) fn positions(spans: &[Span], index: &[Expr]) -> Vec<Expr> {
    spans.iter().zip(index).map(|(span, &at)| span.start + at * span.step).collect()
}

/// A slice's bound as a position: from 0 to `dim`, or one less at both ends going backward.
fn bound(b: &mut Builder, index: Expr, dim: Expr, backward: Expr) -> Result<Expr> {
    let (index, first, last) = (b.simplify(index), -backward, dim - backward);
    let position = match index.as_const() {
        Some(MAX_SIZE..) => last,
        Some(index) if index < -MAX_SIZE => first,
        // Exporters also write "to the end" in 32 bits. A check keeps the dim as simple as it was.
        Some(index) if index == i64::from(i32::MAX) && dim.as_const().is_none() => {
            b.require(last.less_eq(index), "a dim of {} is past a slice's 32-bit bound", &[dim])?;
            last
        }
        _ if b.holds(index.greater_eq(0)) => index.minimum(last),
        _ if b.holds(index.less(0)) => (index + dim).maximum(first),
        // Clamping comes first, so that nothing overflows.
        _ => (index.clamped(-dim - 1, dim) + dim * index.less(0)).clamped(first, last),
    };
    Ok(b.simplify(position))
}

/// **Unstable.** The part of `x` at one span for each axis.
pub fn slice_spans(b: &mut Builder, x: Value, spans: &[Span]) -> Result<Value> {
    let list = |part: fn(Span) -> Expr| spans.iter().copied().map(part).collect();
    let (starts, steps, lengths) = (list(Span::start), list(Span::step), list(Span::length));
    b.op(Slice { starts, steps, lengths }, &[x])
}

/// Spans that cover `x`, but for `span` along `axis`.
pub(crate) fn spans_along(b: &Builder, x: Value, axis: usize, span: Span) -> Result<Vec<Span>> {
    let mut spans: Vec<Span> = dims_with_axis(b, x, axis)?.into_iter().map(Span::whole).collect();
    spans[axis] = span;
    Ok(spans)
}

/// Python's `start:end:step` along `axis`; see [`Span::clamped`].
pub fn slice(
    b: &mut Builder,
    x: Value,
    axis: usize,
    start: impl Into<Expr>,
    end: impl Into<Expr>,
    step: impl Into<Expr>,
) -> Result<Value> {
    let dim = dims_with_axis(b, x, axis)?[axis];
    let span = Span::clamped(b, dim, start.into(), end.into(), step.into())?;
    slice_spans(b, x, &spans_along(b, x, axis, span)?)
}

/// `length` elements from `start` along `axis`, all of which must exist.
pub fn narrow(
    b: &mut Builder,
    x: Value,
    axis: usize,
    start: impl Into<Expr>,
    length: impl Into<Expr>,
) -> Result<Value> {
    slice_spans(b, x, &spans_along(b, x, axis, Span::new(start, 1, length))?)
}

/// The elements at `index` along `axis`, without that axis. A negative index counts from the end.
pub fn pick(b: &mut Builder, x: Value, axis: usize, index: impl Into<Expr>) -> Result<Value> {
    let (dim, index) = (dims_with_axis(b, x, axis)?[axis], index.into());
    let exists = index.greater_eq(-dim).and(index.less(dim));
    b.require(exists, "index {} is out of range for a dim of {}", &[index, dim])?;
    let part = narrow(b, x, axis, b.simplify(index + dim * index.less(0)), 1)?;
    crate::squeeze(b, part, &[axis])
}

/// `x` with the order of its elements reversed along `axes`.
pub fn flip(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let mut spans: Vec<Span> = b.dims(x)?.into_iter().map(Span::whole).collect();
    for &axis in axes {
        let dim = dims_with_axis(b, x, axis)?[axis];
        spans[axis] = Span::new(dim - 1, -1, dim);
    }
    slice_spans(b, x, &spans)
}

/// Consecutive pieces of `x` along `axis`, whose `sizes` must add up to its dim.
pub fn split(b: &mut Builder, x: Value, axis: usize, sizes: &[Expr]) -> Result<Vec<Value>> {
    let dims = dims_with_axis(b, x, axis)?;
    if are_too_many_to_add(sizes) {
        let list = b.ints(DType::I64, &[sizes.len()], sizes)?;
        let pieces = sequence::split(b, x, list, axis)?;
        let dtype = b.dtype(x)?;
        let piece = |(position, &size): (usize, &Expr)| {
            b.require(size.greater_eq(0), "a piece cannot have {} elements", &[size])?;
            let piece = sequence::at(b, pieces, position.into())?;
            b.match_cast(piece, Type::tensor(dtype, replaced(&dims, axis, size)))
        };
        return sizes.iter().enumerate().map(piece).collect();
    }
    let dim = dims[axis];
    same_size(b, "the sum of the pieces' sizes and the dim", sizes.iter().sum(), dim)?;
    let mut end = Expr::from(0);
    let piece = |&size: &Expr| {
        end += size;
        narrow(b, x, axis, end - size, size)
    };
    sizes.iter().map(piece).collect()
}
