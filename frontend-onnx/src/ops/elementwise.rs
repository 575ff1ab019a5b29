//! Arithmetic, comparisons, logic and the elementary functions.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Op, Result, Value};
use tensmith_ops as ops;

use super::{Row, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Abs", 1, |b, n| plain(b, n, ops::Abs)),
    row("Acos", 7, |b, n| plain(b, n, ops::Acos)),
    row("Acosh", 9, |b, n| plain(b, n, ops::Acosh)),
    row("Add", 1, |b, n| binary(b, n, ops::Add)),
    row("And", 1, |b, n| binary(b, n, ops::And)),
    row("Asin", 7, |b, n| plain(b, n, ops::Asin)),
    row("Asinh", 9, |b, n| plain(b, n, ops::Asinh)),
    row("Atan", 7, |b, n| plain(b, n, ops::Atan)),
    row("Atanh", 9, |b, n| plain(b, n, ops::Atanh)),
    row("BitShift", 11, bit_shift),
    row("BitwiseAnd", 18, |b, n| binary(b, n, ops::And)),
    row("BitwiseNot", 18, |b, n| plain(b, n, ops::Not)),
    row("BitwiseOr", 18, |b, n| binary(b, n, ops::Or)),
    row("BitwiseXor", 18, |b, n| binary(b, n, ops::Xor)),
    row("Ceil", 1, |b, n| plain(b, n, ops::Ceil)),
    row("Clip", 1, clip_by_attributes).until(10),
    row("Clip", 11, clip),
    row("Cos", 7, |b, n| plain(b, n, ops::Cos)),
    row("Cosh", 9, |b, n| plain(b, n, ops::Cosh)),
    row("Div", 1, |b, n| binary(b, n, ops::Div)),
    row("Equal", 1, |b, n| match ops::strings::are_strings(b, n.input(0)?) {
        true => Ok(vec![ops::strings::equal(b, n.input(0)?, n.input(1)?)?]),
        false => binary(b, n, ops::Equal),
    }),
    row("Erf", 9, |b, n| plain(b, n, ops::Erf)),
    row("Exp", 1, |b, n| plain(b, n, ops::Exp)),
    row("Expm1", 29, |b, n| plain(b, n, ops::Expm1)),
    row("Floor", 1, |b, n| plain(b, n, ops::Floor)),
    row("Greater", 1, |b, n| binary(b, n, ops::Greater)),
    row("GreaterOrEqual", 12, |b, n| binary(b, n, ops::GreaterEqual)),
    row("IsInf", 10, is_inf),
    row("IsNaN", 9, |b, n| plain(b, n, ops::IsNan)),
    row("Less", 1, |b, n| binary(b, n, ops::Less)),
    row("LessOrEqual", 12, |b, n| binary(b, n, ops::LessEqual)),
    row("Log", 1, |b, n| plain(b, n, ops::Log)),
    row("Log1p", 29, |b, n| plain(b, n, ops::Log1p)),
    row("Max", 1, |b, n| variadic(b, n, ops::Max, false)),
    row("Mean", 1, |b, n| variadic(b, n, ops::Add, true)),
    row("Min", 1, |b, n| variadic(b, n, ops::Min, false)),
    row("Mod", 10, modulo),
    row("Mul", 1, |b, n| binary(b, n, ops::Mul)),
    row("Neg", 1, |b, n| plain(b, n, ops::Neg)),
    row("Not", 1, |b, n| plain(b, n, ops::Not)),
    row("Or", 1, |b, n| binary(b, n, ops::Or)),
    row("Pow", 1, pow),
    row("Reciprocal", 1, |b, n| plain(b, n, ops::Reciprocal)),
    row("Round", 11, |b, n| plain(b, n, ops::Round)),
    row("Sign", 9, |b, n| plain(b, n, ops::Sign)),
    row("Sin", 7, |b, n| plain(b, n, ops::Sin)),
    row("Sinh", 9, |b, n| plain(b, n, ops::Sinh)),
    row("Sqrt", 1, |b, n| plain(b, n, ops::Sqrt)),
    row("Sub", 1, |b, n| binary(b, n, ops::Sub)),
    row("Sum", 1, |b, n| variadic(b, n, ops::Add, false)),
    row("Tan", 7, |b, n| plain(b, n, ops::Tan)),
    row("Tanh", 1, |b, n| plain(b, n, ops::Tanh)),
    row("Where", 9, |b, n| Ok(vec![b.op(ops::Select, &n.inputs::<3>()?)?])),
    row("Xor", 1, |b, n| binary(b, n, ops::Xor)),
];

/// The two operands. Before opset 7, `axis` could say where the second lines up with the first.
fn operands(b: &mut Builder, n: &Node<'_>) -> Result<[Value; 2]> {
    let [x, y] = n.inputs()?;
    if n.opset < 7
        && let (true, Some(axis)) = (n.get_or("broadcast", false)?, n.get("axis")?)
    {
        let (rank, mut dims) = (b.rank(x)?, b.dims(y)?);
        dims.resize(dims.len().max(rank - ops::normalize_axis(b, axis, rank)?), 1.into());
        return Ok([x, b.reshape(y, &dims)?]);
    }
    Ok([x, y])
}

fn binary(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Vec<Value>> {
    let operands = operands(b, n)?;
    Ok(vec![b.op(op, &operands)?])
}

/// Combines any number of inputs, takes their mean if asked to, and rounds once.
fn variadic(b: &mut Builder, n: &Node<'_>, op: impl Op + Copy, mean: bool) -> Result<Vec<Value>> {
    let (first, rest) = (n.input(0)?, n.inputs_from(1)?);
    let dtype = b.dtype(first)?;
    let mut total = ops::widen(b, first)?;
    for &next in &rest {
        if b.dtype(next)? != dtype {
            return Err(b.invalid(format!("its inputs are {dtype} and {}", b.dtype(next)?)));
        }
        let next = ops::widen(b, next)?;
        total = b.op(op, &[total, next]).and_then(|total| b.name_long_dims(total))?;
    }
    if mean {
        let count = b.number(compute_type(dtype), rest.len() as f64 + 1.0)?;
        total = b.op(ops::Div, &[total, count])?;
    }
    Ok(vec![ops::cast(b, total, dtype)?])
}

fn bit_shift(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    n.required::<&str>("direction")?;
    match n.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        true => binary(b, n, ops::ShiftLeft),
        false => binary(b, n, ops::ShiftRight),
    }
}

fn modulo(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    if n.get_or("fmod", false)? {
        return binary(b, n, ops::Rem);
    }
    let [x, y] = n.inputs()?;
    let remainder = b.op(ops::FloorMod, &[x, y])?;
    if !b.dtype(x)?.is_float() {
        return Ok(vec![remainder]);
    }
    // Even a zero has the divisor's sign.
    let signed =
        ops::map_wide(b, &[remainder, y], |_, v| v[1].lt(0).select(-v[0].abs(), v[0].abs()));
    Ok(vec![signed?])
}

/// The exponent may have another dtype than the base, whose dtype the result has.
fn pow(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, y] = operands(b, n)?;
    let (base, exponent) = (b.dtype(x)?, b.dtype(y)?);
    let fits_base = |value: &f64| base.decode(base.encode(*value)) == *value;
    let constant = b.as_constant(y).filter(|y| y.len() == 1);
    let common = if base == exponent || constant.is_some_and(|y| y.to_f64s().iter().all(fits_base))
    {
        base
    } else if base.is_int() && exponent.is_int() {
        DType::I64
    } else if compute_type(base) == compute_type(exponent) {
        compute_type(base)
    } else {
        DType::F64
    };
    let operands = [ops::cast(b, x, common)?, ops::cast(b, y, common)?];
    let power = b.op(ops::Pow, &operands)?;
    Ok(vec![ops::cast(b, power, base)?])
}

fn clip_by_attributes(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let low = b.number(b.dtype(x)?, n.float("min", f32::MIN)?)?;
    let high = b.number(b.dtype(x)?, n.float("max", f32::MAX)?)?;
    Ok(vec![b.op(ops::Clamp, &[x, low, high])?])
}

fn clip(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let dtype = b.dtype(x)?;
    // A bound that is left out is the largest finite number.
    let largest = dtype.is_float().then(|| ops::largest_finite(dtype));
    let mut bound = |position, sign: f64| match n.optional_input(position) {
        Some(given) => b.reshape(given, &[]).map(Some),
        None => largest.map(|largest| b.number(dtype, sign * largest)).transpose(),
    };
    Ok(vec![match (bound(1, -1.0)?, bound(2, 1.0)?) {
        (Some(low), Some(high)) => b.op(ops::Clamp, &[x, low, high])?,
        (Some(low), None) => b.op(ops::Max, &[x, low])?,
        (None, Some(high)) => b.op(ops::Min, &[x, high])?,
        (None, None) => x,
    }])
}

fn is_inf(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let infinite = b.op(ops::IsInf, &[x])?;
    let (negative, positive) =
        (n.get_or("detect_negative", true)?, n.get_or("detect_positive", true)?);
    if negative && positive {
        return Ok(vec![infinite]);
    }
    Ok(vec![ops::map(b, &[infinite, x], |k, v| {
        v[0] & v[1].widen().lt(0).select(k.condition(negative.into()), k.condition(positive.into()))
    })?])
}
