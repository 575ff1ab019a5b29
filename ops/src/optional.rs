//! A tensor or a sequence that may be absent. A plain tensor or sequence counts as present.

use tensmith_ir::{Builder, DType, PartialType, Result, Type, Value};

use crate::check::call;
use crate::sequence::one_of;

/// The empty value of `ty`, which is an optional's type.
pub fn none(b: &mut Builder, ty: Type) -> Result<Value> {
    if !matches!(ty, Type::Optional(_) | Type::OptionalSequence(_)) {
        return Err(b.invalid(format!("{ty} is not the type of an optional")));
    }
    call(b, "optional.none", &[], &[], ty)
}

/// An optional that holds `content`.
pub fn some(b: &mut Builder, content: Value) -> Result<Value> {
    let ty = match b.ty(content) {
        Type::Tensor(tensor) => Type::Optional(PartialType::of(tensor)),
        Type::Sequence(elements) => Type::OptionalSequence(elements.clone()),
        other => return Err(b.invalid(format!("an optional cannot hold {other}"))),
    };
    call(b, "optional.some", &[content], &[], ty)
}

/// Whether `optional` holds something, as a `bool` of rank 0.
pub fn has_value(b: &mut Builder, optional: Value) -> Result<Value> {
    match b.ty(optional) {
        Type::Optional(_) | Type::OptionalSequence(_) => {
            call(b, "optional.has_value", &[optional], &[], Type::tensor(DType::Bool, [0; 0]))
        }
        _ => b.number(DType::Bool, 1.0),
    }
}

/// What `optional` holds; a run-time error if it is empty. Unknown dims become new symbols.
pub fn get(b: &mut Builder, optional: Value) -> Result<Value> {
    let ty = match b.ty(optional).clone() {
        Type::Optional(content) => one_of(b, &content)?,
        Type::OptionalSequence(elements) => Type::Sequence(elements),
        _ => return Ok(optional),
    };
    call(b, "optional.get", &[optional], &[], ty)
}
