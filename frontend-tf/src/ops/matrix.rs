//! Bands and diagonals of the matrices in the last two axes.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::{self as ops, Trilu};

use super::{Row, require_dims, row};
use crate::node::Node;

/// How several diagonals are packed, which does not matter to one.
const PACKING: &[&str] = &["align"];

pub(super) const ROWS: &[Row] = &[
    row("MatrixBandPart", band_part).ignoring(&["Tindex"]),
    row("MatrixDiag", diag),
    row("MatrixDiagV2", diag),
    row("MatrixDiagV3", diag).ignoring(PACKING),
    row("MatrixDiagPart", diag_part),
    row("MatrixDiagPartV2", diag_part),
    row("MatrixDiagPartV3", diag_part).ignoring(PACKING),
    row("MatrixSetDiag", set_diag),
    row("MatrixSetDiagV2", set_diag),
    row("MatrixSetDiagV3", set_diag).ignoring(PACKING),
];

/// The batch's dims, the rows and the columns.
fn matrices(b: &Builder, x: Value) -> Result<(Vec<Expr>, Expr, Expr)> {
    match &b.dims(x)?[..] {
        [batch @ .., rows, columns] => Ok((batch.to_vec(), *rows, *columns)),
        _ => Err(Error::invalid(format!("expected matrices, found {}", b.ty(x)))),
    }
}

/// A negative limit keeps the whole of its side.
fn band_part(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let mut x = n.input(0)?;
    let (_, rows, columns) = matrices(b, x)?;
    for (position, upper, dim) in [(1, true, rows), (2, false, columns)] {
        let limit = n.int(b, position)?;
        b.require(limit.less_eq(dim), "a band of {} is wider than a dim of {}", &[limit, dim])?;
        if !b.holds(limit.less(0)) {
            let reach = b.simplify(limit.less(0).select(dim, limit));
            x = b.op(Trilu { upper, diagonal: if upper { -reach } else { reach } }, &[x])?;
        }
    }
    Ok(x)
}

/// The diagonal, as `column - row`, that an optional input names.
fn offset(b: &mut Builder, n: &Node<'_>, position: usize) -> Result<Expr> {
    if n.items.len() <= position {
        return Ok(0.into());
    }
    match n.ints(b, position)?[..] {
        [only] => Ok(only),
        [first, last] if first == last => Ok(first),
        _ => Err(Error::unsupported("only one diagonal at a time is supported")),
    }
}

fn diagonal_length(rows: Expr, columns: Expr, offset: Expr) -> Expr {
    (rows + offset.minimum(0)).minimum(columns - offset.maximum(0))
}

fn diag(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (diagonal, offset) = (n.input(0)?, offset(b, n, 1)?);
    let mut dims = b.dims(diagonal)?;
    let length = dims.pop().ok_or_else(|| Error::invalid("a diagonal cannot be a scalar"))?;
    let (rows, columns, padding) = match n.items.len() {
        1 => ((-1).into(), (-1).into(), b.number(b.dtype(diagonal)?, 0.0)?),
        _ => (n.int(b, 2)?, n.int(b, 3)?, n.input(4)?),
    };
    // With neither size given the matrix is square; otherwise a missing one is the least that fits.
    let is_square = rows.less(0).and(columns.less(0));
    for (size, least) in [(rows, length - offset.minimum(0)), (columns, length + offset.maximum(0))]
    {
        dims.push(is_square.select(length + offset.abs(), size.less(0).select(least, size)));
    }
    let background = ops::expand(b, padding, &dims)?;
    with_diagonal(b, background, diagonal, offset)
}

fn set_diag(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let offset = offset(b, n, 2)?;
    with_diagonal(b, n.input(0)?, n.input(1)?, offset)
}

fn with_diagonal(b: &mut Builder, x: Value, diagonal: Value, offset: Expr) -> Result<Value> {
    let (batch, rows, columns) = matrices(b, x)?;
    require_dims(b, diagonal, &[&batch[..], &[diagonal_length(rows, columns, offset)]].concat())?;
    b.compute(&b.dims(x)?, |k, i| {
        let (outer, at) = i.split_at(batch.len());
        let element = k.load_or_zero(diagonal, &[outer, &[at[0] + offset.minimum(0)]].concat());
        k.condition((at[1] - at[0]).equals(offset)).select(element, k.load(x, i))
    })
}

fn diag_part(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, offset) = (n.input(0)?, offset(b, n, 1)?);
    let (batch, rows, columns) = matrices(b, x)?;
    b.compute(&[&batch[..], &[diagonal_length(rows, columns, offset)]].concat(), |k, i| {
        let (outer, at) = i.split_at(batch.len());
        k.load(x, &[outer, &[at[0] - offset.minimum(0), at[0] + offset.maximum(0)]].concat())
    })
}
