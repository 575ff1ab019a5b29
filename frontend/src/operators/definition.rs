//! An operator that a `.tsir` function defines: which input or attribute feeds each parameter.

use tensmith_ir::{
    Builder, DType, Error, Function, Input, Registry, Result, Tensor, Type, Value, parse,
};
use tensmith_ops::cast;

use super::Call;
use crate::attributes::Attribute;

pub(super) struct Definition<'o> {
    /// What errors call it: its file.
    pub origin: &'o str,
    function: Function,
}

impl<'o> Definition<'o> {
    pub fn parse(origin: &'o str, text: &str, registry: &Registry) -> Result<Self> {
        let function = parse(text, registry).map_err(|error| {
            Error::invalid(format!("{origin}: {error}"))
                .with_remedy("an operator is defined by one function in the form of docs/ir.md")
        })?;
        for (name, value) in function.outputs() {
            if let ty @ (Type::Shape(_) | Type::Scalar(_) | Type::Tuple(_)) = function.ty(value) {
                let cause = format!("{origin}: no node can give the result `{name}`, a {ty}");
                return Err(Error::invalid(cause).with_remedy(
                    "return each tensor by itself, and make a tensor of sizes with `ints`",
                ));
            }
        }
        Ok(Self { origin, function })
    }

    pub fn result_names(&self) -> Vec<&str> {
        self.function.outputs().map(|(name, _)| name).collect()
    }

    /// An attribute feeds the parameter of its name, the node's inputs feed the others in order,
    /// and those that are left take their defaults.
    pub fn build(&self, b: &mut Builder, node: &Call<'_>) -> Result<Vec<Value>> {
        let mut inputs = node.optional_inputs().iter().copied();
        let mut arguments = Vec::new();
        for parameter in self.function.inputs() {
            let ty = self.function.ty(parameter.value());
            let fed = match node.attributes().get(parameter.name())? {
                Some(attribute) => Some(argument(b, parameter.name(), ty, attribute)?),
                None => inputs.next().flatten(),
            };
            arguments.push(match (fed, parameter.default()) {
                (Some(value), _) => value,
                (None, Some(default)) => b.constant(default.clone())?,
                (None, None) => return Err(not_fed(parameter, ty, node)),
            });
        }
        if inputs.len() > 0 {
            let given = node.optional_inputs().len();
            let taken = given - inputs.len();
            let cause = format!("it has {given} inputs, but there are parameters for {taken}");
            return Err(Error::invalid(cause)
                .with_remedy("give the function a parameter for each input, in their order"));
        }
        b.call(&self.function, &arguments)
    }
}

/// The tensor that `attribute` gives the parameter `name` of type `ty`. Numbers take its dtype.
fn argument(b: &mut Builder, name: &str, ty: &Type, attribute: Attribute<'_>) -> Result<Value> {
    // A shape or a scalar is read from integers.
    let dtype = ty.as_tensor().map_or(DType::I64, |tensor| tensor.dtype());
    let ints = |b: &mut Builder, shape: &[usize], values| match dtype.is_float() {
        true => b.ints(DType::I64, shape, values).and_then(|ints| cast(b, ints, dtype)),
        false => b.ints(dtype, shape, values).map_err(|_| {
            Error::invalid(format!("the attribute {name:?} does not fit in `%{name}: {ty}`"))
                .with_remedy("give the parameter a wider dtype")
        }),
    };
    // The call refuses floats for a parameter of another kind, and so shows them as `f32`.
    let float = if dtype.is_float() { dtype } else { DType::F32 };
    match attribute {
        Attribute::Int(value) => ints(b, &[], &[value]),
        Attribute::Ints(values) => ints(b, &[values.len()], &values),
        Attribute::Float(value) => b.number(float, value),
        Attribute::Floats(values) => {
            let bits = values.iter().map(|&value| float.encode(value));
            b.constant(Tensor::from_bits(float, &[values.len()], bits)?)
        }
        Attribute::Text(text) => {
            b.constant(Tensor::from_vec(&[text.len()], text.as_bytes().to_vec())?)
        }
        // PyTorch's floats that are only known at run time.
        Attribute::Tensor(value) if *b.ty(value) == Type::tensor(DType::F64, [0; 0]) => {
            cast(b, value, float)
        }
        Attribute::Tensor(value) => Ok(value),
        Attribute::DType(_) | Attribute::Other => Err(not_taken(b, name, &attribute)),
    }
}

fn not_fed(parameter: &Input, ty: &Type, node: &Call<'_>) -> Error {
    let (name, inputs) = (parameter.name(), node.optional_inputs().iter().flatten().count());
    let others: Vec<&str> = node.attributes().unread().map(|(name, _)| name).collect();
    let others = if others.is_empty() { String::new() } else { format!(", only {others:?}") };
    Error::invalid(format!(
        "nothing feeds the parameter `%{name}: {ty}`: the node's inputs ({inputs}) go to other \
         parameters, and it has no attribute {name:?}{others}"
    ))
    .with_remedy(
        "rename or remove the parameter or, as files leave out an attribute that has its default, \
         give it one, as in `%beta: f32[] = constant f32[] {1.0}`",
    )
}

/// The error for an attribute that no parameter takes.
pub(super) fn not_taken(b: &Builder, name: &str, attribute: &Attribute<'_>) -> Error {
    let add = |ty: &dyn std::fmt::Display| format!("add the parameter `%{name}: {ty}`");
    let remedy = match attribute {
        Attribute::Int(_) => add(&"i64[]"),
        Attribute::Float(_) => add(&"f32[]"),
        Attribute::Ints(values) => add(&Type::tensor(DType::I64, [values.len()])),
        Attribute::Floats(values) => add(&Type::tensor(DType::F32, [values.len()])),
        Attribute::Text(_) => add(&"u8[length]") + " for its bytes",
        Attribute::Tensor(value) => add(b.ty(*value)),
        Attribute::DType(dtype) => {
            format!("a dtype needs no parameter, but an input or a result must be {dtype}")
        }
        Attribute::Other => "none can take its kind, so bind the operator from Rust".to_owned(),
    };
    Error::invalid(format!("no parameter takes the attribute {name:?}")).with_remedy(remedy)
}
