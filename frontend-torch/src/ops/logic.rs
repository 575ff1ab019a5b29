//! Comparisons, tests, operations on bits, and choices between elements.

use tensmith_ir::{Builder, DType, Op, Result, Value};
use tensmith_ops as ops;

use super::{Row, index, many, math, one};
use crate::node::Node;
use crate::promote::{Operand, Rule, result_type};

pub(super) const ROWS: &[Row] = &[
    exact!("eq", ops::Equal, 2),
    exact!("ne not_equal", ops::NotEqual, 2),
    exact!("lt less", ops::Less, 2),
    exact!("le less_equal", ops::LessEqual, 2),
    exact!("gt greater", ops::Greater, 2),
    exact!("ge greater_equal", ops::GreaterEqual, 2),
    exact!("isnan", ops::IsNan, 1),
    float!("isinf", ops::IsInf, 1),
    float!("isfinite", ops::IsFinite, 1),
    one("isposinf", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x.eq(f64::INFINITY))),
    one("isneginf", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| x.eq(f64::NEG_INFINITY))),
    one("isreal", |b, n| ops::fill(b, DType::Bool, 1.0, &b.dims(n.input()?)?)),
    one("signbit", |b, n| Rule::Float.map(b, n, n.first()?, |[x]| math::sign_bit(x))),
    one("isclose", is_close),
    exact!("bitwise_and __and__ __iand__", ops::And, 2),
    exact!("bitwise_or __or__ __ior__", ops::Or, 2),
    exact!("bitwise_xor __xor__ __ixor__", ops::Xor, 2),
    exact!("bitwise_not", ops::Not, 1),
    exact!("bitwise_left_shift __lshift__ __ilshift__", ops::ShiftLeft, 2),
    exact!("bitwise_right_shift __rshift__ __irshift__", ops::ShiftRight, 2),
    one("logical_and", |b, n| logical(b, ops::And, &n.first::<_, 2>()?)),
    one("logical_or", |b, n| logical(b, ops::Or, &n.first::<_, 2>()?)),
    one("logical_xor", |b, n| logical(b, ops::Xor, &n.first::<_, 2>()?)),
    one("logical_not", |b, n| logical(b, ops::Not, &[n.input()?])),
    many("where", |b, n| match n.has("other") {
        true => Ok(vec![select(b, n, n.input()?, [n.at(1)?, n.at(2)?])?]),
        false => index::nonzero_columns(b, n.input()?),
    }),
    one("masked_fill", |b, n| {
        let value = n.get::<Operand>("value")?.tensor(b, b.dtype(n.input()?)?)?;
        select(b, n, n.get("mask")?, [Operand::Tensor(value), n.at(0)?])
    }),
];

fn logical(b: &mut Builder, op: impl Op, inputs: &[Value]) -> Result<Value> {
    let truths =
        inputs.iter().map(|&x| ops::cast(b, x, DType::Bool)).collect::<Result<Vec<_>>>()?;
    b.op(op, &truths)
}

fn select(
    b: &mut Builder,
    n: &Node<'_, '_>,
    condition: Value,
    [x, y]: [Operand; 2],
) -> Result<Value> {
    let dtype = result_type(b, n, &[x, y])?;
    let inputs = [ops::cast(b, condition, DType::Bool)?, x.tensor(b, dtype)?, y.tensor(b, dtype)?];
    b.op(ops::Select, &inputs)
}

fn is_close(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (relative, absolute): (f64, f64) = (n.get("rtol")?, n.get("atol")?);
    let nans_match: bool = n.get("equal_nan")?;
    Rule::Exact.map(b, n, n.first()?, |[x, y]| {
        let wide = crate::promote::float_type(n, x.dtype());
        let distance = (x.cast(wide) - y.cast(wide)).abs();
        let is_near = distance.le((y.cast(wide) * relative).abs() + absolute);
        let close = x.eq(y) | (is_near & distance.lt(f64::INFINITY));
        if nans_match { close | (x.is_nan() & y.is_nan()) } else { close }
    })
}
