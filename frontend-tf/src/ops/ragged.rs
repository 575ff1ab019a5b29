//! Ragged tensors, each of which is its values and, for each ragged axis, how they fall into rows.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_with_axis};

use super::{Row, dims_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] =
    &[row("RaggedTensorToTensor", to_dense).ignoring(&["Tindex", "num_row_partition_tensors"])];

/// The row of each of `length` values, and how many rows there are. `splits` has where each row
/// starts, and where the last ends.
pub(super) fn row_ids(b: &mut Builder, splits: Value, length: Expr) -> Result<(Value, Expr)> {
    let (splits, count) = checked_splits(b, splits)?;
    let positions = ops::iota(b, length)?;
    let passed = b.op(ops::SearchSorted { right: true }, &[splits, positions])?;
    Ok((ops::map(b, &[passed], |k, v| k.index(k.checked_index(v[0] - 1, count)))?, count))
}

/// `splits` as `i64`, and how many rows they make.
pub(super) fn checked_splits(b: &mut Builder, splits: Value) -> Result<(Value, Expr)> {
    Takes::Integers.check(b, &[splits])?;
    let [length] = dims_of(b, splits)?;
    b.require(length.greater(0), "the splits of a ragged tensor are empty", &[])?;
    Ok((ops::cast(b, splits, DType::I64)?, length - 1))
}

/// The splits of rows that have these lengths.
pub(super) fn splits_of(b: &mut Builder, lengths: Value) -> Result<Value> {
    let [count] = dims_of(b, lengths)?;
    let shifted = b.compute_unchecked(&[count + 1], |k, i| k.load_or_zero(lengths, &[i[0] - 1]))?;
    b.op(ops::Scan { kind: Reduction::Sum, axis: 0, exclusive: false, reverse: false }, &[shifted])
}

/// The length of the longest row, or 0 if there is none.
fn longest_row(b: &mut Builder, splits: Value) -> Result<Value> {
    let longest =
        b.reduce_unchecked(Reduction::Max, &[], &[b.dims(splits)?[0] - 1], |k, _, r| {
            k.load(splits, &[r[0] + 1]) - k.load(splits, r)
        })?;
    ops::map(b, &[longest], |_, longest| longest[0].max(0))
}

/// The coordinates and the shape of the sparse matrix that has these rows of `length` values in all.
pub(super) fn to_sparse(b: &mut Builder, splits: Value, length: Expr) -> Result<[Value; 2]> {
    let ((ids, rows), longest) = (row_ids(b, splits, length)?, longest_row(b, splits)?);
    let starts = ops::gather(b, splits, ids, 0)?;
    let coordinates = b.compute_unchecked(&[length, 2.into()], |k, i| {
        let column = k.index(i[0]) - k.load(starts, &i[..1]);
        k.condition(i[1].equals(0)).select(k.load(ids, &i[..1]), column)
    })?;
    let shape = [b.ints(DType::I64, &[], &[rows])?, longest];
    Ok([coordinates, ops::stack(b, &shape, 0)?])
}

/// The splits of each ragged axis, and the number of the outermost rows.
fn partitions(b: &mut Builder, n: &Node<'_>) -> Result<(Vec<Value>, Expr)> {
    let kinds: Vec<&str> = n.required("row_partition_types")?;
    let (mut all, mut outermost) = (Vec::new(), None);
    // How many rows the next axis has, which its ids alone do not tell.
    let mut rows = None;
    for (position, kind) in (3..).zip(kinds) {
        let partition = n.input(position)?;
        let splits = match (kind, rows) {
            ("FIRST_DIM_SIZE", None) if all.is_empty() => {
                rows = Some(b.read_int(partition)?);
                continue;
            }
            ("ROW_SPLITS", _) => {
                let last = ops::pick(b, partition, 0, -1)?;
                rows = Some(b.read_int(last)?);
                partition
            }
            ("VALUE_ROWIDS", Some(count)) => {
                b.require(count.greater_eq(0), "there cannot be {} rows", &[count])?;
                rows = Some(dims_of::<1>(b, partition)?[0]);
                let operands = [ops::cast(b, partition, DType::I64)?, ops::iota(b, count + 1)?];
                b.op(ops::SearchSorted { right: false }, &operands)?
            }
            _ => return Err(Error::invalid(format!("a partition cannot be {kind:?} here"))),
        };
        let (splits, count) = checked_splits(b, splits)?;
        outermost.get_or_insert(count);
        all.push(splits);
    }
    Ok((all, outermost.ok_or_else(|| Error::invalid("it has no ragged axis"))?))
}

/// Pads or cuts each axis to the given shape. Where that has -1, the longest row decides.
fn to_dense(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let (values, default, (splits, rows)) = (n.input(1)?, n.input(2)?, partitions(b, n)?);
    Takes::Any.check(b, &[values, default])?;
    let own = dims_with_axis(b, values, 0)?;
    let rank = splits.len() + own.len();
    let given = if b.rank(n.input(0)?)? == 0 { vec![(-1).into(); rank] } else { n.ints(b, 0)? };
    ops::check::entries(b, "shape", &given, rank)?;
    let dim = |b: &Builder, axis: usize, own: Expr| {
        b.simplify(given[axis].less(0).select(own, given[axis]))
    };

    // For each place of the axes so far, the row or value that it holds, or -1.
    let mut dims = vec![dim(b, 0, rows)];
    let mut sources =
        b.compute_unchecked(&dims, |k, i| k.index(i[0].less(rows).select(i[0], -1)))?;
    for (axis, splits) in (1..).zip(splits) {
        let longest = match b.holds(given[axis].greater_eq(0)) {
            true => given[axis],
            false => longest_row(b, splits).and_then(|longest| b.read_int(longest))?.maximum(0),
        };
        dims.push(dim(b, axis, longest));
        sources = b.compute_unchecked(&dims, |k, i| {
            let row = k.load(sources, &i[..axis]);
            let [start, end] =
                [row, row + 1].map(|at| k.load_or_zero(splits, &[k.unchecked_index(at)]));
            let source = start + k.index(i[axis]);
            (row.ge(0) & source.lt(end)).select(source, -1)
        })?;
    }
    let outer = dims.len();
    dims.extend((outer..).zip(&own[1..]).map(|(axis, &own)| dim(b, axis, own)));
    let default = ops::expand(b, default, &dims)?;
    b.compute_unchecked(&dims, |k, i| {
        let source = k.load(sources, &i[..outer]);
        let checked = k.checked_index(source.max(-1) + 1, own[0] + 1) - 1;
        let at = [&[checked], &i[outer..]].concat();
        k.condition(k.in_bounds(values, &at))
            .select(k.load_or_zero(values, &at), k.load(default, i))
    })
}
