//! Variance, quantiles, histograms, and differences and integrals of samples.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Scalar, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, arithmetic, flat, join, many, one, order, reduce, replaced, unrolled};
use crate::node::Node;
use crate::promote::{Operand, Rule, float_type};

pub(super) const ROWS: &[Row] = &[
    many("var var_mean std std_mean", |b, n| {
        let x = n.input()?;
        let correction =
            n.get_or("correction", f64::from(u8::from(n.get_or("unbiased", true)?)))?;
        let (axes, keep_dims) = (reduce::axes(b, n, x)?, n.get_or("keepdim", false)?);
        let wide = ops::widen(b, x)?;
        let mut spread = b.op(ops::Variance { axes, keep_dims, correction }, &[wide])?;
        if n.name.starts_with("std") {
            spread = b.op(ops::Sqrt, &[spread])?;
        }
        let mean = n.name.ends_with("mean").then(|| reduce::reduce(b, n, ReduceKind::Mean, x));
        [ops::cast(b, spread, b.dtype(x)?)].into_iter().chain(mean).collect()
    }),
    one("quantile nanquantile", quantile),
    one("histc", histogram),
    one("bincount", |b, n| {
        let bins = ops::non_negative_indices(b, n.input()?)?;
        let largest = reduce::all_axes(b, ReduceKind::Max, bins)?;
        let needed = b.read_int(largest)?.clamped(-1, tensmith_ir::arith::MAX_SIZE) + 1;
        let weights = match n.get("weights")? {
            Some(weights) => ops::cast(b, weights, n.result_dtype()?)?,
            None => ops::fill(b, DType::I64, 1.0, &b.dims(bins)?)?,
        };
        tally(b, bins, weights, needed.maximum(n.get::<Expr>("minlength")?))
    }),
    one("diff", |b, n| {
        let (x, axis) = (n.input()?, n.axis(b, "dim", n.input()?)?);
        let pieces: Vec<Value> =
            [n.get("prepend")?, Some(x), n.get("append")?].into_iter().flatten().collect();
        let order = unrolled("n", n.get("n")?)?;
        let first = if order == 0 { x } else { join::cat(b, &pieces, axis as i64)? };
        (0..order).try_fold(first, |x, _| {
            let pair = neighbours(b, x, axis)?;
            if b.dtype(x)? == DType::Bool { b.op(ops::Xor, &pair) } else { b.op(ops::Sub, &pair) }
        })
    }),
    one("trapezoid trapz", |b, n| {
        let (areas, axis) = trapezoids(b, n)?;
        ops::reduce(b, ReduceKind::Sum, areas, &[axis], false)
    }),
    one("cumulative_trapezoid", |b, n| {
        let (areas, axis) = trapezoids(b, n)?;
        reduce::scan(b, areas, Reduction::Sum, axis)
    }),
];

/// `x` without its first element along `axis`, and without its last.
fn neighbours(b: &mut Builder, x: Value, axis: usize) -> Result<[Value; 2]> {
    Ok([ops::slice(b, x, axis, 1, i64::MAX, 1)?, ops::slice(b, x, axis, 0, -1, 1)?])
}

/// The area under each pair of neighbouring samples, and the axis that they lie along.
fn trapezoids(b: &mut Builder, n: &Node<'_, '_>) -> Result<(Value, usize)> {
    let (y, axis) = (n.input()?, n.axis(b, "dim", n.input()?)?);
    let (rank, [later, earlier]) = (b.rank(y)?, neighbours(b, y, axis)?.map(Operand::Tensor));
    let Some(x) = n.get::<Option<Value>>("x")? else {
        let areas =
            Rule::Float.map(b, n, [later, earlier, n.get("dx")?], |[a, b, dx]| (a + b) * dx / 2.0);
        return Ok((areas?, axis));
    };
    let x = match b.dims(x)?[..] {
        [length] => b.reshape(x, &replaced(&vec![1.into(); rank], axis, length))?,
        _ => super::with_rank(b, x, rank)?,
    };
    let [end, start] = neighbours(b, x, axis)?.map(Operand::Tensor);
    let areas = Rule::Float.map(b, n, [later, earlier, end, start], |[a, b, end, start]| {
        (a + b) * (end - start) / 2.0
    });
    Ok((areas?, axis))
}

/// The sum of the `weights` that fall into each of `count` bins.
fn tally(b: &mut Builder, bins: Value, weights: Value, count: Expr) -> Result<Value> {
    let zeros = ops::fill(b, b.dtype(weights)?, 0.0, &[count])?;
    b.op(ops::ScatterElements { axis: 0, combine: Some(Reduction::Sum) }, &[zeros, bins, weights])
}

fn histogram(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (x, count) = (flat(b, n.input()?)?, n.get::<Expr>("bins")?);
    let dtype = b.dtype(x)?;
    let (low, high) = match (n.get::<f64>("min")?, n.get::<f64>("max")?) {
        (low, high) if low != high => (b.number(dtype, low)?, b.number(dtype, high)?),
        _ => (reduce::all_axes(b, ReduceKind::Min, x)?, reduce::all_axes(b, ReduceKind::Max, x)?),
    };
    let bins = ops::map(b, &[x, low, high], |k, v| {
        let [x, low, high] = [v[0], v[1], v[2]].map(|x| x.cast(float_type(n, dtype)).widen());
        let margin = low.eq(high).cast(x.dtype());
        let (low, high) = (low - margin, high + margin);
        let bin = ((x - low) * k.index(count).cast(x.dtype()) / (high - low)).cast(DType::I64);
        // What lies outside goes into one more bin, which is dropped.
        (x.ge(low) & x.le(high)).select(bin.min(k.index(count - 1)), k.index(count))
    })?;
    let ones = ops::fill(b, DType::I64, 1.0, &b.dims(x)?)?;
    let counts = tally(b, bins, ones, count + 1)?;
    ops::narrow(b, counts, 0, 0, count).and_then(|counts| ops::cast(b, counts, dtype))
}

fn quantile(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    type Rounding = for<'s> fn(Scalar<'s>) -> Scalar<'s>;
    let roundings: [(&str, Rounding); 5] = [
        ("linear", |rank| rank),
        ("lower", |rank| rank.floor()),
        ("higher", |rank| rank.ceil()),
        ("nearest", |rank| rank.round()),
        ("midpoint", |rank| (rank.floor() + rank.ceil()) * 0.5),
    ];
    let (x, rounded) = (n.input()?, n.choice("interpolation", &roundings)?);
    let (dims, axes) = (b.dims(x)?, reduce::axes(b, n, x)?);
    let rows = match axes[..] {
        [axis] => ops::move_axis(b, x, axis, dims.len() - 1)?,
        _ => flat(b, x)?,
    };
    let (own, q) = (b.dims(rows)?, n.get::<Operand>("q")?.tensor(b, b.dtype(x)?)?);
    let (last, levels) = (own.len() - 1, dims_of_ranks(b, q, ..=1)?);
    if !b.dtype(x)?.is_float() {
        return Err(Error::invalid(format!("expected floats, found {}", b.ty(x))));
    }
    let (sorted, numbers) =
        (ops::sort(b, rows, last, false)?.0, order::count_numbers(b, rows, last)?);
    let quantiles = b.compute_unchecked(&[&levels, &own[..last]].concat(), |k, i| {
        let (level, row) = i.split_at(levels.len());
        let (q, count) = (k.load(q, level), k.load(numbers, &[row, &[0.into()]].concat()));
        let q = q.checked(q.ge(0) & q.le(1), tensmith_ir::scalar::Fault::InvalidValue);
        let q = q.cast(n.exporter.quantile_precision(q.dtype()));
        let rank = rounded(q * (count - 1).max(0).cast(q.dtype()));
        let [below, above] = [rank.floor(), rank.ceil()]
            .map(|at| k.load(sorted, &[row, &[k.checked_index(at, own[last])]].concat()));
        let value = arithmetic::lerp(below, above, (rank - rank.floor()).cast(below.dtype()));
        if n.name == "quantile" {
            count.eq(k.index(own[last])).select(value, f64::NAN)
        } else {
            value
        }
    })?;
    if !n.get::<bool>("keepdim")? {
        return Ok(quantiles);
    }
    let kept = (0..dims.len()).map(|axis| if axes.contains(&axis) { 1.into() } else { dims[axis] });
    b.reshape(quantiles, &levels.into_iter().chain(kept).collect::<Vec<_>>())
}
