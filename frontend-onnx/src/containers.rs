//! Moves tensors into and out of sequences and optionals.

use tensmith_ir::{Builder, DType, Error, Expr, PartialDims, PartialType, Result, Type, Value};

use crate::proto::TypeProto;
use crate::signature::innermost;

/// Calls a function of the runtime that has one result.
pub(crate) fn call(
    b: &mut Builder,
    builtin: &str,
    inputs: &[Value],
    ints: &[Expr],
    result: Type,
) -> Result<Value> {
    Ok(b.builtin(builtin, inputs, ints, vec![result])?[0])
}

/// A sequence of no tensors.
pub(crate) fn empty(b: &mut Builder, dtype: DType) -> Result<Value> {
    call(b, "sequence.empty", &[], &[], Type::Sequence(PartialType::new(dtype, PartialDims::Empty)))
}

/// What is known of the tensors in `sequence`.
pub(crate) fn elements(b: &Builder, sequence: Value) -> Result<PartialType> {
    match b.ty(sequence) {
        Type::Sequence(elements) => Ok(elements.clone()),
        other => Err(b.invalid(format!("expected a sequence, found {other}"))),
    }
}

/// What holds for `elements` and for `tensor`.
pub(crate) fn joined(b: &Builder, elements: &PartialType, tensor: Value) -> Result<PartialType> {
    let tensor = b.tensor(tensor)?;
    let refusal = || b.invalid(format!("a sequence of {} cannot hold {tensor}", elements.dtype()));
    elements.join(&PartialType::of(tensor)).ok_or_else(refusal)
}

/// `sequence` with `tensor` at `position`, or with none, at its end.
pub(crate) fn insert(
    b: &mut Builder,
    sequence: Value,
    tensor: Value,
    position: Option<Expr>,
) -> Result<Value> {
    let ty = Type::Sequence(joined(b, &elements(b, sequence)?, tensor)?);
    call(b, "sequence.insert", &[sequence, tensor], position.as_slice(), ty)
}

/// The number of tensors in `sequence`.
pub(crate) fn length(b: &mut Builder, sequence: Value) -> Result<Expr> {
    elements(b, sequence)?;
    let length = call(b, "sequence.length", &[sequence], &[], Type::tensor(DType::I64, [0; 0]))?;
    let symbol = b.fresh_size().into();
    b.match_cast(length, Type::Scalar(symbol))?;
    Ok(symbol)
}

/// The tensor at `position`, whose declared type is `hint`.
pub(crate) fn at(
    b: &mut Builder,
    sequence: Value,
    position: Expr,
    hint: Option<&TypeProto>,
) -> Result<Value> {
    let elements = elements(b, sequence)?;
    let ty = tensor_type(b, elements.dtype(), known_dims(&elements, declared_rank(hint))?);
    call(b, "sequence.at", &[sequence], &[position], ty)
}

pub(crate) fn declared_rank(declared: Option<&TypeProto>) -> Option<usize> {
    Some(innermost(declared?)?.shape.as_ref()?.dim.len())
}

/// The dims that all of `elements` have. A `hinted` rank fills a gap, and is checked at run time.
pub(crate) fn known_dims(
    elements: &PartialType,
    hinted: Option<usize>,
) -> Result<Vec<Option<Expr>>> {
    match (elements.dims(), hinted) {
        (PartialDims::Ranked(dims), _) => Ok(dims.clone()),
        (_, Some(rank)) => Ok(vec![None; rank]),
        (_, None) => Err(Error::unsupported(
            "the rank of a tensor in a sequence or an optional is not known",
        )
        .with_remedy("declare the tensor's shape in the model, or pin it with --shape")),
    }
}

/// A tensor type with a new symbol for each dim that is not known.
pub(crate) fn tensor_type(b: &mut Builder, dtype: DType, dims: Vec<Option<Expr>>) -> Type {
    Type::tensor(dtype, dims.into_iter().map(|dim| dim.unwrap_or_else(|| b.fresh_size().into())))
}

/// `value` as an optional, which it may already be.
pub(crate) fn some(b: &mut Builder, value: Value) -> Result<Value> {
    let ty = match b.ty(value) {
        Type::Tensor(tensor) => Type::Optional(PartialType::of(tensor)),
        Type::Sequence(elements) => Type::OptionalSequence(elements.clone()),
        _ => return Ok(value),
    };
    call(b, "optional.some", &[value], &[], ty)
}

/// The content of an optional, whose declared type is `hint`. Any other value is its own content.
pub(crate) fn content(b: &mut Builder, value: Value, hint: Option<&TypeProto>) -> Result<Value> {
    let ty = match b.ty(value).clone() {
        Type::Optional(ty) => tensor_type(b, ty.dtype(), known_dims(&ty, declared_rank(hint))?),
        Type::OptionalSequence(elements) => Type::Sequence(elements),
        _ => return Ok(value),
    };
    call(b, "optional.get", &[value], &[], ty)
}

/// `value` as an optional if it is `declared` as one, and as its content if it is declared as that.
pub(crate) fn conform(
    b: &mut Builder,
    value: Value,
    declared: Option<&TypeProto>,
) -> Result<Value> {
    match declared {
        Some(ty) if ty.optional.is_some() => some(b, value),
        Some(ty) if innermost(ty).is_some() => content(b, value, declared),
        _ => Ok(value),
    }
}
