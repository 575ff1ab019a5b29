//! Reductions over the rows that share an id, and counts.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::{self as ops, reduce_segments};

use super::{Row, dims_of, row};
use crate::node::Node;

const GRADIENT_HINT: &[&str] = &["sparse_gradient"];

pub(super) const ROWS: &[Row] = &[
    row("SegmentMax", |b, n| sorted(b, n, Total::Extreme(Reduction::Max))),
    row("SegmentMean", |b, n| sorted(b, n, Total::Mean)),
    row("SegmentMin", |b, n| sorted(b, n, Total::Extreme(Reduction::Min))),
    row("SegmentProd", |b, n| sorted(b, n, Total::Product)),
    row("SegmentSum", |b, n| sorted(b, n, Total::Sum)),
    row("SparseSegmentMean", |b, n| sparse(b, n, Total::Mean)).ignoring(GRADIENT_HINT),
    row("SparseSegmentSqrtN", |b, n| sparse(b, n, Total::OverRoot)).ignoring(GRADIENT_HINT),
    row("SparseSegmentSum", |b, n| sparse(b, n, Total::Sum)).ignoring(GRADIENT_HINT),
    row("SparseSegmentMeanWithNumSegments", |b, n| sparse(b, n, Total::Mean))
        .ignoring(GRADIENT_HINT),
    row("SparseSegmentSqrtNWithNumSegments", |b, n| sparse(b, n, Total::OverRoot))
        .ignoring(GRADIENT_HINT),
    row("SparseSegmentSumWithNumSegments", |b, n| sparse(b, n, Total::Sum)).ignoring(GRADIENT_HINT),
    row("UnsortedSegmentMax", |b, n| unsorted(b, n, Reduction::Max)),
    row("UnsortedSegmentMin", |b, n| unsorted(b, n, Reduction::Min)),
    row("UnsortedSegmentProd", |b, n| unsorted(b, n, Reduction::Product)),
    row("UnsortedSegmentSum", |b, n| unsorted(b, n, Reduction::Sum)),
    row("Bincount", |b, n| bincount(b, n, 0, None)),
    row("DenseBincount", |b, n| {
        let Ok([count, _]) = dims_of(b, n.input(0)?) else { return bincount(b, n, 0, None) };
        let ids = b.compute_unchecked(&b.dims(n.input(0)?)?, |k, i| k.index(i[0]))?;
        bincount(b, n, 0, Some((ids, count)))
    }),
    row("RaggedBincount", |b, n| {
        let [length] = dims_of(b, n.input(1)?)?;
        let rows = super::ragged::row_ids(b, n.input(0)?, length)?;
        bincount(b, n, 1, Some(rows))
    }),
];

/// What a segment of sorted ids gives. An empty one gives 0, or 1 as a product.
#[derive(Clone, Copy)]
enum Total {
    Sum,
    Product,
    Extreme(Reduction),
    Mean,
    /// The sum over the root of the number of rows.
    OverRoot,
}

/// An empty segment's extreme is the opposite finite one.
fn unsorted(b: &mut Builder, n: &Node<'_>, kind: Reduction) -> Result<Value> {
    let (x, count) = (n.input(0)?, n.int(b, 2)?);
    let dtype = b.dtype(x)?;
    let largest = if dtype.is_float() { ops::largest_finite(dtype) } else { f64::INFINITY };
    let initial = match kind {
        Reduction::Max => -largest,
        Reduction::Min => largest,
        _ => dtype.decode(kind.identity(dtype)),
    };
    reduce_segments(b, kind, initial, [x, n.input(1)?], count)
}

fn sorted(b: &mut Builder, n: &Node<'_>, total: Total) -> Result<Value> {
    totals(b, total, n.inputs()?, None)
}

fn sparse(b: &mut Builder, n: &Node<'_>, total: Total) -> Result<Value> {
    let indices = ops::non_negative_indices(b, n.input(1)?)?;
    let rows = ops::gather(b, n.input(0)?, indices, 0)?;
    let count = (n.items.len() > 3).then(|| n.int(b, 3)).transpose()?;
    totals(b, total, [rows, n.input(2)?], count)
}

/// One more than the largest of `ids`, or 0 if there are none.
pub(super) fn id_count(b: &mut Builder, ids: Value) -> Result<Expr> {
    let largest =
        b.reduce_unchecked(Reduction::Max, &[], &b.dims(ids)?, |k, _, r| k.load(ids, r))?;
    Ok(b.read_int(largest)?.maximum(-1) + 1)
}

fn totals(
    b: &mut Builder,
    total: Total,
    [x, ids]: [Value; 2],
    count: Option<Expr>,
) -> Result<Value> {
    let ids = ops::non_negative_indices(b, ids)?;
    let (dtype, rows) = (b.dtype(x)?, dims_of::<1>(b, ids)?);
    let count = count.map_or_else(|| id_count(b, ids), Ok)?;
    let kind = match total {
        Total::Product => Reduction::Product,
        Total::Extreme(kind) => kind,
        _ => Reduction::Sum,
    };
    let combined = reduce_segments(b, kind, dtype.decode(kind.identity(dtype)), [x, ids], count)?;
    if matches!(total, Total::Sum | Total::Product) {
        return Ok(combined);
    }
    let ones = ops::fill(b, DType::I64, 1.0, &rows)?;
    let sizes = reduce_segments(b, Reduction::Sum, 0.0, [ones, ids], count)?;
    b.compute_unchecked(&b.dims(combined)?, |k, i| {
        let (combined, size) = (k.load(combined, i).widen(), k.load(sizes, &i[..1]));
        let divisor = size.max(1).cast(combined.dtype());
        let result = match total {
            Total::Mean => combined / divisor,
            Total::OverRoot => combined / divisor.sqrt(),
            _ => size.gt(0).select(combined, 0),
        };
        result.cast(dtype)
    })
}

/// The values are the input `first`, and those of `size` or more are dropped. Weights without
/// elements stand for ones. `rows` has each value's row, and how many there are.
fn bincount(
    b: &mut Builder,
    n: &Node<'_>,
    first: usize,
    rows: Option<(Value, Expr)>,
) -> Result<Value> {
    let (values, size, weights) = (n.input(first)?, n.int(b, first + 1)?, n.input(first + 2)?);
    let (dims, dtype) = (b.dims(values)?, b.dtype(weights)?);
    let is_binary = n.flag("binary_output")?;
    let counts_ones = b.tensor(weights)?.elements().equals(0).or(is_binary);
    let weights = b.branch(counts_ones, &mut |b, counts_ones| {
        Ok(vec![if counts_ones {
            ops::fill(b, dtype, 1.0, &dims)?
        } else {
            b.reshape(weights, &dims)?
        }])
    })?[0];
    let values = ops::non_negative_indices(b, values)?;
    let bins = b.compute_unchecked(&dims, |k, i| {
        let value = k.load(values, i).cast(DType::I64);
        let bin = rows.map_or(value, |(ids, _)| k.load(ids, i) * k.index(size) + value);
        value.lt(k.index(size)).select(bin, -1)
    })?;
    let kind = if is_binary { Reduction::Max } else { Reduction::Sum };
    let shape: Vec<Expr> = rows.map(|(_, count)| count).into_iter().chain([size]).collect();
    let counts = reduce_segments(b, kind, 0.0, [weights, bins], shape.iter().product())?;
    b.reshape(counts, &shape)
}
