//! The program's inputs and outputs. A shape or a scalar crosses as a tensor of `i64`.

use rustc_hash::FxHashSet;
use tensmith_ir::runtime::program::Argument;
use tensmith_ir::runtime::{Dim, ValueType};
use tensmith_ir::{Error, Expr, PartialDims, PartialType, Result, Sym, Type};

use super::Emitter;
use super::binding::Trust;
use super::control::register_of;
use super::places::stored_type;

/// A type as callers see it. Sizes that depend on more than the inputs' `symbols` go unnamed.
fn value_type(ty: &Type, symbols: &FxHashSet<Sym>) -> Result<ValueType> {
    let dim = |size: Expr| match (size.as_const().map(usize::try_from), size.as_sym()) {
        (Some(Ok(fixed)), _) => Dim::Fixed(fixed),
        _ if !size.symbols().iter().all(|symbol| symbols.contains(symbol)) => Dim::Any,
        (_, Some(symbol)) => Dim::Named(symbol.name().to_owned()),
        _ => Dim::Named(size.to_string()),
    };
    let partial_dims = |elements: &PartialType| match elements.dims() {
        PartialDims::Ranked(dims) => Some(dims.iter().map(|d| d.map_or(Dim::Any, dim)).collect()),
        _ => None,
    };
    let sequence =
        |elements| ValueType::Sequence { dims: partial_dims(elements), dtype: elements.dtype() };
    Ok(match (ty, stored_type(ty)) {
        (_, Some(tensor)) => {
            let dims = tensor.dims().iter().copied().map(dim).collect();
            ValueType::Tensor { dtype: tensor.dtype(), dims }
        }
        (Type::Sequence(elements), _) => sequence(elements),
        (Type::OptionalSequence(elements), _) => ValueType::Optional(Box::new(sequence(elements))),
        (Type::Optional(content), _) => {
            let dtype = content.dtype();
            ValueType::Optional(Box::new(match partial_dims(content) {
                Some(dims) => ValueType::Tensor { dtype, dims },
                None => ValueType::UnrankedTensor { dtype },
            }))
        }
        _ => {
            return Err(Error::unsupported(format!("a model cannot take or give {ty}"))
                .with_remedy("pass the fields separately"));
        }
    })
}

impl Emitter<'_> {
    fn input_symbols(&self) -> FxHashSet<Sym> {
        self.function.body().binds().iter().copied().collect()
    }

    /// Declares the inputs, and binds and checks the symbols of their types.
    pub(super) fn declare_inputs(&mut self) -> Result<()> {
        let symbols = self.input_symbols();
        let mut observations = Vec::new();
        for input in self.function.inputs() {
            let name = format!("input `{}`", input.name());
            let ty = value_type(self.function.ty(input.value()), &symbols);
            let ty = ty.map_err(|error| error.at(&name))?;
            let register = self.asm.program.input(input.name(), ty, input.default().cloned());
            observations.extend(self.receive(input.value(), register, Trust::Signature, &name));
        }
        self.unify(observations)
    }

    pub(super) fn declare_outputs(&mut self, results: &[Argument]) -> Result<()> {
        let symbols = self.input_symbols();
        for ((name, value), &result) in self.function.outputs().zip(results) {
            let ty = value_type(self.function.ty(value), &symbols);
            let ty = ty.map_err(|error| error.at(&format!("output `{name}`")))?;
            self.asm.program.output(name, ty, register_of(result)?);
        }
        Ok(())
    }
}
