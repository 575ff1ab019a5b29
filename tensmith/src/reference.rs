//! Running a function without compiling it.

use indexmap::IndexMap;
use tensmith_ir::{Expr, Function, PartialDims, PartialType, Type};
use tensmith_runtime::program::Program;
use tensmith_runtime::{Dim, Signature, Value, ValueType};

use crate::Result;
use crate::compiler::on_large_stack;

/// Runs a function in the reference interpreter, which is slow and defines the right answer. The
/// inputs are named as a compiled model's are, and the outputs come in its order.
pub fn interpret<N: AsRef<str>, V: Into<Value>>(
    function: &Function,
    inputs: impl IntoIterator<Item = (N, V)>,
) -> Result<Vec<Value>> {
    let mut given: IndexMap<_, _> =
        inputs.into_iter().map(|(name, value)| (name.as_ref().to_owned(), value.into())).collect();
    let signature = signature(function)?;
    let ordered: Vec<_> = signature
        .inputs()
        .iter()
        .map(|port| given.swap_remove(port.name()).unwrap_or_default())
        .collect();
    if let Some((name, _)) = given.pop() {
        let problem = "the model has no such input".to_owned();
        return Err(tensmith_runtime::Error::Input { name, problem }.into());
    }
    on_large_stack(|| Ok(tensmith_ir::interpret(function, &ordered)?))
}

pub(crate) fn signature(function: &Function) -> Result<Signature> {
    let dim = |size: &Expr| {
        size.as_const()
            .map_or_else(|| Dim::Named(size.to_string()), |size| Dim::Fixed(size as usize))
    };
    let dims = |ty: &PartialType| match ty.dims() {
        PartialDims::Ranked(dims) => {
            Some(dims.iter().map(|size| size.as_ref().map_or(Dim::Any, dim)).collect())
        }
        _ => None,
    };
    let sequence = |ty: &PartialType| ValueType::Sequence { dtype: ty.dtype(), dims: dims(ty) };
    let port = |value| match function.ty(value) {
        Type::Tensor(ty) => {
            Ok(ValueType::Tensor { dtype: ty.dtype(), dims: ty.dims().iter().map(dim).collect() })
        }
        Type::Sequence(ty) => Ok(sequence(ty)),
        Type::Optional(ty) => Ok(ValueType::Optional(Box::new(ValueType::Tensor {
            dtype: ty.dtype(),
            dims: dims(ty).unwrap_or_default(),
        }))),
        Type::OptionalSequence(ty) => Ok(ValueType::Optional(Box::new(sequence(ty)))),
        other => {
            Err(tensmith_ir::Error::unsupported(format!("a model cannot take or give a {other}")))
        }
    };
    let mut program = Program::default();
    let register = program.object();
    for input in function.inputs() {
        program.input(input.name(), port(input.value())?, input.default().cloned());
    }
    for (name, value) in function.outputs() {
        program.output(name, port(value)?, register);
    }
    Ok(program.signature().clone())
}
