//! Sorting and searching.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, UniqueOrder};

use super::{Row, along, flat, many, one, reduce, replaced};
use crate::node::Node;
use crate::promote::{Operand, result_type};

pub(super) const ROWS: &[Row] = &[
    many("sort", sort),
    one("argsort", |b, n| Ok(sort(b, n)?[1])),
    one("msort", |b, n| match n.input()? {
        x if b.rank(x)? == 0 => Ok(x),
        x => Ok(ops::sort(b, x, 0, false)?.0),
    }),
    many("topk", |b, n| {
        n.ignore(&["sorted"]);
        let (k, largest) = (n.get("k")?, n.get("largest")?);
        along(b, n, |b, x, axis| b.apply(std::sync::Arc::new(ops::TopK { axis, k, largest }), &[x]))
    }),
    many("kthvalue", |b, n| {
        along(b, n, |b, x, axis| {
            let (values, order) = ops::sort(b, x, axis, false)?;
            let at = n.get::<Expr>("k")? - 1;
            let [values, order] = [values, order].map(|x| ops::narrow(b, x, axis, at, 1));
            kept(b, n, [values?, order?], axis)
        })
    }),
    many("median nanmedian", |b, n| match n.has("dim") {
        true => along(b, n, |b, x, axis| median(b, n, x, axis)),
        false => flat(b, n.input()?).and_then(|x| median(b, n, x, 0)),
    }),
    many("mode", |b, n| along(b, n, |b, x, axis| mode(b, n, x, axis))),
    one("searchsorted", |b, n| {
        let mut sorted = n.input()?;
        if let Some(sorter) = n.get("sorter")? {
            let axis = dims_of_ranks(b, sorted, 1..)?.len() - 1;
            sorted = b.op(ops::GatherElements { axis }, &[sorted, sorter])?;
        }
        search(b, n, sorted, n.at(1)?)
    }),
    one("bucketize", |b, n| search(b, n, n.at(1)?, n.at(0)?)),
    one("isin", is_in),
    many("_unique _unique2 unique_dim", |b, n| unique(b, n, UniqueOrder::Sorted)),
    many("unique_consecutive unique_dim_consecutive", |b, n| {
        unique(b, n, UniqueOrder::Consecutive)
    }),
];

fn sort(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["stable"]);
    along(
        b,
        n,
        |b, x, axis| Ok(<[_; 2]>::from(ops::sort(b, x, axis, n.get("descending")?)?).into()),
    )
}

/// Results with one element along `axis`, which stays if `keepdim` says so.
fn kept(b: &mut Builder, n: &Node<'_, '_>, results: [Value; 2], axis: usize) -> Result<Vec<Value>> {
    let dropped = if n.get_or("keepdim", false)? { &[][..] } else { &[axis] };
    results.into_iter().map(|x| ops::squeeze(b, x, dropped)).collect()
}

/// The sorted elements and their positions, at one place in each row.
fn at_places(
    b: &mut Builder,
    sorted: (Value, Value),
    places: Value,
    axis: usize,
) -> Result<[Value; 2]> {
    let [values, order] =
        [sorted.0, sorted.1].map(|x| b.op(ops::GatherElements { axis }, &[x, places]));
    Ok([values?, order?])
}

/// How many elements of each row are not NaN. Sorting puts those first.
pub(super) fn count_numbers(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let present = ops::map(b, &[x], |_, x| (!x[0].is_nan()).cast(DType::I64))?;
    ops::reduce(b, ops::ReduceKind::Sum, present, &[axis], true)
}

/// The lower of the middle elements. `median` gives a row's first NaN, and `nanmedian` skips NaN.
fn median(b: &mut Builder, n: &Node<'_, '_>, x: Value, axis: usize) -> Result<Vec<Value>> {
    let (length, numbers) = (b.dims(x)?[axis], count_numbers(b, x, axis)?);
    let places = ops::map(b, &[numbers], |k, count| {
        let middle = (count[0] - 1).max(0) / 2;
        if n.name == "median" {
            count[0].lt(k.index(length)).select(count[0], middle)
        } else {
            middle
        }
    })?;
    let sorted = ops::sort(b, x, axis, false)?;
    at_places(b, sorted, places, axis).and_then(|results| kept(b, n, results, axis))
}

/// The smallest of the most frequent elements, and its last position.
fn mode(b: &mut Builder, n: &Node<'_, '_>, x: Value, axis: usize) -> Result<Vec<Value>> {
    let (dims, sorted) = (b.dims(x)?, ops::sort(b, x, axis, false)?);
    let starts = b.compute_unchecked(&dims, |k, i| {
        let previous = k.load_or_zero(sorted.0, &replaced(i, axis, i[axis] - 1));
        k.load(sorted.0, i).ne(previous).select(k.index(i[axis]), 0)
    })?;
    let starts = reduce::scan(b, starts, Reduction::Max, axis)?;
    let runs = b.compute_unchecked(&dims, |k, i| k.index(i[axis]) - k.load(starts, i))?;
    let places = b.op(ops::ArgMax { axis, keep_dims: true, last: false }, &[runs])?;
    at_places(b, sorted, places, axis).and_then(|results| kept(b, n, results, axis))
}

fn search(b: &mut Builder, n: &Node<'_, '_>, sorted: Value, values: Operand) -> Result<Value> {
    let right = n.get::<bool>("right")? | (n.get_or("side", "left")? == "right");
    let dtype = result_type(b, n, &[Operand::Tensor(sorted), values])?;
    let inputs = [ops::cast(b, sorted, dtype)?, values.tensor(b, dtype)?];
    let places = b.op(ops::SearchSorted { right }, &inputs)?;
    ops::cast(b, places, if n.get("out_int32")? { DType::I32 } else { DType::I64 })
}

fn is_in(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    n.ignore(&["assume_unique"]);
    let (operands, inverts) = (n.first::<Operand, 2>()?, n.get::<bool>("invert")?);
    let dtype = result_type(b, n, &operands)?;
    let (x, set) = (operands[0].tensor(b, dtype)?, operands[1].tensor(b, dtype)?);
    let set = flat(b, set).and_then(|set| ops::sort(b, set, 0, false))?.0;
    let places = b.op(ops::SearchSorted { right: false }, &[set, x])?;
    b.compute_unchecked(&b.dims(x)?, |k, i| {
        let at = [k.unchecked_index(k.load(places, i))];
        let found = k.condition(k.in_bounds(set, &at)) & k.load_or_zero(set, &at).eq(k.load(x, i));
        if inverts { !found } else { found }
    })
}

fn unique(b: &mut Builder, n: &Node<'_, '_>, order: UniqueOrder) -> Result<Vec<Value>> {
    n.ignore(&["sorted"]);
    let (x, has_axis) = (n.input()?, n.get::<Option<i64>>("dim")?.is_some());
    let (slices, axis) = if has_axis { (x, n.axis(b, "dim", x)?) } else { (flat(b, x)?, 0) };
    if b.rank(slices)? == 0 {
        return Err(Error::invalid("a tensor of rank 0 has no slices"));
    }
    let rank = b.rank(slices)?;
    if n.recorded.is_some_and(|recorded| recorded.sizes.len() != rank) {
        return Err(Error::unsupported(
            "PyTorch traced it with a wrong rank, as it does for a negative `dim`",
        )
        .with_remedy("in the model's source, count `dim` from the front"));
    }
    let found = ops::unique(b, slices, axis, order)?;
    let inverse = if has_axis { found.inverse } else { b.reshape(found.inverse, &b.dims(x)?)? };
    let none = ops::fill(b, DType::I64, 0.0, &[0.into()])?;
    // Along an axis, PyTorch finds everything whether it is asked to or not.
    let wanted = |name, result| {
        n.get_or(name, false).map(|wanted| if wanted || has_axis { result } else { none })
    };
    Ok(vec![
        found.values,
        wanted("return_inverse", inverse)?,
        wanted("return_counts", found.counts)?,
    ])
}
