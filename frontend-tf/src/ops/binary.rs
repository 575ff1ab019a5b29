//! Functions of two or three tensors, element by element.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Error, Expr, Op, Result, Scalar, Value};
use tensmith_ops as ops;

use super::window::Layout;
use super::{Row, plain, require_dims, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Add", |b, n| match n.inputs()? {
        [x, y] if ops::strings::are_strings(b, x) => ops::strings::append(b, x, y),
        _ => plain(b, n, ops::Add),
    }),
    row("AddV2", |b, n| plain(b, n, ops::Add)),
    row("Atan2", |b, n| plain(b, n, ops::Atan2)),
    row("BitwiseAnd", |b, n| plain(b, n, ops::And)),
    row("BitwiseOr", |b, n| plain(b, n, ops::Or)),
    row("BitwiseXor", |b, n| plain(b, n, ops::Xor)),
    row("Div", |b, n| plain(b, n, ops::Div)),
    row("FloorMod", |b, n| plain(b, n, ops::FloorMod)),
    row("Greater", |b, n| plain(b, n, ops::Greater)),
    row("GreaterEqual", |b, n| plain(b, n, ops::GreaterEqual)),
    row("Less", |b, n| plain(b, n, ops::Less)),
    row("LessEqual", |b, n| plain(b, n, ops::LessEqual)),
    row("LogicalAnd", |b, n| plain(b, n, ops::And)),
    row("LogicalOr", |b, n| plain(b, n, ops::Or)),
    row("Maximum", |b, n| plain(b, n, ops::Max)),
    row("Minimum", |b, n| plain(b, n, ops::Min)),
    row("Mod", |b, n| plain(b, n, ops::Rem)),
    row("Mul", |b, n| plain(b, n, ops::Mul)),
    row("RealDiv", |b, n| plain(b, n, ops::Div)),
    row("SelectV2", |b, n| plain(b, n, ops::Select)),
    row("Sub", |b, n| plain(b, n, ops::Sub)),
    row("TruncateMod", |b, n| plain(b, n, ops::Rem)),
    row("Equal", |b, n| equality(b, n, ops::Equal, false)),
    row("NotEqual", |b, n| equality(b, n, ops::NotEqual, true)),
    row("SquaredDifference", |b, n| formula(b, n, |x, y| (x - y) * (x - y))),
    row("DivNoNan", |b, n| formula(b, n, |x, y| y.ne(0).select(x / y, 0))),
    row("MulNoNan", |b, n| formula(b, n, |x, y| y.ne(0).select(x * y, 0))),
    row("Xdivy", |b, n| formula(b, n, |x, y| x.ne(0).select(x / y, 0))),
    row("Xlogy", |b, n| formula(b, n, |x, y| x.ne(0).select(x * y.log(), 0))),
    row("Xlog1py", |b, n| formula(b, n, |x, y| x.ne(0).select(x * y.log1p(), 0))),
    // Unlike Python, TensorFlow rounds the quotient of floats before it takes the floor.
    row("FloorDiv", |b, n| quotient(b, n, ops::FloorDiv, |x, y| (x / y).floor())),
    row("TruncateDiv", |b, n| quotient(b, n, ops::Div, |x, y| (x / y).trunc())),
    row("LeftShift", |b, n| formula(b, n, |x, y| x << shift(y))),
    row("RightShift", |b, n| formula(b, n, |x, y| x >> shift(y))),
    row("Pow", pow),
    row("AddN", add_n),
    row("BiasAdd", bias_add),
    row("BiasAddV1", bias_add),
    row("ClipByValue", |b, n| ops::map(b, &n.inputs::<3>()?, |_, v| v[0].min(v[2]).max(v[1]))),
    row("Select", select),
];

type Formula = for<'s> fn(Scalar<'s>, Scalar<'s>) -> Scalar<'s>;

fn formula(b: &mut Builder, n: &Node<'_>, formula: Formula) -> Result<Value> {
    ops::map_wide(b, &n.inputs::<2>()?, |_, v| formula(v[0], v[1]))
}

fn quotient(b: &mut Builder, n: &Node<'_>, integers: impl Op, floats: Formula) -> Result<Value> {
    if b.dtype(n.input(0)?)?.is_float() { formula(b, n, floats) } else { plain(b, n, integers) }
}

/// Python's `==` and `!=` give a scalar, `mismatched`, for shapes that do not broadcast.
fn equality(b: &mut Builder, n: &Node<'_>, op: impl Op, mismatched: bool) -> Result<Value> {
    let [x, y] = n.inputs()?;
    let pairs = b.dims(x)?.into_iter().rev().zip(b.dims(y)?.into_iter().rev());
    let clashes =
        Expr::any(pairs.map(|(x, y)| Expr::all([x.differs(y), x.differs(1), y.differs(1)])));
    let is_lenient = !n.get_or("incompatible_shape_error", true)?;
    if is_lenient && !b.decide(!clashes, "the shapes do not broadcast; pin them with --shape")? {
        return b.number(DType::Bool, f64::from(u8::from(mismatched)));
    }
    if !ops::strings::are_strings(b, x) {
        return plain(b, n, op);
    }
    let are_equal = ops::strings::equal(b, x, y)?;
    if mismatched { b.op(ops::Not, &[are_equal]) } else { Ok(are_equal) }
}

/// TensorFlow clamps the amount of a shift.
fn shift(amount: Scalar<'_>) -> Scalar<'_> {
    amount.max(0).min(i64::from(amount.dtype().bits()) - 1)
}

fn pow(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, mut y] = n.inputs()?;
    if b.dtype(y)?.is_int() {
        y = ops::map(b, &[y], |_, y| y[0].checked(y[0].ge(0), Fault::InvalidValue))?;
    }
    b.op(ops::Pow, &[x, y])
}

fn add_n(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let first = n.input(0)?;
    let (dtype, dims) = (b.dtype(first)?, b.dims(first)?);
    let mut total = ops::widen(b, first)?;
    for &term in &n.all_inputs()?[1..] {
        require_dims(b, term, &dims)?;
        let term = ops::widen(b, term)?;
        total = b.op(ops::Add, &[total, term])?;
    }
    ops::cast(b, total, dtype)
}

fn bias_add(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x, bias] = n.inputs()?;
    let axis = Layout::read(n)?.channel_axis(b, x)?;
    let mut dims = b.dims(x)?.split_off(axis);
    require_dims(b, bias, &dims[..1])?;
    dims[1..].fill(1.into());
    let bias = b.reshape(bias, &dims)?;
    b.op(ops::Add, &[x, bias])
}

/// The condition is a scalar, a vector that picks rows, or as large as the two others.
fn select(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [condition, x, y] = n.inputs()?;
    let (dims, rank) = (b.dims(x)?, b.rank(condition)?);
    if rank > dims.len() || (2..dims.len()).contains(&rank) {
        return Err(Error::invalid(format!("{} cannot pick from {}", b.ty(condition), b.ty(x))));
    }
    require_dims(b, y, &dims)?;
    require_dims(b, condition, &dims[..rank])?;
    b.compute_unchecked(&dims, |k, i| {
        k.load(condition, &i[..rank]).select(k.load(x, i), k.load(y, i))
    })
}
