//! Tensors that follow a pattern or are drawn at random.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("ZerosLike", |b, n| like(b, n, 0.0)),
    row("OnesLike", |b, n| like(b, n, 1.0)),
    row("Fill", |b, n| {
        let (dims, value) = (n.ints(b, 0)?, b.reshape(n.input(1)?, &[])?);
        ops::expand(b, value, &dims)
    })
    .ignoring(&["index_type"]),
    row("Range", range),
    row("LinSpace", lin_space),
    row("OneHot", |b, n| {
        let ([indices, _, on, off], depth) = (n.inputs()?, n.int(b, 1)?);
        let axis = ops::normalize_axis(b, n.get_or("axis", -1)?, b.rank(indices)? + 1)?;
        b.op(ops::OneHot { axis, depth, wraps: false }, &[indices, off, on])
    }),
    row("RandomUniform", |b, n| {
        let dims = n.ints(b, 0)?;
        ops::random_uniform(b, seed(n)?, n.required("dtype")?, &dims, [0.0, 1.0])
    }),
    row("RandomStandardNormal", |b, n| {
        let dims = n.ints(b, 0)?;
        ops::random_normal(b, seed(n)?, n.required("dtype")?, &dims, 0.0, 1.0)
    }),
];

fn like(b: &mut Builder, n: &Node<'_>, value: f64) -> Result<Value> {
    let [x] = n.inputs()?;
    ops::fill(b, b.dtype(x)?, value, &b.dims(x)?)
}

fn range(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [start, end, step] = n.inputs()?;
    let range = ops::narrow_range(b, start, end, step)?;
    let is = |value, number: i64| b.known_ints(value).is_some_and(|e| e == [Expr::from(number)]);
    if is(start, 0) && is(step, 1) {
        n.model.counting_vectors.borrow_mut().insert(range);
    }
    Ok(range)
}

fn lin_space(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([start, stop, _], count) = (n.inputs()?, n.int(b, 2)?);
    let dtype = b.dtype(start)?;
    b.compute_unchecked(&[count], |k, i| {
        let [start, stop] = [start, stop].map(|x| k.load(x, &[]));
        let steps = (count - 1).maximum(1);
        let step = (stop - start) / k.index(steps).cast(dtype);
        let inner = start + ops::unfused(step * k.index(i[0]).cast(dtype));
        k.condition(i[0].equals(steps)).select(stop, inner)
    })
}

/// Two seeds of 0 ask for other numbers on every run.
fn seed(n: &Node<'_>) -> Result<Option<u64>> {
    if n.model.is_initialising() {
        return Err(Error::unsupported("the init op gives a variable random values"));
    }
    let (first, second) = (n.get_or("seed", 0_i64)? as u64, n.get_or("seed2", 0_i64)? as u64);
    Ok(((first, second) != (0, 0)).then_some(first.rotate_left(32) ^ second))
}
