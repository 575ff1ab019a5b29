//! Views of consecutive pieces. A graph names each piece, so their number is fixed.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::Span;
use tensmith_ops::check::dims_of_ranks;

use super::{Output, Row, view::select, views};
use crate::argument::{Arg, TensorArg};
use crate::node::Node;
use crate::step::Step;

pub(super) const ROWS: &[Row] = &[
    views("split unsafe_split split_with_sizes unsafe_split_with_sizes", |b, n| {
        let (axis, dim) = axis_and_dim(b, n)?;
        let Arg::List(_) = n.at(1)? else { return even_pieces(b, n, axis, n.at(1)?) };
        let sizes: Vec<Expr> = n.at(1)?;
        let total: Expr = sizes.iter().sum();
        b.require(
            total.equals(dim),
            "pieces of {} in all cannot split a dim of {}",
            &[total, dim],
        )?;
        let mut end = Expr::from(0);
        let span = |size: Expr| {
            end += size;
            Span::new(end - size, 1, size)
        };
        pieces(n, axis, sizes.into_iter().map(span))
    }),
    views("chunk unsafe_chunk", |b, n| {
        let (axis, dim) = axis_and_dim(b, n)?;
        even_pieces(b, n, axis, b.simplify(dim.ceil_div(n.get::<Expr>("chunks")?)))
    }),
    views("unbind", |b, n| {
        let ((axis, dim), x) = (axis_and_dim(b, n)?, n.at::<TensorArg<'_>>(0)?);
        require_count(b, n, dim)?;
        (0..n.result_count)
            .map(|at| Ok(Output::View(x, select(b, x.value, axis, at.into())?)))
            .collect()
    }),
    views("tensor_split", |b, n| tensor_split(b, n, axis_and_dim(b, n)?.0)),
    views("vsplit", |b, n| tensor_split(b, n, 0)),
    views("hsplit", |b, n| tensor_split(b, n, usize::from(b.rank(n.input()?)? > 1))),
    views("dsplit", |b, n| tensor_split(b, n, 2)),
];

fn axis_and_dim(b: &Builder, n: &Node<'_, '_>) -> Result<(usize, Expr)> {
    let axis = n.axis(b, "dim", n.input()?)?;
    Ok((axis, dims_of_ranks(b, n.input()?, 1..)?[axis]))
}

fn require_count(b: &mut Builder, n: &Node<'_, '_>, count: Expr) -> Result<()> {
    let message = "there are {} pieces, but the program was exported for {}";
    b.require(count.equals(n.result_count), message, &[count, n.result_count.into()])
}

fn pieces<'p>(
    n: &Node<'_, 'p>,
    axis: usize,
    spans: impl IntoIterator<Item = Span>,
) -> Result<Vec<Output<'p>>> {
    let x = n.at(0)?;
    Ok(spans.into_iter().map(|span| Output::View(x, vec![Step::Slice { axis, span }])).collect())
}

/// Pieces of `size`, and a last one with what is left.
fn even_pieces<'p>(
    b: &mut Builder,
    n: &Node<'_, 'p>,
    axis: usize,
    size: Expr,
) -> Result<Vec<Output<'p>>> {
    let dim = b.dims(n.input()?)?[axis];
    let last = n.result_count.checked_sub(1).ok_or_else(|| Error::invalid("it has no results"))?;
    let rest = b.simplify(dim - size * last);
    let fits = rest.less_eq(size).and(rest.greater(0).or(dim.equals(0)));
    let message = "pieces of {} do not split a dim of {} into the {} that were exported";
    b.require(fits, message, &[size, dim, n.result_count.into()])?;
    pieces(
        n,
        axis,
        (0..=last).map(|at| Span::new(size * at, 1, if at == last { rest } else { size })),
    )
}

/// Splits at the listed positions, or into a number of pieces of which the first are the longer.
fn tensor_split<'p>(b: &mut Builder, n: &Node<'_, 'p>, axis: usize) -> Result<Vec<Output<'p>>> {
    let dim = dims_of_ranks(b, n.input()?, axis + 1..)?[axis];
    let (numbers, is_list) = match n.at::<Value>(1) {
        Ok(tensor) => (b.read_ints(tensor)?, b.rank(tensor)? > 0),
        Err(_) => (n.at::<Vec<Expr>>(1)?, matches!(n.at(1)?, Arg::List(_))),
    };
    if let (&[count], false) = (&numbers[..], is_list) {
        require_count(b, n, count)?;
        let (size, longer) = (dim / n.result_count, dim % n.result_count);
        let span =
            |at: usize| Span::new(size * at + longer.minimum(at), 1, size + longer.greater(at));
        return pieces(n, axis, (0..n.result_count).map(span));
    }
    let bounds = [&[0.into()], &numbers[..], &[dim]].concat();
    let spans = bounds.windows(2).map(|pair| Span::clamped(b, dim, pair[0], pair[1], 1.into()));
    pieces(n, axis, spans.collect::<Result<Vec<_>>>()?)
}
