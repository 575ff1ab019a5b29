//! Functions of one tensor, element by element, and softmax.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Abs", |b, n| plain(b, n, ops::Abs)),
    row("Acos", |b, n| plain(b, n, ops::Acos)),
    row("Acosh", |b, n| plain(b, n, ops::Acosh)),
    row("Asin", |b, n| plain(b, n, ops::Asin)),
    row("Asinh", |b, n| plain(b, n, ops::Asinh)),
    row("Atan", |b, n| plain(b, n, ops::Atan)),
    row("Atanh", |b, n| plain(b, n, ops::Atanh)),
    row("BesselI0", |b, n| plain(b, n, ops::BesselI0)),
    row("Ceil", |b, n| plain(b, n, ops::Ceil)),
    row("Cos", |b, n| plain(b, n, ops::Cos)),
    row("Cosh", |b, n| plain(b, n, ops::Cosh)),
    row("Erf", |b, n| plain(b, n, ops::Erf)),
    row("Erfc", |b, n| plain(b, n, ops::Erfc)),
    row("Exp", |b, n| plain(b, n, ops::Exp)),
    row("Expm1", |b, n| plain(b, n, ops::Expm1)),
    row("Floor", |b, n| plain(b, n, ops::Floor)),
    row("Inv", |b, n| plain(b, n, ops::Reciprocal)),
    row("Invert", |b, n| plain(b, n, ops::Not)),
    row("IsFinite", |b, n| plain(b, n, ops::IsFinite)),
    row("IsInf", |b, n| plain(b, n, ops::IsInf)),
    row("IsNan", |b, n| plain(b, n, ops::IsNan)),
    row("Lgamma", |b, n| plain(b, n, ops::Lgamma)),
    row("Log", |b, n| plain(b, n, ops::Log)),
    row("Log1p", |b, n| plain(b, n, ops::Log1p)),
    row("LogicalNot", |b, n| plain(b, n, ops::Not)),
    row("Neg", |b, n| plain(b, n, ops::Neg)),
    row("Reciprocal", |b, n| plain(b, n, ops::Reciprocal)),
    row("Relu", |b, n| plain(b, n, ops::Relu)),
    row("Rint", |b, n| plain(b, n, ops::Round)),
    row("Round", |b, n| plain(b, n, ops::Round)),
    row("Rsqrt", |b, n| plain(b, n, ops::Rsqrt)),
    row("Sigmoid", |b, n| plain(b, n, ops::Sigmoid)),
    row("Sign", |b, n| plain(b, n, ops::Sign)),
    row("Sin", |b, n| plain(b, n, ops::Sin)),
    row("Sinh", |b, n| plain(b, n, ops::Sinh)),
    row("Softplus", |b, n| plain(b, n, ops::Softplus)),
    row("Softsign", |b, n| plain(b, n, ops::Softsign)),
    row("Sqrt", |b, n| plain(b, n, ops::Sqrt)),
    row("Tan", |b, n| plain(b, n, ops::Tan)),
    row("Tanh", |b, n| plain(b, n, ops::Tanh)),
    row("Square", |b, n| b.op(ops::Mul, &[n.input(0)?; 2])),
    row("Elu", |b, n| plain(b, n, ops::Elu { alpha: 1.0 })),
    row("Selu", |b, n| plain(b, n, ops::Selu::SELF_NORMALIZING)),
    row("LeakyRelu", |b, n| plain(b, n, ops::LeakyRelu { alpha: n.float("alpha", 0.2)? })),
    row("Relu6", relu6),
    row("Softmax", |b, n| plain(b, n, ops::Softmax { axis: last_axis(b, n)? })),
    row("LogSoftmax", |b, n| plain(b, n, ops::LogSoftmax { axis: last_axis(b, n)? })),
    row("Bitcast", bitcast),
];

fn last_axis(b: &Builder, n: &Node<'_>) -> Result<usize> {
    ops::normalize_axis(b, -1, b.rank(n.input(0)?)?)
}

fn relu6(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let (low, high) = (b.number(b.dtype(x)?, 0.0)?, b.number(b.dtype(x)?, 6.0)?);
    b.op(ops::Clamp, &[x, low, high])
}

fn unsigned(bytes: usize) -> DType {
    match bytes {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    }
}

/// A wider element is a last axis of narrower ones, the least significant first.
fn bitcast(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([x], to) = (n.inputs()?, n.required::<DType>("type")?);
    let (from, mut dims) = (b.dtype(x)?, b.dims(x)?);
    let (bits, rank) = (unsigned(from.size()), dims.len());
    let x = b.op(ops::Bitcast { to: bits }, &[x])?;
    let regrouped = if to.size() < from.size() {
        dims.push((from.size() / to.size()).into());
        b.compute_unchecked(&dims, |k, i| {
            let shift = k.index(i[rank] * to.size() * 8).cast(bits);
            (k.load(x, &i[..rank]) >> shift).cast(unsigned(to.size()))
        })?
    } else if to.size() > from.size() {
        let parts = Expr::from(to.size() / from.size());
        let last = dims.pop().ok_or_else(|| Error::invalid("a scalar cannot become wider"))?;
        b.require(last.equals(parts), "the last dim must be {}, but is {}", &[parts, last])?;
        b.reduce_unchecked(tensmith_ir::Reduction::Sum, &dims, &[parts], |k, i, r| {
            let wide = unsigned(to.size());
            k.load(x, &[i, r].concat()).cast(wide) << k.index(r[0] * from.size() * 8).cast(wide)
        })?
    } else {
        x
    };
    b.op(ops::Bitcast { to }, &[regrouped])
}
