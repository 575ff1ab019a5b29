//! The types that a file declares.

use tensmith_ir::{
    Builder, ElementType, Error, Expr, PartialDims, PartialType, Result, Type, Value,
};

use crate::proto::{Dimension, MapTypeProto, TensorTypeProto, TypeProto, ValueInfo};
use crate::{lifting, tensor};

/// The type of a sequence or an optional, whose tensors have the `pinned` shape if there is one.
pub(crate) fn container_type(ty: &TypeProto, pinned: Option<&Vec<usize>>) -> Result<Type> {
    let (wrap, element): (fn(PartialType) -> Type, _) = match (&ty.sequence, &ty.optional) {
        (Some(sequence), _) => (Type::Sequence, &sequence.element),
        (_, Some(optional)) => match &optional.element.sequence {
            Some(sequence) => (Type::OptionalSequence, &sequence.element),
            None => (Type::Optional, &optional.element),
        },
        _ => (Type::Optional, ty),
    };
    let tensor = element.tensor.as_ref().ok_or_else(|| {
        Error::unsupported(
            "only tensors, maps, and sequences and optionals of tensors are supported",
        )
    })?;
    if tensor.elem_type == tensor::STRING {
        return Err(lifting::no_containers());
    }
    let dims = match (pinned, &tensor.shape) {
        (Some(dims), _) => PartialDims::Ranked(dims.iter().map(|&dim| Some(dim.into())).collect()),
        (None, Some(shape)) => PartialDims::Ranked(shape.dim.iter().map(fixed_size).collect()),
        (None, None) => PartialDims::Any,
    };
    Ok(wrap(PartialType::new(tensor::dtype(tensor.elem_type.into())?, dims)))
}

/// The type of an array of such maps.
pub(crate) fn map_type(map: &MapTypeProto, dims: Vec<Expr>) -> Result<Type> {
    let keys = tensor::element_type(map.key_type.into())?;
    let values = map.value_type.tensor.as_ref().filter(|_| keys.can_be_key()).ok_or_else(|| {
        Error::unsupported("only maps from int64 or strings to numbers or strings are supported")
    })?;
    Ok(Type::Maps { keys, values: tensor::element_type(values.elem_type.into())?, dims })
}

/// A dim's size if it is a number. Some exporters write -1 for one that is not known.
pub(crate) fn fixed_size(dim: &Dimension) -> Option<Expr> {
    dim.value.filter(|&size| size >= 0).map(Expr::from)
}

/// The tensor type inside any sequences and optionals of `ty`.
pub(crate) fn innermost(ty: &TypeProto) -> Option<&TensorTypeProto> {
    let mut layers = std::iter::successors(Some(ty), |ty| {
        ty.sequence.as_ref().or(ty.optional.as_ref()).map(|container| &container.element)
    });
    layers.find_map(|ty| ty.tensor.as_ref())
}

/// Makes sure that an output has the dtype that the file declares. Its dims are only hints.
pub(crate) fn check_output(b: &Builder, declared: &ValueInfo, value: Value) -> Result<()> {
    let code = declared.ty.as_ref().and_then(innermost).map_or(0, |tensor| tensor.elem_type);
    let actual = match b.ty(value) {
        _ if code == 0 => return Ok(()),
        Type::Sequence(ty) | Type::Optional(ty) | Type::OptionalSequence(ty) => {
            ElementType::Number(ty.dtype())
        }
        _ => b.element_type(value)?,
    };
    match tensor::element_type(code.into())? {
        expected if expected == actual => Ok(()),
        expected => Err(b
            .invalid(format!("the model declares it as {expected}, but computes it as {actual}"))
            .with_remedy("check the model with `onnx.checker.check_model(full_check=True)`")),
    }
}
