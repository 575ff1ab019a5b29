//! Complex numbers, and casts, which may give or take them.

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::{Builder, DType, Result, Scalar, Value};
use tensmith_ops as ops;

use super::{Row, items, row};
use crate::item::Item;
use crate::node::{Node, TypeCode};
use crate::tensor;

/// The dtypes of results, which follow from the inputs'.
pub(super) const DTYPES: &[&str] = &["Tcomplex", "Tout", "Treal"];

pub(super) const ROWS: &[Row] = &[
    items("Cast", cast),
    items("Complex", |b, n| complex(b, n.inputs()?)).ignoring(DTYPES),
    items("Conj", |b, n| {
        let [real, imaginary] = parts(b, n)?;
        let negated = b.op(ops::Neg, &[imaginary])?;
        complex(b, [real, negated])
    }),
    row("Real", |b, n| Ok(parts(b, n)?[0])).ignoring(DTYPES),
    row("Imag", |b, n| Ok(parts(b, n)?[1])).ignoring(DTYPES),
    row("Angle", |b, n| of_parts(b, n, |x, y| y.binary(BinaryOp::Atan2, x))).ignoring(DTYPES),
    row("ComplexAbs", |b, n| of_parts(b, n, magnitude)).ignoring(DTYPES),
];

fn cast(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let convert = if n.flag("Truncate")? { truncate } else { ops::cast };
    let TypeCode(code) = n.required("DstT")?;
    match (n.item(0)?, tensor::complex_part(code)) {
        (&Item::Complex(x), Some(part)) => Ok(vec![Item::Complex(convert(b, x, part)?)]),
        (x, Some(part)) => {
            let (real, zero) = (convert(b, x.tensor()?, part)?, b.number(part, 0.0)?);
            complex(b, [real, zero])
        }
        (Item::Complex(_), None) => {
            let [real, _] = parts(b, n)?;
            Ok(vec![Item::Tensor(convert(b, real, tensor::dtype(code)?)?)])
        }
        (x, None) => Ok(vec![Item::Tensor(convert(b, x.tensor()?, tensor::dtype(code)?)?)]),
    }
}

/// Casts by dropping digits, between the dtypes for which TensorFlow does. Others round as usual.
fn truncate(b: &mut Builder, x: Value, to: DType) -> Result<Value> {
    use DType::{BF16, F16, F32, F64};
    let from = b.dtype(x)?;
    if !matches!((from, to), (F64, F32 | F16) | (F32, F16 | BF16)) {
        return ops::cast(b, x, to);
    }
    let bits = if from == F64 { DType::I64 } else { DType::I32 };
    let mask = -1_i64 << (tensor::stored_digits(from) - tensor::stored_digits(to));
    ops::map(b, &[x], |_, v| {
        v[0].is_nan().select(v[0], (v[0].bitcast(bits) & mask).bitcast(from)).cast(to)
    })
}

pub(super) fn complex_input(n: &Node<'_>) -> Result<Value> {
    match n.item(0)? {
        Item::Complex(parts) => Ok(*parts),
        other => Err(other.is_not("complex numbers")),
    }
}

fn complex(b: &mut Builder, [real, imaginary]: [Value; 2]) -> Result<Vec<Item>> {
    let dims = ops::broadcast_dims(b, &b.dims(real)?, &b.dims(imaginary)?)?;
    let parts = [ops::expand(b, real, &dims)?, ops::expand(b, imaginary, &dims)?];
    Ok(vec![Item::Complex(ops::stack(b, &parts, dims.len())?)])
}

/// The real and imaginary parts of the first input.
fn parts(b: &mut Builder, n: &Node<'_>) -> Result<[Value; 2]> {
    let x = complex_input(n)?;
    let axis = b.rank(x)? - 1;
    Ok([ops::pick(b, x, axis, 0)?, ops::pick(b, x, axis, 1)?])
}

fn of_parts(
    b: &mut Builder,
    n: &Node<'_>,
    formula: for<'s> fn(Scalar<'s>, Scalar<'s>) -> Scalar<'s>,
) -> Result<Value> {
    let parts = parts(b, n)?;
    ops::map(b, &parts, |_, v| formula(v[0], v[1]))
}

/// The squares are taken in `f64`, where those of any `f32` neither overflow nor vanish.
fn magnitude<'s>(real: Scalar<'s>, imaginary: Scalar<'s>) -> Scalar<'s> {
    let [x, y] = [real, imaginary].map(|part| part.cast(DType::F64));
    (x * x + y * y).sqrt().cast(real.dtype())
}
