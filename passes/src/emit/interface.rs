//! The program's inputs and outputs. A shape or a scalar crosses as a tensor of `i64`.

use rustc_hash::FxHashSet;
use tensmith_ir::runtime::program::{Obj, Program};
use tensmith_ir::runtime::{Dim, Signature, ValueType};
use tensmith_ir::{
    Error, Expr, Function, Input, Node, NodeKind, PartialDims, PartialType, Result, Sym, Type,
    Value,
};

use super::binding::Trust;
use super::emitter::Emitter;
use super::places::stored_type;
use super::states::{self, Shown};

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
        (Type::Strings(dims), _) => {
            ValueType::Strings { dims: dims.iter().copied().map(dim).collect() }
        }
        (&Type::Maps { keys, values, ref dims }, _) => {
            ValueType::Maps { keys, values, dims: dims.iter().copied().map(dim).collect() }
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

/// Declares a function's inputs, and gives their registers.
fn declare_inputs(function: &Function, program: &mut Program) -> Result<Vec<Obj>> {
    let symbols = function.body().binds().iter().copied().collect();
    let declare = |(input, shown): (&Input, Shown)| {
        let ty = match shown {
            Shown::AsItIs => value_type(function.ty(input.value()), &symbols),
            Shown::Store(dense) => value_type(&dense, &symbols),
            Shown::Hidden => return Ok(program.object()),
        };
        let ty = ty.map_err(|error| error.at(&format!("input `{}`", input.name())))?;
        Ok(program.input(input.name(), ty, input.default().cloned()))
    };
    function.inputs().iter().zip(states::inputs(function)).map(declare).collect()
}

pub(super) fn declare_outputs(
    function: &Function,
    program: &mut Program,
    registers: &[Obj],
) -> Result<()> {
    let unnumbered = |symbol: Sym| match symbol.is_size() {
        true => Sym::size(Dim::unnumbered(symbol.name())),
        false => symbol,
    };
    let symbols = function.body().binds().iter().copied().map(unnumbered).collect();
    let producers = function.producers();
    let ports = function.outputs().zip(states::outputs(function));
    for (((name, value), shown), &register) in ports.zip(registers) {
        let ty = match &shown {
            Shown::AsItIs => function.ty(value),
            Shown::Store(dense) => dense,
            Shown::Hidden => continue,
        };
        let ty = ty.map(&mut |size| size.substitute(&|s| Some(unnumbered(s).into())));
        let ty = match &ty {
            Type::Optional(content)
                if *content.dims() == PartialDims::Any
                    && is_never_empty(function, &producers, value) =>
            {
                ValueType::UnrankedTensor { dtype: content.dtype() }
            }
            _ => {
                value_type(&ty, &symbols).map_err(|error| error.at(&format!("output `{name}`")))?
            }
        };
        program.output(name, ty, register);
    }
    Ok(())
}

/// Whether an optional only carries a tensor out of branches in which its rank differs.
fn is_never_empty(function: &Function, producers: &[Option<&Node>], value: Value) -> bool {
    let is_made_full = |node: &Node| match node.kind() {
        NodeKind::Builtin(name, _) => &**name == "optional.some",
        NodeKind::If(_) => node.outputs().iter().position(|&own| own == value).is_some_and(|at| {
            node.regions()
                .iter()
                .all(|side| is_never_empty(function, producers, side.results()[at]))
        }),
        _ => false,
    };
    function.ty(value).as_tensor().is_some() || producers[value.index()].is_some_and(is_made_full)
}

/// The signature of the model that `function` compiles to. It need not be lowered.
pub fn signature(function: &Function) -> Result<Signature> {
    let mut program = Program::default();
    declare_inputs(function, &mut program)?;
    let registers: Vec<Obj> = function.outputs().map(|_| program.object()).collect();
    declare_outputs(function, &mut program, &registers)?;
    Ok(program.signature().clone())
}

impl Emitter<'_> {
    /// Declares the inputs, binds and checks the symbols of their types, and gives their registers.
    pub(super) fn enter(&mut self) -> Result<Vec<Obj>> {
        let registers = declare_inputs(self.function, &mut self.asm.program)?;
        let inputs = self.function.inputs().iter().zip(&registers);
        let (mut observations, mut stores) = (Vec::new(), Vec::new());
        for ((input, &register), shown) in inputs.zip(states::inputs(self.function)) {
            let name = format!("input `{}`", input.name());
            match shown {
                Shown::Store(_) => stores.push((input.value(), register)),
                _ => observations.extend(self.receive(
                    input.value(),
                    register,
                    Trust::Signature,
                    &name,
                )),
            }
        }
        self.unify(observations)?;
        // A session makes each store agree with its shape, which has now been checked.
        let (stores, their_registers): (Vec<_>, Vec<_>) = stores.into_iter().unzip();
        self.receive_all(&stores, &their_registers, Trust::Full)?;
        Ok(registers)
    }
}
