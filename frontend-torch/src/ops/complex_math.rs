//! Arithmetic and functions of complex numbers, which stand in for the rows of the same names.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use tensmith_ir::{Builder, DType, Result, Scalar, Tensor, Value};
use tensmith_ops::complex::{self, Complex, Numbers};

use super::complex::refusal;
use super::{Row, one, reduce};
use crate::argument::Arg;
use crate::node::Node;
use crate::number::Number;
use crate::promote::{Operand, float_type, result_type};

pub(super) const TWINS: &[Row] = &[
    one("add sub subtract rsub", add),
    one("mul multiply", |b, n| map(b, n, |[x, y]| x * y)),
    one("div divide true_divide", |b, n| map(b, n, |[x, y]| x / y)),
    one("addcmul", |b, n| map(b, n, |[x, y, z, value]| x + value * y * z)),
    one("addcdiv", |b, n| map(b, n, |[x, y, z, value]| x + value * y / z)),
    one("lerp", |b, n| {
        map(b, n, |[start, end, t]| {
            let from_end = end - (end - start) * (t.like(1.0) - t);
            (start + t * (end - start)).or_else(t.abs().lt(0.5), from_end)
        })
    }),
    one("reciprocal", |b, n| map(b, n, |[z]| z.reciprocal())),
    one("square", |b, n| map(b, n, |[z]| z * z)),
    one("pow", |b, n| match n.at::<f64>(1) {
        Ok(exponent) => map(b, n, |[z, _]| z.powf(exponent)),
        Err(_) => map(b, n, |[z, exponent]| z.pow(exponent)),
    }),
    one("sqrt", |b, n| map(b, n, |[z]| z.sqrt())),
    one("rsqrt", |b, n| map(b, n, |[z]| z.sqrt().reciprocal())),
    one("exp", |b, n| map(b, n, |[z]| z.exp())),
    one("exp2 special_exp2", |b, n| map(b, n, |[z]| z.scaled(z.re.like(LN_2)).exp())),
    one("expm1 special_expm1", |b, n| map(b, n, |[z]| z.expm1())),
    one("log", |b, n| map(b, n, |[z]| z.log())),
    one("log2", |b, n| map(b, n, |[z]| z.log().scaled(z.re.like(LOG2_E)))),
    one("log10", |b, n| map(b, n, |[z]| z.log().scaled(z.re.like(LOG10_E)))),
    one("log1p special_log1p", |b, n| map(b, n, |[z]| z.log1p())),
    one("sin", |b, n| map(b, n, |[z]| z.sin())),
    one("cos", |b, n| map(b, n, |[z]| z.cos())),
    one("tan", |b, n| map(b, n, |[z]| z.tan())),
    one("sinh", |b, n| map(b, n, |[z]| z.sinh())),
    one("cosh", |b, n| map(b, n, |[z]| z.cosh())),
    one("tanh", |b, n| map(b, n, |[z]| z.tanh())),
    one("asin arcsin", |b, n| map(b, n, |[z]| z.asin())),
    one("acos arccos", |b, n| map(b, n, |[z]| z.acos())),
    one("atan arctan", |b, n| map(b, n, |[z]| z.atan())),
    one("asinh arcsinh", |b, n| map(b, n, |[z]| z.asinh())),
    one("acosh arccosh", |b, n| map(b, n, |[z]| z.acosh())),
    one("atanh arctanh", |b, n| map(b, n, |[z]| z.atanh())),
    one("sigmoid special_expit", |b, n| map(b, n, |[z]| z.sigmoid())),
    one("sgn", |b, n| map(b, n, |[z]| z.sign())),
    one("abs absolute", |b, n| map_to_real(b, n, |[z]| z.abs())),
    one("angle", |b, n| map_to_real(b, n, |[z]| z.angle())),
    one("eq", |b, n| map_to_real(b, n, |[x, y]| x.equals(y))),
    one("ne not_equal", |b, n| map_to_real(b, n, |[x, y]| !x.equals(y))),
    one("isreal", |b, n| map_to_real(b, n, |[z]| z.im.eq(0))),
    one("isclose", is_close),
    one("prod", |b, n| {
        let z = accumulated(b, n)?;
        let real = Numbers::Complex(z).part(b, 0)?;
        complex::product(b, z, &reduce::axes(b, n, real)?, n.get_or("keepdim", false)?)
    }),
    one("cumprod", |b, n| {
        let z = accumulated(b, n)?;
        let real = Numbers::Complex(z).part(b, 0)?;
        let axis = n.axis(b, "dim", real)?;
        if b.rank(real)? == 0 { Ok(z) } else { complex::running_product(b, z, axis, false) }
    }),
];

/// The first arguments, with parts of the dtype that PyTorch promotes them to.
fn operands<const N: usize>(b: &mut Builder, n: &Node<'_, '_>) -> Result<[Numbers; N]> {
    let (mut given, mut real_parts) = (Vec::new(), Vec::new());
    for position in 0..N {
        let (numbers, real_part) = match n.at(position)? {
            Arg::Tensor(x) => (x.numbers(), Operand::Tensor(x.numbers().part(b, 0)?)),
            Arg::Complex(parts) => {
                let pair = b.constant(Tensor::from_slice(&[2], &parts)?)?;
                (Numbers::Complex(pair), Operand::Number(Number::Float(parts[0])))
            }
            _ => {
                let number: Operand = n.at(position)?;
                (Numbers::Real(number.tensor(b, DType::F64)?), number)
            }
        };
        given.push(numbers);
        real_parts.push(real_part);
    }
    // There are no pairs of `bf16`.
    let dtype = match float_type(n, result_type(b, n, &real_parts)?) {
        DType::BF16 => DType::F32,
        dtype => dtype,
    };
    let mut operands = [given[0]; N];
    for (operand, numbers) in operands.iter_mut().zip(given) {
        *operand = numbers.cast(b, dtype)?;
    }
    Ok(operands)
}

fn map<const N: usize>(
    b: &mut Builder,
    n: &Node<'_, '_>,
    formula: impl for<'s> Fn([Complex<'s>; N]) -> Complex<'s>,
) -> Result<Value> {
    if !n.gives_complex() {
        return Err(refusal());
    }
    operands(b, n).and_then(|operands| complex::map(b, operands, formula))
}

/// A real result is still complex if it is written into a complex tensor.
fn map_to_real<const N: usize>(
    b: &mut Builder,
    n: &Node<'_, '_>,
    formula: impl for<'s> FnOnce([Complex<'s>; N]) -> Scalar<'s>,
) -> Result<Value> {
    let result = operands(b, n).and_then(|operands| complex::map_to_real(b, operands, formula))?;
    if n.gives_complex() {
        Numbers::Real(result).cast(b, n.result_dtype()?)?.pairs(b)
    } else {
        Ok(result)
    }
}

fn add(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    fn combine<'s>(
        name: &str,
        x: Complex<'s>,
        y: Complex<'s>,
        alpha: Option<Complex<'s>>,
    ) -> Complex<'s> {
        let (x, y) = if name == "rsub" { (y, x) } else { (x, y) };
        let y = alpha.map_or(y, |alpha| alpha * y);
        if name == "add" { x + y } else { x - y }
    }
    match n.get::<f64>("alpha") {
        Ok(1.0) => map(b, n, |[x, y]| combine(n.name, x, y, None)),
        _ => map(b, n, |[x, y, alpha]| combine(n.name, x, y, Some(alpha))),
    }
}

fn is_close(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (relative, absolute): (f64, f64) = (n.get("rtol")?, n.get("atol")?);
    let nans_match: bool = n.get("equal_nan")?;
    map_to_real(b, n, |[x, y]| {
        let distance = (x - y).abs();
        let is_near = distance.le(y.abs() * relative + absolute) & distance.lt(f64::INFINITY);
        let close = x.equals(y) | is_near;
        if nans_match { close | (!x.equals(x) & !y.equals(y)) } else { close }
    })
}

/// The input as pairs of the result's dtype.
fn accumulated(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    if !n.gives_complex() {
        return Err(refusal());
    }
    n.at::<Numbers>(0)?.cast(b, n.result_dtype()?)?.pairs(b)
}
