//! The steps that views are made of, each with how to read through it and write back.

use tensmith_ir::{Builder, DType, Expr, Result, Value, symbols};
use tensmith_ops::complex::Numbers;
use tensmith_ops::{self as ops, Span};

/// One way to look at a tensor's elements.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// One of the dims may be -1.
    Reshape(Vec<Expr>),
    Permute(Vec<usize>),
    Slice {
        axis: usize,
        span: Span,
    },
    Bitcast(DType),
    /// Of pairs.
    Conjugate,
    Negate,
    Expand(Vec<Expr>),
    /// The elements at `index`, which is written in the view's [`symbols::axis`] and stays inside.
    Indexed {
        dims: Vec<Expr>,
        index: Vec<Expr>,
    },
}

impl Step {
    /// A window into a vector.
    pub fn strided(dims: Vec<Expr>, strides: &[Expr], offset: Expr) -> Self {
        let moves = strides.iter().take(dims.len()).enumerate();
        let moves = moves.map(|(axis, stride)| symbols::axis(axis) * stride);
        Self::Indexed { index: vec![offset + moves.sum::<Expr>()], dims }
    }

    /// The view of `x`.
    pub fn read(&self, b: &mut Builder, x: Value) -> Result<Value> {
        match self {
            Self::Reshape(dims) => ops::reshape(b, x, dims),
            Self::Permute(order) => ops::transpose(b, x, order),
            Self::Slice { axis, span } => ops::slice_spans(b, x, &spans(b, x, *axis, *span)?),
            Self::Bitcast(to) => b.op(ops::Bitcast { to: *to }, &[x]),
            Self::Conjugate => Ok(Numbers::Complex(x).conjugate(b)?.value()),
            Self::Negate => b.op(ops::Neg, &[x]),
            Self::Expand(dims) => ops::expand(b, x, dims),
            Self::Indexed { dims, index } => b.compute_unchecked(dims, |k, _| k.load(x, index)),
        }
    }

    /// `x` after its view has become `view`.
    fn write(&self, b: &mut Builder, x: Value, view: Value) -> Result<Value> {
        match self {
            Self::Reshape(_) => b.reshape(view, &b.dims(x)?),
            Self::Permute(order) => ops::transpose(b, view, &inverse(order)),
            Self::Slice { axis, span } => ops::write_slice(b, x, &spans(b, x, *axis, *span)?, view),
            Self::Bitcast(_) => b.op(ops::Bitcast { to: b.dtype(x)? }, &[view]),
            Self::Conjugate | Self::Negate => self.read(b, view),
            Self::Expand(_) | Self::Indexed { .. } => {
                scatter(b, x, std::slice::from_ref(self), view)
            }
        }
    }

    pub fn flips_signs(&self) -> bool {
        matches!(self, Self::Conjugate | Self::Negate)
    }

    /// Whether an element may appear twice. A later step may then write only one of the two.
    pub fn may_repeat_elements(&self) -> bool {
        matches!(self, Self::Expand(_) | Self::Indexed { .. })
    }
}

/// The order that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut axes: Vec<usize> = (0..order.len()).collect();
    axes.sort_by_key(|&axis| order[axis]);
    axes
}

fn spans(b: &Builder, x: Value, axis: usize, span: Span) -> Result<Vec<Span>> {
    let dims = b.dims(x)?.into_iter().enumerate();
    Ok(dims.map(|(n, dim)| if n == axis { span } else { Span::whole(dim) }).collect())
}

/// The view that `steps` give of `base`.
pub(crate) fn read(b: &mut Builder, base: Value, steps: &[Step]) -> Result<Value> {
    steps.iter().try_fold(base, |x, step| step.read(b, x))
}

/// `base` after the view that `steps` give of it has become `view`.
pub(crate) fn write(b: &mut Builder, base: Value, steps: &[Step], view: Value) -> Result<Value> {
    let undone = steps.iter().position(Step::may_repeat_elements).unwrap_or(steps.len());
    let (undone, scattered) = steps.split_at(undone);
    let mut sources = vec![base];
    for step in undone {
        sources.push(step.read(b, sources[sources.len() - 1])?);
    }
    let mut updated = match scattered {
        [] => view,
        _ => scatter(b, sources[undone.len()], scattered, view)?,
    };
    for (step, &source) in undone.iter().zip(&sources).rev() {
        updated = step.write(b, source, updated)?;
    }
    Ok(updated)
}

/// Any view can be written back: the same view of the elements' offsets says where each belongs.
fn scatter(b: &mut Builder, base: Value, steps: &[Step], view: Value) -> Result<Value> {
    let (dims, count) = (b.dims(base)?, b.tensor(base)?.elements());
    let offsets = ops::iota(b, count)?;
    let mut offsets = b.reshape(offsets, &dims)?;
    let mut view = view;
    for step in steps {
        match step {
            Step::Bitcast(_) => view = b.op(ops::Bitcast { to: b.dtype(base)? }, &[view])?,
            _ if step.flips_signs() => {}
            _ => offsets = step.read(b, offsets)?,
        }
    }
    if steps.iter().any(Step::flips_signs) {
        let ones = ops::fill(b, b.dtype(base)?, 1.0, &dims)?;
        let signs = read(b, ones, steps)?;
        view = b.op(ops::Mul, &[view, signs])?;
    }
    let [base, offsets, view] = [base, offsets, view].map(|x| ops::reshape(b, x, &[(-1).into()]));
    let updated =
        b.op(ops::ScatterElements { axis: 0, combine: None }, &[base?, offsets?, view?])?;
    b.reshape(updated, &dims)
}
