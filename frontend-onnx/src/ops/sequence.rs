//! Sequences and optionals.
//!
//! Exporters pass `chunk` and `unbind` through sequences. So the tensors of a short sequence are
//! remembered where they are known, and its readers use them directly.

use tensmith_ir::{Builder, DType, Expr, Result, Type, Value};
use tensmith_ops::{self as ops, optional, sequence};

use super::{Row, axis_of, row};
use crate::containers::{self, declared_rank};
use crate::node::Node;
use crate::signature::container_type;

pub(super) const ROWS: &[Row] = &[
    row("ConcatFromSequence", 11, concat),
    row("Optional", 15, wrap),
    row("OptionalGetElement", 15, |b, n| Ok(vec![containers::content(b, n.input(0)?, n.hint(0))?])),
    row("OptionalHasElement", 15, |b, n| match n.optional_input(0) {
        Some(x) => Ok(vec![optional::has_value(b, x)?]),
        None => Ok(vec![b.number(DType::Bool, 0.0)?]),
    }),
    row("SequenceAt", 11, at),
    row("SequenceConstruct", 11, |b, n| {
        let dtype = b.dtype(n.input(0)?)?;
        construct(b, n, dtype, n.inputs_from(0)?)
    }),
    row("SequenceEmpty", 11, |b, n| construct(b, n, n.get_or("dtype", DType::F32)?, Vec::new())),
    row("SequenceErase", 11, erase),
    row("SequenceInsert", 11, insert),
    row("SequenceLength", 11, |b, n| {
        let length = match listed(n)? {
            Some(tensors) => tensors.len().into(),
            None => sequence::length(b, n.input(0)?)?,
        };
        Ok(vec![b.ints(DType::I64, &[], &[length])?])
    }),
    row("SplitToSequence", 11, split),
];

/// The most tensors that are remembered of one sequence, which keeps a chain of edits linear.
const MAX_LISTED: usize = 128;

/// The tensors in the node's first input, if they are known.
fn listed(n: &Node<'_>) -> Result<Option<Vec<Value>>> {
    Ok(n.scope.model.listed.borrow().get(&n.input(0)?).cloned())
}

/// `position` as an index below `bound` into `tensors`, if it is known and in range.
fn known_position(position: Expr, tensors: &[Value], bound: usize) -> Option<usize> {
    let position = position.as_const()?;
    let from_start = if position < 0 { position + tensors.len() as i64 } else { position };
    usize::try_from(from_start).ok().filter(|&index| index < bound)
}

fn construct(
    b: &mut Builder,
    n: &Node<'_>,
    dtype: DType,
    tensors: Vec<Value>,
) -> Result<Vec<Value>> {
    let sequence = match tensors[..] {
        [] => containers::empty(b, dtype)?,
        _ => sequence::construct(b, &tensors)?,
    };
    if tensors.len() <= MAX_LISTED {
        n.scope.model.listed.borrow_mut().insert(sequence, tensors);
    }
    Ok(vec![sequence])
}

fn insert(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [sequence, tensor] = n.inputs()?;
    let position = n.optional_input(2).map(|position| b.read_int(position)).transpose()?;
    if let Some(mut tensors) = listed(n)?
        && let end = tensors.len()
        && let Some(index) = known_position(position.unwrap_or(end.into()), &tensors, end + 1)
    {
        tensors.insert(index, tensor);
        return construct(b, n, b.dtype(tensor)?, tensors);
    }
    Ok(vec![containers::insert(b, sequence, tensor, position)?])
}

fn erase(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (sequence, ty) = (n.input(0)?, sequence::element_type(b, n.input(0)?)?);
    let position = n.optional_input(1).map_or(Ok((-1).into()), |position| b.read_int(position))?;
    if let Some(mut tensors) = listed(n)?
        && let Some(index) = known_position(position, &tensors, tensors.len())
    {
        tensors.remove(index);
        return construct(b, n, ty.dtype(), tensors);
    }
    Ok(vec![sequence::erase(b, sequence, Some(position))?])
}

fn at(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let position = b.read_int(n.input(1)?)?;
    if let Some(tensors) = listed(n)?
        && let Some(index) = known_position(position, &tensors, tensors.len())
    {
        return Ok(vec![tensors[index]]);
    }
    Ok(vec![containers::at(b, n.input(0)?, position, n.hint(0))?])
}

fn concat(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (sequence, stacks) = (n.input(0)?, n.get_or("new_axis", false)?);
    let (ty, added) = (sequence::element_type(b, sequence)?, usize::from(stacks));
    let hinted = declared_rank(n.hint(0)).and_then(|rank| rank.checked_sub(added));
    let mut dims = containers::known_dims(&ty, hinted)?;
    let axis = ops::normalize_axis(b, n.required("axis")?, dims.len() + added)?;
    if let Some(tensors) = listed(n)?.filter(|tensors| !tensors.is_empty()) {
        return Ok(vec![if stacks { ops::stack } else { ops::concat }(b, &tensors, axis)?]);
    }
    dims.splice(axis..axis + 1 - added, [None]);
    let builtin = if stacks { "sequence.stack" } else { "sequence.concat" };
    Ok(vec![containers::take(b, builtin, sequence, &[axis.into()], ty.dtype(), dims)?])
}

fn split(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, dtype, dims) = (axis_of(b, n, x, 0)?, b.dtype(x)?, b.dims(x)?);
    let sizes = n.optional_input(1).map_or_else(|| b.number(DType::I64, 1.0), Ok)?;
    // The standard has any `split` override `keepdims`. But PyTorch writes `unbind` with a scalar 1
    // beside it, for onnxruntime.
    let keeps_axis = n.get_or("keepdims", true)? || b.rank(sizes)? > 0 || {
        let size = b.read_int(sizes)?;
        !b.decide(
            size.equals(1).or(dims[axis].equals(1)),
            "pieces without their axis must have a size of 1",
        )?
    };
    if let Some(sizes) = known_sizes(b, sizes, dims[axis])? {
        let mut pieces = ops::split(b, x, axis, &sizes)?;
        for piece in pieces.iter_mut().filter(|_| !keeps_axis) {
            *piece = ops::squeeze(b, *piece, &[axis])?;
        }
        return construct(b, n, dtype, pieces);
    }
    Ok(vec![if keeps_axis {
        sequence::split(b, x, sizes, axis)?
    } else {
        sequence::unstack(b, x, axis)?
    }])
}

/// The sizes of the pieces of `dim`, if there are known to be few. A scalar is the size of each.
fn known_sizes(b: &mut Builder, sizes: Value, dim: Expr) -> Result<Option<Vec<Expr>>> {
    let is_few = |count: Expr| count.as_const().filter(|&count| count <= MAX_LISTED as i64);
    if let [count] = b.dims(sizes)?[..] {
        return is_few(count).map(|_| b.read_ints(sizes)).transpose();
    }
    let size = b.read_int(sizes)?;
    b.require(size.greater(0), "cannot split into pieces of size {}", &[size])?;
    let pieces = |count| (0..count).map(|piece: i64| size.minimum(dim - size * piece)).collect();
    Ok(is_few(b.simplify(dim.ceil_div(size))).map(pieces))
}

fn wrap(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    if let Some(content) = n.optional_input(0) {
        n.ignore("type");
        return Ok(vec![optional::some(b, content)?]);
    }
    let ty = match container_type(n.required("type")?, None)? {
        Type::Sequence(elements) => Type::OptionalSequence(elements),
        ty => ty,
    };
    Ok(vec![optional::none(b, ty)?])
}
