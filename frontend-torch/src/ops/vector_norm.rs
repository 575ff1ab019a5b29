//! Norms and distances.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, many, one, reduce, stretched};
use crate::argument::Arg;
use crate::node::Node;
use crate::promote::{Rule, promoted};

pub(super) const ROWS: &[Row] = &[
    one("linalg_vector_norm norm frobenius_norm", |b, n| {
        let (x, p) = (typed_input(b, n)?, n.get_or("ord", n.get_or("p", 2.0)?)?);
        norm(b, x, p, &reduce::axes(b, n, x)?, n.get_or("keepdim", false)?)
    }),
    one("linalg_norm linalg_matrix_norm", |b, n| {
        let (x, keeps) = (typed_input(b, n)?, n.get("keepdim")?);
        match (n.get("ord")?, &reduce::axes(b, n, x)?[..]) {
            (Arg::None | Arg::Text("fro"), axes) => norm(b, x, 2.0, axes, keeps),
            (Arg::Text(_), _) => Err(needs_singular_values()),
            (_, &[rows, columns]) => matrix_norm(b, x, n.get("ord")?, [rows, columns], keeps),
            (_, axes) => norm(b, x, n.get("ord")?, axes, keeps),
        }
    }),
    one("dist", |b, n| {
        let gap = Rule::Float.op(b, n, ops::Sub, &n.first::<_, 2>()?)?;
        norm(b, gap, n.get("p")?, &(0..b.rank(gap)?).collect::<Vec<_>>(), false)
    }),
    one("pairwise_distance", |b, n| {
        distance(b, n, n.first()?, n.get("p")?, n.get("eps")?, n.get("keepdim")?)
    }),
    one("cdist _cdist_forward", |b, n| {
        n.ignore(&["compute_mode"]);
        all_distances(b, n, n.first()?, n.get("p")?)
    }),
    one("pdist _pdist_forward", |b, n| {
        let rows = dims_of_ranks(b, n.input()?, 2..=2)?[0];
        let all = all_distances(b, n, [n.input()?; 2], n.get("p")?)?;
        let is_pair = b.compute_unchecked(&[rows * rows], |k, i| {
            k.condition((i[0] % rows).greater(i[0] / rows))
        })?;
        let pairs = super::flat(b, all).and_then(|all| ops::compress(b, all, is_pair, 0))?;
        b.reshape(pairs, &[rows * (rows - 1) / 2])
    }),
    one("cosine_similarity", cosine_similarity),
    one("renorm", |b, n| {
        let (x, axis, most) = (n.input()?, n.axis(b, "dim", n.input()?)?, n.get::<f64>("maxnorm")?);
        let others: Vec<usize> = (0..b.rank(x)?).filter(|&other| other != axis).collect();
        let norms = ops::widen(b, x).and_then(|x| norm(b, x, n.get("p")?, &others, true))?;
        ops::map_wide(b, &[x, norms], |_, v| v[0] * v[1].gt(most).select(most / (v[1] + 1e-7), 1.0))
    }),
    many("_weight_norm _weight_norm_interface", |b, n| {
        let [v, g] = n.first()?;
        let norms = ops::widen(b, v).and_then(|v| norm_except(b, n, v, 2.0))?;
        let weight = ops::map_wide(b, &[v, g, norms], |_, x| x[0] * (x[1] / x[2]))?;
        Ok(vec![weight, norms])
    }),
    one("norm_except_dim", |b, n| norm_except(b, n, n.input()?, n.get("pow")?)),
];

fn typed_input(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    ops::cast(b, n.input()?, n.get_or("dtype", b.dtype(n.input()?)?)?)
}

/// The norm of each slice along `dim`. Here -1 is not the last axis, but stands for the whole.
fn norm_except(b: &mut Builder, n: &Node<'_, '_>, x: Value, p: f64) -> Result<Value> {
    let kept = if n.get::<i64>("dim")? == -1 { None } else { Some(n.axis(b, "dim", x)?) };
    let others: Vec<usize> = (0..b.rank(x)?).filter(|&axis| Some(axis) != kept).collect();
    norm(b, x, p, &others, kept.is_some())
}

fn needs_singular_values() -> Error {
    Error::unsupported("this norm of a matrix needs its singular values, which are not supported")
}

fn norm(b: &mut Builder, x: Value, p: f64, axes: &[usize], keeps: bool) -> Result<Value> {
    let kind = match p {
        1.0 => return ops::reduce(b, ReduceKind::L1, x, axes, keeps),
        2.0 => return ops::reduce(b, ReduceKind::L2, x, axes, keeps),
        f64::INFINITY => ReduceKind::Max,
        f64::NEG_INFINITY => ReduceKind::Min,
        _ => ReduceKind::Sum,
    };
    let (dtype, is_power) = (b.dtype(x)?, p != 0.0 && p.is_finite());
    let terms = ops::map(b, &[x], |_, x| match x[0].widen().abs() {
        size if is_power => ops::power(size, p),
        size if p == 0.0 => size.ne(0).cast(size.dtype()),
        size => size,
    })?;
    let total = ops::reduce(b, kind, terms, axes, keeps)?;
    ops::map(b, &[total], |_, v| {
        if is_power { ops::power(v[0], 1.0 / p) } else { v[0] }.cast(dtype)
    })
}

/// The largest, or for a negative order the smallest, sum of a column (1) or of a row (infinity).
fn matrix_norm(
    b: &mut Builder,
    x: Value,
    order: f64,
    axes: [usize; 2],
    keeps: bool,
) -> Result<Value> {
    if order.abs() != 1.0 && order.is_finite() {
        return Err(needs_singular_values());
    }
    let sums = ops::reduce(b, ReduceKind::L1, x, &[axes[usize::from(order.is_infinite())]], true)?;
    ops::reduce(b, if order > 0.0 { ReduceKind::Max } else { ReduceKind::Min }, sums, &axes, keeps)
}

/// The norm of `x - y + epsilon` along the last axis.
pub(super) fn distance(
    b: &mut Builder,
    n: &Node<'_, '_>,
    pair: [Value; 2],
    p: f64,
    epsilon: f64,
    keeps: bool,
) -> Result<Value> {
    let gap = Rule::Float
        .map(b, n, pair.map(crate::promote::Operand::Tensor), |[x, y]| x - y + epsilon)?;
    let last: Vec<usize> = b.rank(gap)?.checked_sub(1).into_iter().collect();
    norm(b, gap, p, &last, keeps)
}

/// The distance between each row of one matrix and each row of another.
fn all_distances(b: &mut Builder, n: &Node<'_, '_>, [x, y]: [Value; 2], p: f64) -> Result<Value> {
    let pair = [ops::unsqueeze(b, x, &[-2])?, ops::unsqueeze(b, y, &[-3])?];
    distance(b, n, pair, p, 0.0, false)
}

fn cosine_similarity(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (pair, least) = (promoted(b, &n.first::<_, 2>()?)?, n.get::<f64>("eps")?);
    let dims = ops::broadcast_dims(b, &b.dims(pair[0])?, &b.dims(pair[1])?)?;
    let dtype: DType = crate::promote::float_type(n, b.dtype(pair[0])?);
    let mut units = Vec::new();
    for x in pair {
        let x = ops::cast(b, x, dtype).and_then(|x| stretched(b, x, &dims))?;
        let length = norm(b, x, 2.0, &reduce::axes(b, n, x)?, true)?;
        units.push(ops::map_wide(b, &[x, length], |_, v| v[0] / v[1].max(least))?);
    }
    let products = b.op(ops::Mul, &units)?;
    reduce::reduce(b, n, ReduceKind::Sum, products)
}
