//! Making complex numbers and taking them apart, and casts, which may do either.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::complex::{self, Complex, Numbers};

use super::{Row, items, row};
use crate::item::Item;
use crate::node::{Node, TypeCode};
use crate::tensor;

/// The dtypes of results, which follow from the inputs'.
pub(super) const DTYPES: &[&str] = &["Tcomplex", "Tout", "Treal"];

pub(super) const ROWS: &[Row] = &[
    items("Cast", cast),
    items("Complex", |b, n| {
        let pairs =
            complex::map(b, n.inputs()?.map(Numbers::Real), |[x, y]| Complex::new(x.re, y.re));
        Ok(vec![Item::Complex(pairs?)])
    })
    .ignoring(DTYPES),
    items("Conj", |b, n| Ok(vec![n.item(0)?.numbers()?.conjugate(b)?.into()])),
    items("ConjugateTranspose", |b, n| {
        let x = n.item(0)?.numbers()?.conjugate(b)?;
        let mut order = ops::normalize_axes(b, &n.constants(b, 1)?, x.dims(b)?.len())?;
        order.extend(x.are_complex().then_some(order.len()));
        Ok(vec![x.with_value(ops::transpose(b, x.value(), &order)?).into()])
    }),
    row("Real", |b, n| n.item(0)?.numbers()?.part(b, 0)).ignoring(DTYPES),
    row("Imag", |b, n| n.item(0)?.numbers()?.part(b, 1)).ignoring(DTYPES),
    row("Angle", |b, n| complex::map_to_real(b, operands(n)?, |[z]| z.angle())).ignoring(DTYPES),
    row("ComplexAbs", |b, n| complex::map_to_real(b, operands(n)?, |[z]| z.abs())).ignoring(DTYPES),
];

/// All the inputs, which must be `N` tensors of real or complex numbers.
pub(super) fn operands<const N: usize>(n: &Node<'_>) -> Result<[Numbers; N]> {
    let all = n.items.iter().map(Item::numbers).collect::<Result<Vec<_>>>()?;
    all.try_into().map_err(|_| Error::invalid(format!("it takes {N} inputs")))
}

fn cast(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let convert = if n.flag("Truncate")? { truncate } else { ops::cast };
    let (x, TypeCode(code)) = (n.item(0)?.numbers()?, n.required("DstT")?);
    if let Some(part) = tensor::complex_part(code) {
        return Ok(vec![Item::Complex(x.with_value(convert(b, x.value(), part)?).pairs(b)?)]);
    }
    let real = x.part(b, 0)?;
    Ok(vec![Item::Tensor(convert(b, real, tensor::dtype(code)?)?)])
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
