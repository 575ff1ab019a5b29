//! The types of a model's inputs and outputs.

use std::collections::{HashMap, HashSet};

use tensmith_ir::symbols::model_size;
use tensmith_ir::{Builder, Error, Expr, PartialDims, PartialType, Result, Type, Value};

use crate::Options;
use crate::proto::{Dimension, GraphProto, TensorTypeProto, TypeProto, ValueInfo};
use crate::tensor;

/// Declares the inputs of `graph`. One that has an initializer is a constant, and is left out.
pub(crate) fn declare_inputs<'a>(
    b: &mut Builder,
    graph: &'a GraphProto,
    options: &Options,
) -> Result<Vec<(&'a str, Value)>> {
    let constants: HashSet<&str> = graph.constant_names().collect();
    let inputs: Vec<&ValueInfo> =
        graph.input.iter().filter(|input| !constants.contains(&*input.name)).collect();
    let names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
    options.check_pinned(&names)?;
    let sizes = NamedSizes::new(b, &inputs, options);
    let declare = |input: &'a ValueInfo| {
        let ty = input_type(b, input, options.shapes().get(&input.name), &sizes)
            .map_err(|error| error.at(&format!("input {:?}", input.name)))?;
        Ok((input.name.as_str(), b.input(&input.name, ty)?))
    };
    inputs.into_iter().map(declare).collect()
}

fn input_type(
    b: &mut Builder,
    input: &ValueInfo,
    pinned: Option<&Vec<usize>>,
    sizes: &NamedSizes<'_>,
) -> Result<Type> {
    let ty = input.ty.as_ref().ok_or_else(|| Error::invalid("it has no type"))?;
    let Some(tensor) = &ty.tensor else { return container_type(ty, pinned) };
    let dtype = tensor::dtype(tensor.elem_type.into())?;
    match (pinned, &tensor.shape) {
        (Some(dims), _) => Ok(Type::tensor(dtype, dims.iter().copied())),
        (None, Some(shape)) => Ok(Type::tensor(dtype, shape.dim.iter().map(|d| sizes.size(b, d)))),
        (None, None) => Err(Error::unsupported("the model does not say how many dims it has")
            .with_remedy(format!("give its shape, as in --shape {}=1x128", input.name))),
    }
}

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
        Error::unsupported("only tensors, sequences of tensors and optionals are supported")
    })?;
    let dims = match (pinned, &tensor.shape) {
        (Some(dims), _) => PartialDims::Ranked(dims.iter().map(|&dim| Some(dim.into())).collect()),
        (None, Some(shape)) => PartialDims::Ranked(shape.dim.iter().map(fixed_size).collect()),
        (None, None) => PartialDims::Any,
    };
    Ok(wrap(PartialType::new(tensor::dtype(tensor.elem_type.into())?, dims)))
}

/// A dim's size if it is a number. Some exporters write -1 for one that is not known.
pub(crate) fn fixed_size(dim: &Dimension) -> Option<Expr> {
    dim.value.filter(|&size| size >= 0).map(Expr::from)
}

/// A dim's name, unless it is a placeholder that unrelated dims share.
fn size_name(dim: &Dimension) -> Option<&str> {
    let name = dim.param.as_str();
    (dim.value.is_none() && name != "None" && name.contains(char::is_alphabetic)).then_some(name)
}

/// What each name among the dims of the input tensors stands for.
struct NamedSizes<'a>(HashMap<&'a str, Expr>);

impl<'a> NamedSizes<'a> {
    fn new(b: &mut Builder, inputs: &[&'a ValueInfo], options: &Options) -> Self {
        let dims = |input: &'a ValueInfo| {
            let shape = input.ty.as_ref().and_then(|ty| ty.tensor.as_ref()?.shape.as_ref());
            shape.map_or(&[][..], |shape| &shape.dim)
        };
        // Pinning one input pins its names in the others.
        let mut sizes = HashMap::new();
        for &input in inputs {
            let pinned = options.shapes().get(&input.name).filter(|p| p.len() == dims(input).len());
            for (dim, &size) in dims(input).iter().zip(pinned.into_iter().flatten()) {
                size_name(dim).map(|name| sizes.entry(name).or_insert(Expr::from(size)));
            }
        }
        let unpinned = inputs.iter().filter(|input| !options.shapes().contains_key(&input.name));
        for name in unpinned.flat_map(|input| dims(input)).filter_map(size_name) {
            b.reserve(model_size(name));
            sizes.entry(name).or_insert_with(|| model_size(name).into());
        }
        Self(sizes)
    }

    fn size(&self, b: &mut Builder, dim: &Dimension) -> Expr {
        let named = |name| self.formula(name).or_else(|| self.0.get(name).copied());
        fixed_size(dim)
            .or_else(|| size_name(dim).and_then(named))
            .unwrap_or_else(|| b.fresh_size().into())
    }

    /// A name such as `past + 1` as an expression, if each of its symbols is a dim of its own.
    fn formula(&self, name: &str) -> Option<Expr> {
        let formula: Expr = name.parse().ok()?;
        let is_dim = |name: &str| self.0.contains_key(name);
        let is_bound = formula.symbols().iter().all(|s| s.is_size() && is_dim(s.name()));
        (is_bound && !formula.symbols().is_empty())
            .then(|| formula.substitute(&|symbol| self.0.get(symbol.name()).copied()))
    }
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
        Type::Sequence(ty) | Type::Optional(ty) | Type::OptionalSequence(ty) => ty.dtype(),
        _ => b.dtype(value)?,
    };
    match tensor::dtype(code.into())? {
        expected if expected == actual => Ok(()),
        expected => Err(b
            .invalid(format!("the model declares it as {expected}, but computes it as {actual}"))
            .with_remedy("check the model with `onnx.checker.check_model(full_check=True)`")),
    }
}
