//! Python numbers that are read from tensors, and assertions.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, many, number, reduce};
use crate::argument::TensorArg;
use crate::layout::MemoryFormat;
use crate::node::Node;
use crate::number::Number;
use crate::program::{SymInt, TensorMeta};
use crate::promote::Rule;

pub(super) const ROWS: &[Row] = &[
    number("sym_size", |b, n| {
        Ok(Number::Int(dims_of_ranks(b, n.input()?, 1..)?[n.axis(b, "dim", n.input()?)?]))
    }),
    number("sym_numel", |b, n| Ok(Number::Int(b.tensor(n.input()?)?.elements()))),
    number("sym_storage_offset", |_, n| recorded(n, |meta| Some(&meta.storage_offset))),
    number("sym_stride", |b, n| {
        let axis = n.axis(b, "dim", n.input()?)?;
        recorded(n, |meta| meta.strides.get(axis))
    }),
    number("sym_is_contiguous", |_, n| {
        let layout = n.at::<TensorArg<'_>>(0)?.meta.and_then(|meta| n.symbols.layout(meta));
        let layout = layout.ok_or_else(|| Error::unsupported("its input's layout is not known"))?;
        Ok(Number::Bool(layout.is_in(n.get_or("memory_format", MemoryFormat::Contiguous)?)))
    }),
    number("item _local_scalar_dense", |b, n| Number::item(b, n.input()?)),
    number("is_nonzero", |b, n| Ok(Number::Bool(Number::item(b, n.input()?)?.truth(b)?))),
    number("equal", |b, n| {
        let [x, y] = n.first::<Value, 2>()?;
        let (own, other) = (b.dims(x)?, b.dims(y)?);
        let same = Expr::all(own.iter().zip(&other).map(|(own, other)| own.equals(other)));
        let equal = b.branch(same.and(own.len() == other.len()), &mut |b, same| {
            if !same {
                return Ok(vec![b.number(tensmith_ir::DType::Bool, 0.0)?]);
            }
            let equal = Rule::Exact.op(b, n, ops::Equal, &n.first::<_, 2>()?)?;
            Ok(vec![reduce::all_axes(b, ReduceKind::All, equal)?])
        })?;
        Number::item(b, equal[0])
    }),
    many("_assert_scalar", |b, n| {
        let (holds, message) = (n.at::<Number>(0)?, n.get("assert_msg")?);
        match holds.as_expr().is_some_and(|condition| n.symbols.is_waived(condition)) {
            true => Ok(Vec::new()),
            false => assert(b, holds, message),
        }
    }),
    many("_assert_async", |b, n| {
        let holds = Number::item(b, n.input()?)?;
        assert(b, holds, n.get_or("assert_msg", "an assertion of the model failed")?)
    }),
    many("sym_constrain_range sym_constrain_range_for_size", |b, n| {
        let (size, least) = (n.at::<Expr>(0)?, n.name.ends_with("size").then_some(0.into()));
        let above = n.get::<Option<Expr>>("min")?.or(least).map(|least| size.greater_eq(least));
        let below = n.get::<Option<Expr>>("max")?.map(|most| size.less_eq(most));
        let message = "{} is outside the range that the model declares for it";
        b.require(Expr::all(above.into_iter().chain(below)), message, &[size]).map(|()| Vec::new())
    }),
    // Their results are dtypes, which later nodes spell out.
    many("promote_types result_type", |_, n| {
        n.ignore(&["type1", "type2", "tensor", "other", "scalar", "scalar1", "scalar2"]);
        Ok(Vec::new())
    }),
    // It repeats what the file records of the tensor, which has been checked.
    many("_assert_tensor_metadata", |_, n| {
        n.ignore(&["a", "size", "stride", "dtype"]);
        Ok(Vec::new())
    }),
];

/// A number that was recorded of the input's layout.
fn recorded(n: &Node<'_, '_>, part: impl Fn(&TensorMeta) -> Option<&SymInt>) -> Result<Number> {
    let size = n.at::<TensorArg<'_>>(0)?.meta.and_then(part).and_then(|s| n.symbols.resolve(s));
    size.map(Number::Int).ok_or_else(|| Error::unsupported("its input's layout is not known"))
}

fn assert(b: &mut Builder, holds: Number, message: &str) -> Result<Vec<Value>> {
    let condition = holds.truth(b)?;
    // One that must fail may stand in a branch that is never taken.
    if !b.holds(condition) {
        b.check(condition, &message.replace("{}", "{ }"), &[])?;
    }
    Ok(Vec::new())
}
