//! Shows a node to an operator from outside.

use tensmith_frontend::operators::{Attribute, Call, Operator};
use tensmith_ir::{Builder, Error, Result, Value};

use crate::argument::{Arg, FromArg};
use crate::number::Number;
use crate::program::{self, Argument};

/// Builds `node` by `operator`. `given` has the value of each of the node's arguments.
pub(crate) fn build(
    b: &mut Builder,
    operator: &Operator<'_>,
    node: &program::Call,
    given: &[(&str, Arg<'_>)],
    output_count: usize,
) -> Result<Vec<Value>> {
    // The file does not have the operator's schema. These are the signs that it leaves.
    let is_named_in_place = node.operator().rsplit('.').nth(1).is_some_and(|n| n.ends_with('_'));
    if is_named_in_place || node.outputs.iter().all(|output| matches!(output, Argument::None(_))) {
        return Err(changes_in_place(node.operator()));
    }
    let (mut inputs, mut attributes) = (Vec::new(), Vec::new());
    for (argument, (name, arg)) in node.inputs.iter().zip(given) {
        // An argument that goes by keyword may be left out, and so has no place in the order.
        let tensors = Vec::<Option<Value>>::from_arg(arg).filter(|_| !argument.is_keyword());
        match tensors.filter(|tensors| !tensors.is_empty()) {
            Some(tensors) => inputs.extend(tensors),
            None if matches!(arg, Arg::None) => {}
            None => attributes.push((*name, attribute(arg))),
        }
    }
    let results =
        operator.build(b, &Call::new(inputs, attributes.into_iter().collect(), output_count))?;
    results.into_iter().map(|result| b.tensor(result).map(|_| result)).collect()
}

/// The error for an operator from outside that writes into an argument.
pub(crate) fn changes_in_place(operator: &str) -> Error {
    Error::unsupported(format!(
        "{operator} changes an argument in place, which an operator from outside cannot do"
    ))
    .with_remedy("in the model's source, let it return the new value, with `mutates_args=()`")
}

fn attribute<'p>(arg: &Arg<'p>) -> Attribute<'p> {
    match *arg {
        Arg::Number(Number::Bool(value) | Number::Int(value)) => Attribute::Int(value),
        Arg::Number(Number::Float(value)) => Attribute::Float(value),
        Arg::Number(Number::Computed(value)) => Attribute::Tensor(value),
        Arg::Tensor(tensor) => Attribute::Tensor(tensor.value),
        Arg::Text(text) => Attribute::Text(text),
        Arg::DType(dtype) => Attribute::DType(dtype),
        Arg::List(_) => (Vec::from_arg(arg).map(Attribute::Ints))
            .or_else(|| Vec::from_arg(arg).map(Attribute::Floats))
            .unwrap_or(Attribute::Other),
        _ => Attribute::Other,
    }
}
