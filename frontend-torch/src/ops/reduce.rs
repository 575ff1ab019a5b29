//! Sums, extremes and scans along axes.

use tensmith_ir::{Builder, DType, Expr, LoopStep, Reduction, Result, Value};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Output, Row, along, flat, many, math, one, replaced, views};
use crate::node::Node;
use crate::promote::{Rule, float_type};

pub(super) const ROWS: &[Row] = &[
    one("sum", |b, n| accumulated(b, n).and_then(|x| reduce(b, n, ReduceKind::Sum, x))),
    one("prod", |b, n| accumulated(b, n).and_then(|x| reduce(b, n, ReduceKind::Product, x))),
    one("mean", |b, n| accumulated(b, n).and_then(|x| reduce(b, n, ReduceKind::Mean, x))),
    one("nansum", |b, n| accumulated(b, n).and_then(|x| sum_without_nans(b, n, x))),
    one("nanmean", |b, n| {
        let x = accumulated(b, n)?;
        let present = ops::map(b, &[x], |_, x| (!x[0].is_nan()).cast(DType::I64))?;
        let parts = [sum_without_nans(b, n, x)?, reduce(b, n, ReduceKind::Sum, present)?];
        ops::map_wide(b, &parts, |_, v| v[0] / v[1].cast(v[0].dtype()))
    }),
    one("logsumexp special_logsumexp", |b, n| {
        let x = ops::cast(b, n.input()?, float_type(n, b.dtype(n.input()?)?))?;
        reduce(b, n, ReduceKind::LogSumExp, x)
    }),
    one("count_nonzero", |b, n| {
        let ones = ops::map(b, &[n.input()?], |_, x| x[0].ne(0).cast(DType::I64))?;
        reduce(b, n, ReduceKind::Sum, ones)
    }),
    one("any _is_any_true", |b, n| truth(b, n, ReduceKind::Any)),
    one("all _is_all_true", |b, n| truth(b, n, ReduceKind::All)),
    one("amax", |b, n| extreme(b, n, ReduceKind::Max)),
    one("amin", |b, n| extreme(b, n, ReduceKind::Min)),
    many("aminmax _aminmax", |b, n| {
        Ok(vec![extreme(b, n, ReduceKind::Min)?, extreme(b, n, ReduceKind::Max)?])
    }),
    one("argmax", |b, n| position(b, n, ReduceKind::Max)),
    one("argmin", |b, n| position(b, n, ReduceKind::Min)),
    many("max", |b, n| match n.has("other") {
        true => Ok(vec![Rule::Exact.op(b, n, ops::Max, &n.first::<_, 2>()?)?]),
        false => extreme_and_position(b, n, ReduceKind::Max),
    }),
    many("min", |b, n| match n.has("other") {
        true => Ok(vec![Rule::Exact.op(b, n, ops::Min, &n.first::<_, 2>()?)?]),
        false => extreme_and_position(b, n, ReduceKind::Min),
    }),
    views("sum_to_size", |b, n| {
        let sizes = n.get::<Vec<Expr>>("size")?;
        let own = b.dims(n.input()?)?;
        let is_same = Expr::all(own.iter().zip(&sizes).map(|(own, size)| own.equals(size)));
        if !own.is_empty() && own.len() == sizes.len() && b.holds(is_same) {
            return Ok(vec![Output::View(n.at(0)?, Vec::new())]);
        }
        let x = accumulated(b, n)?;
        let kept = |back: usize| sizes.iter().rev().nth(back).is_some_and(|size| !size.is(1));
        let rank = b.rank(x)?;
        let axes: Vec<usize> = (0..rank).filter(|axis| !kept(rank - 1 - axis)).collect();
        let total = ops::reduce(b, ReduceKind::Sum, x, &axes, true)?;
        Ok(vec![Output::Fresh(b.reshape(total, &sizes)?)])
    }),
    many("cumsum", |b, n| running(b, n, Reduction::Sum)),
    many("cumprod", |b, n| running(b, n, Reduction::Product)),
    many("cummax", |b, n| running_extreme(b, n, Reduction::Max)),
    many("cummin", |b, n| running_extreme(b, n, Reduction::Min)),
    many("logcumsumexp", |b, n| {
        along(b, n, |b, x, axis| Ok(vec![running_log_sum_exp(b, x, axis)?]))
    }),
];

/// The axes that the argument `dim` names. None, or an empty list, names them all.
pub(super) fn axes(b: &Builder, n: &Node<'_, '_>, x: Value) -> Result<Vec<usize>> {
    let (named, rank) = (n.get_or::<Vec<i64>>("dim", Vec::new())?, b.rank(x)?);
    let named = ops::normalize_axes(b, &named, rank.max(1))?;
    Ok(if named.is_empty() || rank == 0 { (0..rank).collect() } else { named })
}

/// Reduces `x` as the arguments `dim` and `keepdim` say.
pub(super) fn reduce(
    b: &mut Builder,
    n: &Node<'_, '_>,
    kind: ReduceKind,
    x: Value,
) -> Result<Value> {
    let kind = match (kind, b.dtype(x)?) {
        (ReduceKind::Sum, DType::Bool) => ReduceKind::Any,
        (ReduceKind::Product, DType::Bool) => ReduceKind::All,
        _ => kind,
    };
    ops::reduce(b, kind, x, &axes(b, n, x)?, n.get_or("keepdim", false)?)
}

pub(super) fn all_axes(b: &mut Builder, kind: ReduceKind, x: Value) -> Result<Value> {
    ops::reduce(b, kind, x, &(0..b.rank(x)?).collect::<Vec<_>>(), false)
}

/// The input in the result's dtype, which `dtype` or `out` may choose.
fn accumulated(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    ops::cast(b, n.input()?, n.result_dtype()?)
}

fn sum_without_nans(b: &mut Builder, n: &Node<'_, '_>, x: Value) -> Result<Value> {
    let numbers = ops::map(b, &[x], |_, x| (!x[0].is_nan()).select(x[0], 0))?;
    reduce(b, n, ReduceKind::Sum, numbers)
}

/// Unlike the other reductions, these take an empty list of axes at its word, and keep `u8`.
fn truth(b: &mut Builder, n: &Node<'_, '_>, kind: ReduceKind) -> Result<Value> {
    let (x, keeps) = (n.input()?, n.get_or("keepdim", false)?);
    let truth = match n.get::<Option<Vec<i64>>>("dim")? {
        Some(axes) if axes.is_empty() => ops::reduce(b, kind, x, &axes, keeps)?,
        _ => reduce(b, n, kind, x)?,
    };
    if b.dtype(x)? == DType::U8 { ops::cast(b, truth, DType::U8) } else { Ok(truth) }
}

fn extreme(b: &mut Builder, n: &Node<'_, '_>, kind: ReduceKind) -> Result<Value> {
    let (x, dims) = (n.input()?, b.dims(n.input()?)?);
    let is_filled = Expr::all(axes(b, n, x)?.into_iter().map(|axis| dims[axis].greater(0)));
    b.require(is_filled, "an empty axis has no extreme", &[])?;
    reduce(b, n, kind, x)
}

fn position(b: &mut Builder, n: &Node<'_, '_>, kind: ReduceKind) -> Result<Value> {
    let keep_dims = n.get_or("keepdim", false)?;
    let find = |b: &mut Builder, x, axis| match kind {
        ReduceKind::Max => b.op(ops::ArgMax { axis, keep_dims, last: false }, &[x]),
        _ => b.op(ops::ArgMin { axis, keep_dims, last: false }, &[x]),
    };
    if n.get::<Option<i64>>("dim")?.is_some() {
        return Ok(along(b, n, |b, x, axis| Ok(vec![find(b, x, axis)?]))?[0]);
    }
    let found = flat(b, n.input()?).and_then(|x| find(b, x, 0))?;
    b.reshape(found, &vec![1.into(); b.rank(n.input()?)? * usize::from(keep_dims)])
}

fn extreme_and_position(b: &mut Builder, n: &Node<'_, '_>, kind: ReduceKind) -> Result<Vec<Value>> {
    let position = n.has("dim").then(|| position(b, n, kind)).transpose()?;
    Ok([extreme(b, n, kind)?].into_iter().chain(position).collect())
}

pub(super) fn scan(b: &mut Builder, x: Value, kind: Reduction, axis: usize) -> Result<Value> {
    b.op(ops::Scan { kind, axis, exclusive: false, reverse: false }, &[x])
}

fn running(b: &mut Builder, n: &Node<'_, '_>, kind: Reduction) -> Result<Vec<Value>> {
    let dtype = accumulated(b, n).and_then(|x| b.dtype(x))?;
    along(b, n, |b, x, axis| {
        // PyTorch keeps the running total of `f32` in `f64`.
        let x = ops::cast(b, x, dtype)?;
        let terms = match dtype {
            DType::F32 => ops::cast(b, x, DType::F64)?,
            DType::Bool => ops::cast(b, x, DType::I64)?,
            _ => x,
        };
        let totals = scan(b, terms, kind, axis)?;
        Ok(vec![ops::cast(b, totals, dtype)?])
    })
}

fn running_extreme(b: &mut Builder, n: &Node<'_, '_>, kind: Reduction) -> Result<Vec<Value>> {
    along(b, n, |b, x, axis| {
        let extremes = scan(b, x, kind, axis)?;
        Ok(vec![extremes, ops::running_extreme_positions(b, x, extremes, axis)?])
    })
}

/// Each trip doubles the distance that the totals reach back.
fn running_log_sum_exp(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let (dims, terms) = (b.dims(x)?, ops::widen(b, x)?);
    let reach = b.sizes(tensmith_ir::Type::Scalar(1.into()))?;
    let totals = b.repeat(dims[axis] - 1, &[terms, reach], &mut |b, _, carried| {
        let (totals, reach) = (carried[0], b.read_int(carried[1])?);
        let next = b.compute_unchecked(&dims, |k, i| {
            let (own, back) = (k.load(totals, i), replaced(i, axis, i[axis] - reach));
            let both = math::log_add_exp(own, k.load_or_zero(totals, &back), 1.0);
            k.condition(k.in_bounds(totals, &back)).select(both, own)
        })?;
        let carried = vec![next, b.sizes(tensmith_ir::Type::Scalar(reach * 2))?];
        Ok(LoopStep { again: (reach * 2).less(dims[axis]), carried })
    })?;
    ops::cast(b, totals[0], b.dtype(x)?)
}
