//! Operators that always give a view, whatever the strides.

use tensmith_ir::{Builder, DType, Error, Expr, Proof, Result, Value, symbols};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, Span};

use super::{Output, Row, replaced, view, views};
use crate::argument::TensorArg;
use crate::node::{self, Node};
use crate::step::Step;

pub(super) const ROWS: &[Row] = &[
    view(
        "alias conj conj_physical _conj detach lift_fresh positive real resolve_conj resolve_neg",
        |_, _| Ok(Vec::new()),
    ),
    view("requires_grad", |_, n| {
        n.ignore(&["requires_grad"]);
        Ok(Vec::new())
    }),
    view("view _unsafe_view", |b, n| match n.get("dtype")? {
        Some(dtype) => reinterpret(b, n.input()?, dtype),
        None => Ok(vec![Step::Reshape(n.get("size")?)]),
    }),
    view("view_as", |b, n| Ok(vec![Step::Reshape(b.dims(n.get("other")?)?)])),
    view("unflatten", |b, n| {
        let (x, mut sizes) = (n.input()?, n.get::<Vec<Expr>>("sizes")?);
        let (mut dims, axis) = (dims_of_ranks(b, x, 1..)?, n.axis(b, "dim", x)?);
        let given: Expr = sizes.iter().filter(|size| !size.is(-1)).product();
        sizes.iter_mut().filter(|size| size.is(-1)).for_each(|size| *size = dims[axis] / given);
        dims.splice(axis..=axis, sizes);
        Ok(vec![Step::Reshape(dims)])
    }),
    view("squeeze", squeeze),
    view("unsqueeze", |b, n| {
        let mut dims = b.dims(n.input()?)?;
        dims.insert(node::axis(b, n.get("dim")?, dims.len() + 1)?, 1.into());
        Ok(vec![Step::Reshape(dims)])
    }),
    views("atleast_1d atleast_2d atleast_3d", |b, n| {
        let raise = |x: TensorArg<'_>| at_least(b, x.value, n.spatial_rank());
        let all = n.at::<Vec<TensorArg<'_>>>(0)?.into_iter();
        all.map(|x| Ok(Output::View(x, vec![Step::Reshape(raise(x)?)]))).collect()
    }),
    view("permute", |b, n| {
        let (order, rank) = (n.get::<Vec<i64>>("dims")?, b.rank(n.input()?)?);
        Ok(vec![Step::Permute(ops::normalize_axes(b, &order, rank)?)])
    }),
    view("transpose swapaxes swapdims", |b, n| swap(b, n.input()?, n.at(1)?, n.at(2)?)),
    view("t matrix_H", |b, n| swap(b, n.input()?, 0, -1)),
    view("mT mH adjoint", |b, n| swap(b, n.input()?, -2, -1)),
    view("numpy_T", |b, n| Ok(vec![Step::Permute((0..b.rank(n.input()?)?).rev().collect())])),
    view("movedim moveaxis", move_axes),
    view("select", |b, n| select(b, n.input()?, n.axis(b, "dim", n.input()?)?, n.get("index")?)),
    view("slice", |b, n| {
        let (dims, axis) = (dims_of_ranks(b, n.input()?, 1..)?, n.axis(b, "dim", n.input()?)?);
        let (start, end) = (n.get_or("start", 0.into())?, n.get_or("end", i64::MAX.into())?);
        let span = Span::clamped(b, dims[axis], start, end, n.get("step")?)?;
        Ok(vec![Step::Slice { axis, span }])
    }),
    view("narrow", |b, n| {
        let (dims, axis) = (dims_of_ranks(b, n.input()?, 1..)?, n.axis(b, "dim", n.input()?)?);
        let start = n.get("start").or_else(|_| b.read_int(n.get("start")?))?;
        let start = b.simplify(start + dims[axis] * start.less(0));
        Ok(vec![Step::Slice { axis, span: Span::new(start, 1, n.get::<Expr>("length")?) }])
    }),
    view("expand broadcast_to", |b, n| {
        let (dims, mut sizes) = (b.dims(n.input()?)?, n.get::<Vec<Expr>>("size")?);
        let kept = sizes.iter_mut().rev().zip(dims.iter().rev()).filter(|(size, _)| size.is(-1));
        kept.for_each(|(size, &dim)| *size = dim);
        expand(b, n.input()?, sizes)
    }),
    view("expand_as", |b, n| expand(b, n.input()?, b.dims(n.get("other")?)?)),
    views("broadcast_tensors", |b, n| {
        let (all, mut dims) = (n.at::<Vec<TensorArg<'_>>>(0)?, Vec::new());
        for x in &all {
            dims = ops::broadcast_dims(b, &dims, &b.dims(x.value)?)?;
        }
        all.into_iter().map(|x| Ok(Output::View(x, expand(b, x.value, dims.clone())?))).collect()
    }),
    views("meshgrid", meshgrid),
    view("diagonal linalg_diagonal", |b, n| {
        let (x, offset) = (n.input()?, n.get("offset")?);
        Ok(vec![diagonal(b, x, offset, [n.axis(b, "dim1", x)?, n.axis(b, "dim2", x)?])?])
    }),
    view("unfold", unfold),
];

fn reinterpret(b: &Builder, x: Value, dtype: DType) -> Result<Vec<Step>> {
    match b.dtype(x)? {
        own if own.size() == dtype.size() => Ok(vec![Step::Bitcast(dtype)]),
        own => Err(Error::unsupported(format!("cannot view {own} as {dtype}, of another width"))),
    }
}

/// The dims that `torch.atleast_1d` and its like give `x`.
pub(super) fn at_least(b: &Builder, x: Value, rank: usize) -> Result<Vec<Expr>> {
    let mut dims = b.dims(x)?;
    while dims.len() < rank {
        dims.insert(if dims.len() == 2 { 2 } else { 0 }, 1.into());
    }
    Ok(dims)
}

fn squeeze(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Step>> {
    let dims = b.dims(n.input()?)?;
    let named = n.get::<Option<Vec<i64>>>("dim")?;
    let named = named.map(|axes| ops::normalize_axes(b, &axes, dims.len().max(1))).transpose()?;
    let mut kept = Vec::new();
    for (axis, &dim) in dims.iter().enumerate() {
        if named.as_ref().is_none_or(|named| named.contains(&axis)) {
            if b.facts().prove(dim.equals(1)) == Proof::Yes {
                continue;
            }
            let message = "a dynamic dim is 1, so squeezing it gives another rank than the program \
                           was exported for; give it a larger size, or in the model's source name \
                           only the static dims in `squeeze`";
            b.require(dim.differs(1), message, &[])?;
        }
        kept.push(dim);
    }
    Ok(vec![Step::Reshape(kept)])
}

fn swap(b: &Builder, x: Value, first: i64, second: i64) -> Result<Vec<Step>> {
    let mut order: Vec<usize> = (0..b.rank(x)?).collect();
    if let rank @ 2.. = order.len() {
        order.swap(node::axis(b, first, rank)?, node::axis(b, second, rank)?);
    }
    Ok(vec![Step::Permute(order)])
}

fn move_axes(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Step>> {
    let rank = b.rank(n.input()?)?;
    let axes = |name| ops::normalize_axes(b, &n.get::<Vec<i64>>(name)?, rank.max(1));
    let (from, to) = (axes("source")?, axes("destination")?);
    let mut others = (0..rank).filter(|axis| !from.contains(axis));
    let source = |place| match to.iter().position(|&to| to == place) {
        Some(moved) => from.get(moved).copied(),
        None => others.next(),
    };
    Ok(vec![Step::Permute((0..rank).filter_map(source).collect())])
}

pub(super) fn select(b: &mut Builder, x: Value, axis: usize, index: Expr) -> Result<Vec<Step>> {
    let mut dims = dims_of_ranks(b, x, 1..)?;
    let dim = dims.remove(axis);
    let exists = index.greater_eq(-dim).and(index.less(dim));
    b.require(exists, "index {} is out of range for a dim of {}", &[index, dim])?;
    let span = Span::new(b.simplify(index + dim * index.less(0)), 1, 1);
    Ok(vec![Step::Slice { axis, span }, Step::Reshape(dims)])
}

fn expand(b: &Builder, x: Value, dims: Vec<Expr>) -> Result<Vec<Step>> {
    Ok(if b.dims(x)? == dims { Vec::new() } else { vec![Step::Expand(dims)] })
}

fn meshgrid<'p>(b: &mut Builder, n: &Node<'_, 'p>) -> Result<Vec<Output<'p>>> {
    let vectors: Vec<TensorArg<'p>> = n.at(0)?;
    let mut axes: Vec<usize> = (0..vectors.len()).collect();
    if n.get_or("indexing", "ij")? == "xy" && axes.len() > 1 {
        axes.swap(0, 1);
    }
    let length = |&axis: &usize| Ok(b.tensor(vectors[axis].value)?.elements());
    let dims = axes.iter().map(length).collect::<Result<Vec<Expr>>>()?;
    let grid = |(&x, &axis): (&TensorArg<'p>, &usize)| {
        let own = replaced(&vec![1.into(); dims.len()], axis, dims[axis]);
        Output::View(x, vec![Step::Reshape(own), Step::Expand(dims.clone())])
    };
    Ok(vectors.iter().zip(&axes).map(grid).collect())
}

/// The diagonal over two axes, as the view's last axis.
pub(super) fn diagonal(b: &Builder, x: Value, offset: Expr, axes: [usize; 2]) -> Result<Step> {
    let own = dims_of_ranks(b, x, 2..)?;
    if axes[0] == axes[1] {
        return Err(Error::invalid("a diagonal needs two different axes"));
    }
    let (row, column) = ((-offset).maximum(0), offset.maximum(0));
    let length = (own[axes[0]] - row).minimum(own[axes[1]] - column).maximum(0);
    let (mut dims, mut index) = (Vec::new(), Vec::new());
    for (axis, &dim) in own.iter().enumerate() {
        index.push(match axes.iter().position(|&other| other == axis) {
            Some(side) => symbols::axis(own.len() - 2) + [row, column][side],
            None => {
                dims.push(dim);
                symbols::axis(dims.len() - 1).into()
            }
        });
    }
    dims.push(b.simplify(length));
    Ok(Step::Indexed { dims, index })
}

fn unfold(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Step>> {
    let (x, size, step) = (n.input()?, n.get::<Expr>("size")?, n.get::<Expr>("step")?);
    let (own, axis) = (at_least(b, x, 1)?, n.axis(b, "dimension", x)?);
    let fits = Expr::all([size.greater_eq(0), size.less_eq(own[axis]), step.greater(0)]);
    b.require(fits, "cannot unfold {} into windows of {} every {}", &[own[axis], size, step])?;
    if b.rank(x)? == 0 {
        return Ok(vec![Step::Reshape(own), Step::Slice { axis, span: Span::whole(size) }]);
    }
    let mut index: Vec<Expr> = (0..own.len()).map(|n| symbols::axis(n).into()).collect();
    index[axis] = index[axis] * step + symbols::axis(own.len());
    let dims = [replaced(&own, axis, (own[axis] - size) / step + 1), vec![size]].concat();
    Ok(vec![Step::Indexed { dims, index }])
}
