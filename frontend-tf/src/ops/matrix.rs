//! Bands and diagonals of the matrices in the last two axes.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::{self as ops, Trilu};

use super::{Row, require_dims, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Diag", tensor_diag),
    row("DiagPart", tensor_diag_part),
    row("MatrixBandPart", band_part).ignoring(&["Tindex"]),
    row("MatrixDiag", diag),
    row("MatrixDiagV2", diag),
    row("MatrixDiagV3", diag),
    row("MatrixDiagPart", diag_part),
    row("MatrixDiagPartV2", diag_part),
    row("MatrixDiagPartV3", diag_part),
    row("MatrixSetDiag", set_diag),
    row("MatrixSetDiagV2", set_diag),
    row("MatrixSetDiagV3", set_diag),
];

/// The batch's dims, the rows and the columns.
fn matrices(b: &Builder, x: Value) -> Result<(Vec<Expr>, Expr, Expr)> {
    match &b.dims(x)?[..] {
        [batch @ .., rows, columns] => Ok((batch.to_vec(), *rows, *columns)),
        _ => Err(Error::invalid(format!("expected matrices, found {}", b.ty(x)))),
    }
}

/// A tensor of twice the rank, which is zero unless the two halves of an index are equal.
fn tensor_diag(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let dims = b.dims(x)?;
    b.compute_unchecked(&dims.repeat(2), |k, i| {
        let (first, second) = i.split_at(dims.len());
        k.load_if(x, first, Expr::all(first.iter().zip(second).map(|(a, &b)| a.equals(b))))
    })
}

fn tensor_diag_part(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let mut half = b.dims(x)?;
    half.truncate(half.len() / 2);
    require_dims(b, x, &half.repeat(2))?;
    b.compute_unchecked(&half, |k, i| k.load(x, &i.repeat(2)))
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

/// The diagonals from `lowest` to `highest`, as `column - row`. They are packed as the rows of a
/// matrix, the highest first, or as a vector if there is one.
struct Band {
    lowest: Expr,
    highest: Expr,
    is_single: bool,
    /// Whether the diagonals above and below the main one are padded at their start.
    aligns_right: [bool; 2],
}

impl Band {
    /// From an optional input.
    fn read(b: &mut Builder, n: &Node<'_>, position: usize) -> Result<Self> {
        let listed = if position < n.items.len() { n.ints(b, position)? } else { vec![0.into()] };
        let (&[lowest @ highest] | &[lowest, highest]) = &listed[..] else {
            return Err(Error::invalid("a band has one or two bounds"));
        };
        b.require(lowest.less_eq(highest), "a band cannot run from {} to {}", &[lowest, highest])?;
        let message = "a band of one diagonal would change the rank";
        let is_single = !b.decide(lowest.differs(highest), message)?;
        let alignments = [
            ("RIGHT_LEFT", [true, false]),
            ("LEFT_RIGHT", [false, true]),
            ("LEFT_LEFT", [false; 2]),
            ("RIGHT_RIGHT", [true; 2]),
        ];
        let aligns_right =
            if n.def.op.ends_with("V3") { n.choice("align", &alignments)? } else { [false; 2] };
        Ok(Self { lowest, highest, is_single, aligns_right })
    }

    /// The length of its longest diagonal.
    fn width(&self, rows: Expr, columns: Expr) -> Expr {
        (rows + self.highest.minimum(0)).minimum(columns - self.lowest.maximum(0))
    }

    /// The last dims of the packed diagonals, or the last indices into them.
    fn packed(&self, row: Expr, column: Expr) -> Vec<Expr> {
        if self.is_single { vec![column] } else { vec![row, column] }
    }

    fn packed_dims(&self, rows: Expr, columns: Expr) -> Vec<Expr> {
        self.packed(self.highest - self.lowest + 1, self.width(rows, columns))
    }

    /// The padding before a diagonal in its packed row.
    fn indent(&self, diagonal: Expr, rows: Expr, columns: Expr) -> Expr {
        let length = (rows + diagonal.minimum(0)).minimum(columns - diagonal.maximum(0));
        let [above, below] = self.aligns_right.map(|right| Expr::from(right && !self.is_single));
        diagonal.greater(0).select(above, below) * (self.width(rows, columns) - length)
    }

    /// `x` with the band's elements taken from `diagonals`.
    fn write(&self, b: &mut Builder, x: Value, diagonals: Value) -> Result<Value> {
        let (batch, rows, columns) = matrices(b, x)?;
        require_dims(b, diagonals, &[batch.clone(), self.packed_dims(rows, columns)].concat())?;
        b.compute_unchecked(&b.dims(x)?, |k, i| {
            let (outer, at) = i.split_at(batch.len());
            let (diagonal, along) = (at[1] - at[0], at[0].minimum(at[1]));
            let place =
                self.packed(self.highest - diagonal, along + self.indent(diagonal, rows, columns));
            let is_in_band = diagonal.greater_eq(self.lowest).and(diagonal.less_eq(self.highest));
            k.condition(is_in_band)
                .select(k.load_or_zero(diagonals, &[outer, &place].concat()), k.load(x, i))
        })
    }
}

fn diag(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (diagonals, band) = (n.input(0)?, Band::read(b, n, 1)?);
    let mut dims = b.dims(diagonals)?;
    let batch_rank = ops::normalize_axis(b, if band.is_single { -1 } else { -2 }, dims.len())?;
    let width = dims[dims.len() - 1];
    dims.truncate(batch_rank);
    let (rows, columns, padding) = match n.items.len() {
        1 => ((-1).into(), (-1).into(), b.number(b.dtype(diagonals)?, 0.0)?),
        _ => (n.int(b, 2)?, n.int(b, 3)?, n.input(4)?),
    };
    // With neither size given the matrix is square; otherwise a missing one is the least that fits.
    let least = [width - band.highest.minimum(0), width + band.lowest.maximum(0)];
    let is_square = rows.less(0).and(columns.less(0));
    for (size, own_least) in [rows, columns].into_iter().zip(least) {
        let size = size.less(0).select(own_least, size);
        dims.push(b.simplify(is_square.select(least[0].maximum(least[1]), size)));
    }
    let background = ops::expand(b, padding, &dims)?;
    band.write(b, background, diagonals)
}

fn set_diag(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    Band::read(b, n, 2)?.write(b, n.input(0)?, n.input(1)?)
}

fn diag_part(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (x, band) = (n.input(0)?, Band::read(b, n, 1)?);
    let (batch, rows, columns) = matrices(b, x)?;
    let padding = if n.items.len() > 2 { n.input(2)? } else { b.number(b.dtype(x)?, 0.0)? };
    b.compute_unchecked(&[batch.clone(), band.packed_dims(rows, columns)].concat(), |k, i| {
        let (outer, at) = i.split_at(batch.len());
        let diagonal = if band.is_single { band.highest } else { band.highest - at[0] };
        let along = at[at.len() - 1] - band.indent(diagonal, rows, columns);
        let place = [outer, &[along - diagonal.minimum(0), along + diagonal.maximum(0)]].concat();
        k.condition(k.in_bounds(x, &place)).select(k.load_or_zero(x, &place), k.load(padding, &[]))
    })
}
