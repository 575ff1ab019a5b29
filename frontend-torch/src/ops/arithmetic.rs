//! Arithmetic on elements.

use tensmith_ir::{Builder, DType, Error, Op, Result, Scalar, Value};
use tensmith_ops as ops;

use super::{Row, one};
use crate::node::Node;
use crate::number::Number;
use crate::promote::{Operand, Rule, result_type};
use crate::scalars;

pub(super) const ROWS: &[Row] = &[
    one("add", |b, n| add(b, n, n.first()?, false)),
    one("sub subtract", |b, n| add(b, n, n.first()?, true)),
    one("rsub", |b, n| add(b, n, [n.at(1)?, n.at(0)?], true)),
    one("mul multiply", |b, n| scale(b, n, Rule::Plain, ops::Mul)),
    one("div divide true_divide", divide),
    one("floor_divide", |b, n| scale(b, n, Rule::Plain, ops::FloorDiv)),
    exact!("remainder", ops::FloorMod, 2),
    exact!("fmod", ops::Rem, 2),
    plain!("neg negative", ops::Neg, 1),
    plain!("abs absolute", ops::Abs, 1),
    float!("reciprocal", ops::Reciprocal, 1),
    plain!("floor", ops::Floor, 1),
    plain!("ceil", ops::Ceil, 1),
    plain!("trunc fix", ops::Trunc, 1),
    one("round special_round", round),
    one("frac", |b, n| Rule::Plain.map(b, n, n.first()?, |[x]| x - x.trunc())),
    one("sign sgn", |b, n| Rule::Plain.map(b, n, n.first()?, |[x]| sign(x))),
    one("pow", |b, n| pow(b, n, n.first()?)),
    one("square", |b, n| pow(b, n, [n.at(0)?, Operand::Number(Number::Int(2.into()))])),
    one("float_power", |b, n| {
        let [base, exponent] = n.first::<Operand, 2>()?;
        let operands = [base.tensor(b, DType::F64)?, exponent.tensor(b, DType::F64)?];
        b.op(ops::Pow, &operands)
    }),
    exact!("maximum", ops::Max, 2),
    exact!("minimum", ops::Min, 2),
    one("fmax", |b, n| {
        Rule::Exact.map(b, n, n.first()?, |[x, y]| or_other(x, y).max(or_other(y, x)))
    }),
    one("fmin", |b, n| {
        Rule::Exact.map(b, n, n.first()?, |[x, y]| or_other(x, y).min(or_other(y, x)))
    }),
    one("clamp clip clamp_min clamp_max", clamp),
    one("addcmul", |b, n| {
        // On integers, a fraction of `value` is dropped.
        let (dtype, mut value) = (result_type(b, n, &n.first::<_, 3>()?)?, n.at::<Operand>(3)?);
        if !dtype.is_float() {
            value = Operand::Tensor(value.tensor(b, dtype)?);
        }
        let [x, y, z] = Rule::Plain.round_first(b, n, n.first()?, 3)?;
        Rule::Plain.map(b, n, [x, y, z, value], |[x, y, z, value]| x + value * y * z)
    }),
    one("addcdiv", |b, n| Rule::Float.map(b, n, n.first()?, |[x, y, z, value]| x + value * y / z)),
    one("lerp", |b, n| Rule::Float.map(b, n, n.first()?, |[start, end, t]| lerp(start, end, t))),
    one("heaviside", |b, n| {
        Rule::Plain
            .map(b, n, n.first()?, |[x, at_zero]| x.eq(0).select(at_zero, x.gt(0).cast(x.dtype())))
    }),
    one("nan_to_num", nan_to_num),
];

/// `x + alpha * y`, or `x - alpha * y`.
fn add(b: &mut Builder, n: &Node<'_, '_>, [x, y]: [Operand; 2], subtracts: bool) -> Result<Value> {
    let alpha = n.get_or("alpha", Number::Int(1.into()))?;
    let [x, y] = Rule::Plain.round_first(b, n, [x, y], 2)?;
    if alpha.as_f64() == Some(1.0) {
        let operands = [x, y];
        return match subtracts {
            true => Rule::Plain.op(b, n, ops::Sub, &operands),
            false => Rule::Plain.op(b, n, ops::Add, &operands),
        };
    }
    let alpha = alpha.tensor(b, result_type(b, n, &[x, y])?)?;
    Rule::Plain.map(b, n, [x, y, Operand::Tensor(alpha)], |[x, y, alpha]| {
        if subtracts { x - alpha * y } else { x + alpha * y }
    })
}

/// A product or a quotient. Only its second operand can be finer than the result.
fn scale(b: &mut Builder, n: &Node<'_, '_>, rule: Rule, op: impl Op) -> Result<Value> {
    let operands = rule.round_first::<2>(b, n, n.first()?, 1)?;
    rule.op(b, n, op, &operands)
}

fn divide(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    match n.get("rounding_mode")? {
        None => scale(b, n, Rule::Float, ops::Div),
        Some("floor") => scale(b, n, Rule::Plain, ops::FloorDiv),
        Some("trunc") => {
            let operands = Rule::Plain.round_first(b, n, n.first()?, 1)?;
            let dtype = result_type(b, n, &operands)?;
            // A quotient by a scalar is truncated before it is rounded, and any other after.
            let is_by_scalar = match operands[1] {
                Operand::Tensor(divisor) => b.tensor(divisor)?.elements().is(1),
                Operand::Number(_) => true,
            };
            Rule::Plain.map(b, n, operands, |[x, y]| match x / y {
                quotient if !dtype.is_float() => quotient,
                quotient if is_by_scalar => quotient.trunc(),
                quotient => quotient.cast(dtype).widen().trunc(),
            })
        }
        Some(mode) => Err(Error::invalid(format!("there is no rounding mode {mode:?}"))),
    }
}

fn clamp(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (x, low, high) = (n.at::<Operand>(0)?, n.get("min")?, n.get("max")?);
    let all: Vec<Operand> = [Some(x), low, high].into_iter().flatten().collect();
    let dtype = result_type(b, n, &all)?;
    let [low, high] = [("min", low), ("max", high)].map(|(name, bound)| match bound {
        Some(Operand::Number(bound)) => {
            scalars::bound(b, n, name, bound, dtype).map(|bound| Some(Operand::Number(bound)))
        }
        other => Ok(other),
    });
    match (low?, high?) {
        (Some(low), Some(high)) if dtype == DType::Bool => {
            Rule::Exact.map(b, n, [x, low, high], |[x, low, high]| (x | low) & high)
        }
        (Some(low), Some(high)) => Rule::Exact.op(b, n, ops::Clamp, &[x, low, high]),
        (Some(low), None) => Rule::Exact.op(b, n, ops::Max, &[x, low]),
        (None, Some(high)) => Rule::Exact.op(b, n, ops::Min, &[x, high]),
        _ => Err(Error::invalid("it has neither `min` nor `max`")),
    }
}

fn round(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let decimals = n.get_or("decimals", 0.0)?;
    if decimals == 0.0 {
        return Rule::Plain.op(b, n, ops::Round, &n.first::<_, 1>()?);
    }
    let scale = 10_f64.powf(f64::abs(decimals));
    Rule::Plain.map(b, n, n.first()?, |[x]| {
        if decimals > 0.0 { (x * scale).round() / scale } else { (x / scale).round() * scale }
    })
}

/// Both operands are rounded to their common dtype, a scalar too. The power is rounded once.
fn pow(b: &mut Builder, n: &Node<'_, '_>, operands: [Operand; 2]) -> Result<Value> {
    let dtype = result_type(b, n, &operands)?;
    if let [base, Operand::Number(exponent)] = operands {
        if let Some(exponent) = exponent.as_expr().filter(|_| !dtype.is_float()) {
            let message =
                "integers cannot be raised to the negative power {}; convert them to floats";
            b.require(exponent.greater_eq(0), message, &[exponent])?;
        }
        // Roots have kernels of their own, which differ from `pow` at -0 and -infinity.
        match exponent.as_f64().filter(|_| dtype != DType::F16) {
            Some(0.5) => return Rule::Float.op(b, n, ops::Sqrt, &[base]),
            Some(-0.5) => return Rule::Float.op(b, n, ops::Rsqrt, &[base]),
            _ => {}
        }
    }
    let rule = if dtype == DType::Bool { Rule::Plain } else { Rule::Exact };
    rule.op(b, n, ops::Pow, &operands)
}

/// 1, -1, or 0 for a zero or NaN.
fn sign(x: Scalar<'_>) -> Scalar<'_> {
    x.gt(0).cast(x.dtype()) - x.lt(0).cast(x.dtype())
}

fn or_other<'s>(x: Scalar<'s>, other: Scalar<'s>) -> Scalar<'s> {
    x.is_nan().select(other, x)
}

/// It starts from the nearer end, so that both are met exactly.
pub(super) fn lerp<'s>(start: Scalar<'s>, end: Scalar<'s>, t: Scalar<'s>) -> Scalar<'s> {
    t.abs().lt(0.5).select(start + t * (end - start), end - (end - start) * (1.0 - t))
}

fn nan_to_num(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let dtype = b.dtype(n.input()?)?;
    let largest = dtype.decode(dtype.encode(f64::INFINITY).saturating_sub(1));
    let (nan, high) = (n.get_or("nan", 0.0)?, n.get_or("posinf", largest)?);
    let low = n.get_or("neginf", -largest)?;
    if !dtype.is_float() {
        return n.input();
    }
    Rule::Plain.map(b, n, n.first()?, |[x]| {
        let finite = x.ne(f64::INFINITY).select(x.ne(f64::NEG_INFINITY).select(x, low), high);
        x.is_nan().select(x.like(nan), finite)
    })
}
