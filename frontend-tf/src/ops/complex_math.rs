//! Arithmetic and functions of complex numbers, which stand in for the rows of the same names.

use tensmith_ir::{Builder, Result};
use tensmith_ops::complex::{self, Complex, Numbers};
use tensmith_ops::{self as ops, ReduceKind, linalg};

use super::complex::operands;
use super::{Row, items};
use crate::item::Item;
use crate::node::Node;

pub(super) const TWINS: &[Row] = &[
    items("Mul", |b, n| map(b, n, |[x, y]| x * y)),
    items("Div", |b, n| map(b, n, |[x, y]| x / y)),
    items("RealDiv", |b, n| map(b, n, |[x, y]| x / y)),
    items("DivNoNan", |b, n| map(b, n, |[x, y]| unless_zero(y, x / y))),
    items("MulNoNan", |b, n| map(b, n, |[x, y]| unless_zero(y, x * y))),
    items("Xdivy", |b, n| map(b, n, |[x, y]| unless_zero(x, x / y))),
    items("Xlogy", |b, n| map(b, n, |[x, y]| unless_zero(x, x * y.log()))),
    items("Xlog1py", |b, n| map(b, n, |[x, y]| unless_zero(x, x * y.log1p()))),
    items("SquaredDifference", |b, n| map(b, n, |[x, y]| (x - y).conj() * (x - y))),
    items("Pow", |b, n| map(b, n, |[x, y]| x.pow(y))),
    items("Square", |b, n| map(b, n, |[z]| z * z)),
    items("Inv", |b, n| map(b, n, |[z]| z.reciprocal())),
    items("Reciprocal", |b, n| map(b, n, |[z]| z.reciprocal())),
    items("Sqrt", |b, n| map(b, n, |[z]| z.sqrt())),
    items("Rsqrt", |b, n| map(b, n, |[z]| z.sqrt().reciprocal())),
    items("Exp", |b, n| map(b, n, |[z]| z.exp())),
    items("Expm1", |b, n| map(b, n, |[z]| z.expm1())),
    items("Log", |b, n| map(b, n, |[z]| z.log())),
    items("Log1p", |b, n| map(b, n, |[z]| z.log1p())),
    items("Sin", |b, n| map(b, n, |[z]| z.sin())),
    items("Cos", |b, n| map(b, n, |[z]| z.cos())),
    items("Tan", |b, n| map(b, n, |[z]| z.tan())),
    items("Sinh", |b, n| map(b, n, |[z]| z.sinh())),
    items("Cosh", |b, n| map(b, n, |[z]| z.cosh())),
    items("Tanh", |b, n| map(b, n, |[z]| z.tanh())),
    items("Asin", |b, n| map(b, n, |[z]| z.asin())),
    items("Acos", |b, n| map(b, n, |[z]| z.acos())),
    items("Atan", |b, n| map(b, n, |[z]| z.atan())),
    items("Asinh", |b, n| map(b, n, |[z]| z.asinh())),
    items("Acosh", |b, n| map(b, n, |[z]| z.acosh())),
    items("Atanh", |b, n| map(b, n, |[z]| z.atanh())),
    items("Sigmoid", |b, n| map(b, n, |[z]| z.sigmoid())),
    items("Sign", |b, n| map(b, n, |[z]| z.sign())),
    items("OnesLike", |b, n| map(b, n, |[z]| z.like(1.0))),
    items("EuclideanNorm", |b, n| {
        let sizes = complex::map_to_real(b, [n.item(0)?.numbers()?], |[z]| z.abs())?;
        let axes = n.ints(b, 1)?;
        let norms = ops::reduce(b, ReduceKind::L2, sizes, &axes, n.flag("keep_dims")?)?;
        Ok(vec![Item::Complex(Numbers::Real(norms).pairs(b)?)])
    }),
    items("MatrixInverse", |b, n| {
        let matrices = system(b, n)?;
        Ok(vec![Item::Complex(linalg::complex_inverse(b, matrices)?)])
    }),
    items("MatrixSolve", |b, n| {
        let (matrices, right) = (system(b, n)?, n.item(1)?.numbers()?);
        Ok(vec![Item::Complex(linalg::complex_solve(b, matrices, right)?)])
    }),
    items("Prod", |b, n| {
        let z = n.item(0)?.numbers()?;
        let axes = ops::normalize_axes(b, &n.constants(b, 1)?, z.dims(b)?.len())?;
        Ok(vec![Item::Complex(complex::product(b, z.value(), &axes, n.flag("keep_dims")?)?)])
    }),
    items("Cumprod", |b, n| {
        let z = n.item(0)?.numbers()?;
        let axis = ops::normalize_axis(b, n.constant(b, 1)?, z.dims(b)?.len())?;
        let flipped = Vec::from_iter(n.flag("reverse")?.then_some(axis));
        let factors = ops::flip(b, z.value(), &flipped)?;
        let products = complex::running_product(b, factors, axis, n.flag("exclusive")?)?;
        Ok(vec![Item::Complex(ops::flip(b, products, &flipped)?)])
    }),
];

fn map<const N: usize>(
    b: &mut Builder,
    n: &Node<'_>,
    formula: impl for<'s> Fn([Complex<'s>; N]) -> Complex<'s>,
) -> Result<Vec<Item>> {
    Ok(vec![Item::Complex(complex::map(b, operands(n)?, formula)?)])
}

fn system(b: &mut Builder, n: &Node<'_>) -> Result<Numbers> {
    let matrices = n.item(0)?.numbers()?;
    if n.flag("adjoint")? { matrices.conjugate(b)?.transposed(b) } else { Ok(matrices) }
}

fn unless_zero<'s>(tested: Complex<'s>, result: Complex<'s>) -> Complex<'s> {
    result.like(0.0).or_else(tested.is_zero(), result)
}
