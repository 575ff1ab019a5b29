//! Takes tensors out of sequences and optionals, with the file's declared types to fill gaps.

use tensmith_ir::{Builder, DType, Error, Expr, PartialDims, PartialType, Result, Type, Value};
use tensmith_ops::{optional, sequence};

use crate::proto::TypeProto;
use crate::signature::innermost;

/// A sequence of no tensors.
pub(crate) fn empty(b: &mut Builder, dtype: DType) -> Result<Value> {
    sequence::empty(b, PartialType::new(dtype, PartialDims::Empty))
}

/// As [`sequence::insert`], but an empty sequence takes any dtype: exporters often leave it unsaid.
pub(crate) fn insert(
    b: &mut Builder,
    mut list: Value,
    tensor: Value,
    position: Option<Expr>,
) -> Result<Value> {
    if matches!(b.ty(tensor), Type::Strings(_)) {
        return Err(crate::lifting::no_containers());
    }
    let (elements, dtype) = (sequence::element_type(b, list)?, b.dtype(tensor)?);
    if *elements.dims() == PartialDims::Empty && elements.dtype() != dtype {
        list = empty(b, dtype)?;
    }
    sequence::insert(b, list, tensor, position)
}

/// The tensor at `position`, whose declared type is `hint`.
pub(crate) fn at(
    b: &mut Builder,
    list: Value,
    position: Expr,
    hint: Option<&TypeProto>,
) -> Result<Value> {
    let elements = sequence::element_type(b, list)?;
    let dims = known_dims(&elements, declared_rank(hint))?;
    take(b, "sequence.at", list, &[position], elements.dtype(), dims)
}

/// The content of an optional, whose declared type is `hint`. Any other value is its own content.
pub(crate) fn content(b: &mut Builder, value: Value, hint: Option<&TypeProto>) -> Result<Value> {
    match b.ty(value).clone() {
        Type::Optional(ty) => {
            take(b, "optional.get", value, &[], ty.dtype(), known_dims(&ty, declared_rank(hint))?)
        }
        _ => optional::get(b, value),
    }
}

/// `value` as an optional if it is `declared` as one, and as its content if it is declared as that.
pub(crate) fn conform(
    b: &mut Builder,
    value: Value,
    declared: Option<&TypeProto>,
) -> Result<Value> {
    let is_plain = matches!(b.ty(value), Type::Tensor(_) | Type::Sequence(_));
    match declared {
        Some(ty) if ty.optional.is_some() && is_plain => optional::some(b, value),
        Some(ty) if ty.tensor.is_some() || ty.sequence.is_some() => content(b, value, declared),
        _ => Ok(value),
    }
}

/// The rank of the tensors in a declared type.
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

/// The tensor that a builtin makes from `container`, with a new symbol for each unknown dim.
pub(crate) fn take(
    b: &mut Builder,
    builtin: &str,
    container: Value,
    ints: &[Expr],
    dtype: DType,
    dims: Vec<Option<Expr>>,
) -> Result<Value> {
    let dims = dims.into_iter().map(|dim| dim.unwrap_or_else(|| b.fresh_size().into()));
    let ty = Type::tensor(dtype, dims);
    Ok(b.builtin(builtin, &[container], ints, vec![ty])?[0])
}
