//! Computations that no operator defines: their indices and conditions are random expressions.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Scope, Value};

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[(9, shuffled), (9, folded)];

/// A random expression of `axes` and `sizes`.
fn expression(m: &mut Maker, axes: &[Expr], sizes: &[Expr], depth: usize) -> Expr {
    if depth == 0 {
        return match m.random.u8(..8) {
            0 => m.random.i64(-2..=9).into(),
            1 if !sizes.is_empty() => m.choose(sizes),
            _ if axes.is_empty() => 0.into(),
            _ => m.choose(axes),
        };
    }
    let (a, small) = (expression(m, axes, sizes, depth - 1), m.choose(&[2, 2, 3, 4, 5, 8, 16]));
    let other = |m: &mut Maker| {
        let depth = m.random.usize(..depth);
        expression(m, axes, sizes, depth)
    };
    let divisor = match m.one_in(4) && !sizes.is_empty() {
        true => m.choose(sizes).maximum(1),
        false => small.into(),
    };
    match m.random.u8(..14) {
        0 | 1 => a + other(m),
        2 => a - other(m),
        3 => a + m.random.i64(-3..=3),
        4 => a * m.choose(&[2, 2, 3, 8, -1]) + other(m),
        5 | 6 => a / divisor,
        7 | 8 => a % divisor,
        9 => a.minimum(other(m)),
        10 => a.maximum(other(m)),
        11 => (a - small).abs(),
        12 => divisor - 1 - a,
        _ => condition(m, axes, sizes, depth - 1).select(a, other(m)),
    }
}

fn condition(m: &mut Maker, axes: &[Expr], sizes: &[Expr], depth: usize) -> Expr {
    let (a, b) = (expression(m, axes, sizes, depth), expression(m, axes, sizes, 0));
    match m.random.u8(..6) {
        0 => a.equals(b),
        1 => a.less(b).or(b.equals(3)),
        2 => a.greater_eq(m.random.i64(1..20)),
        3 => (a % 2).equals(0).and(b.greater(0)),
        _ => a.less(b),
    }
}

/// An element of `x`, or zero outside it. Most indices are the axis of `own` at their place.
fn element<'s>(
    m: &mut Maker,
    k: &'s Scope<'s>,
    x: Value,
    own: &[Expr],
    axes: &[Expr],
) -> Scalar<'s> {
    let dims = k.dims(x);
    let index = |(n, &dim): (usize, &Expr)| {
        let depth = m.random.usize(..=3);
        let random = expression(m, axes, dims, depth);
        match (own.get(n), m.random.u8(..8)) {
            (Some(&axis), 0..=2) => axis,
            (Some(&axis), 3) => axis + random - 1,
            (_, 4 | 5) => random % dim.maximum(1),
            (_, 6) => random.clamped(0, dim - 1),
            _ => random,
        }
    };
    let indices: Vec<Expr> = dims.iter().enumerate().map(index).collect();
    let guard = if m.one_in(6) { condition(m, axes, dims, 1) } else { true.into() };
    k.load_if(x, &indices, k.in_bounds(x, &indices).and(guard))
}

/// Mostly the dims of `x`.
fn dims_near(m: &mut Maker, b: &Builder, x: Value) -> Result<Vec<Expr>> {
    let changed = |dim: Expr| match m.random.u8(..12) {
        0 => dim + 3,
        1 => dim.ceil_div(2),
        2 => dim * 2,
        3 => dim.minimum(5),
        4 => dim.greater(4).select(dim, 1),
        5 => m.width(),
        _ => dim,
    };
    Ok(b.dims(x)?.into_iter().map(changed).collect())
}

fn shuffled(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let (dims, dtype) = (dims_near(m, b, x)?, b.dtype(x)?);
    let y = m.operand(b, dtype, &b.dims(x)?)?;
    b.compute(&dims, |k, i| {
        let first = element(m, k, x, i, i);
        let second = match m.random.u8(..4) {
            0 => return first,
            1 => k.index(expression(m, i, &dims, 3)).cast(DType::I32).cast(dtype),
            _ => element(m, k, y, i, i),
        };
        let depth = m.random.usize(..=2);
        k.condition(condition(m, i, &dims, depth)).select(first, second)
    })
}

/// A reduction of one tensor, or of a product of two.
fn folded(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let (mut dims, dtype) = (dims_near(m, b, x)?, b.dtype(x)?);
    let dtype = if dtype.is_float() { m.float } else { DType::I32 };
    let dtype = tensmith_ir::scalar::compute_type(dtype);
    let (x, axis) = (tensmith_ops::cast(b, x, dtype)?, m.axis(b, x)?);
    let mut extents = vec![dims.remove(axis)];
    if m.one_in(3) {
        extents.insert(m.random.usize(..2), m.choose(&[2, 3, 4]).into());
    }
    let columns = m.width();
    let weight = m.flag().then(|| m.weight(b, dtype, &[&extents[..], &[columns]].concat()));
    let weight = weight.transpose()?;
    dims.extend(weight.map(|_| columns));
    let kinds = [Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min];
    let kind = if weight.is_some() { Reduction::Sum } else { m.choose(&kinds) };
    b.reduce(kind, &dims, &extents, |k, i, r| {
        let (rows, column) = i.split_at(i.len() - usize::from(weight.is_some()));
        let own = [&rows[..axis], &[r.iter().sum()], &rows[axis..]].concat();
        let axes = [if m.one_in(6) { i } else { rows }, r].concat();
        let term = element(m, k, x, &own, &axes);
        let Some(weight) = weight else { return term };
        let place = [r, column].concat();
        let weight =
            if m.one_in(4) { element(m, k, weight, &place, &axes) } else { k.load(weight, &place) };
        spelled_product(m, k, [term, weight], &[i, r].concat())
    })
}

/// The product of `factors`, now and then in another order, negated, or with a scale that is a
/// number or changes along one of the `axes`.
fn spelled_product<'s>(
    m: &mut Maker,
    k: &'s Scope<'s>,
    [left, right]: [Scalar<'s>; 2],
    axes: &[Expr],
) -> Scalar<'s> {
    let [left, right] = if m.one_in(4) { [right, left] } else { [left, right] };
    let along = if m.flag() { m.choose(axes) } else { 1.into() };
    let scale = k.index(along % 3 + 1).cast(DType::I32).cast(left.dtype());
    match m.random.u8(..10) {
        0 => left * right * scale,
        1 => scale * (left * right),
        2 => left * right / scale,
        3 => -(left * scale * right),
        _ => left * right,
    }
}
