//! Shows a node to an operator from outside.

use tensmith_frontend::operators::{Attribute, Call, Operator};
use tensmith_ir::{Builder, Error, Result, Value};

use crate::graph::Scope;
use crate::item::Item;
use crate::node::is_note;
use crate::proto::{AttributeProto, NodeProto, TypeProto, attribute_kind as kind};
use crate::tensor;

/// Builds `node` by `operator`, which gets each input in the dtype that the model means.
pub(crate) fn build<'a>(
    b: &mut Builder,
    operator: &Operator<'_>,
    scope: &Scope<'a>,
    node: &'a NodeProto,
    inputs: Vec<Option<Item>>,
) -> Result<Vec<Item>> {
    let exact = |input: Option<Item>| input.map(|item| item.exact(b)).transpose();
    let inputs = inputs.into_iter().map(exact).collect::<Result<_>>()?;
    let mut attributes = Vec::new();
    for attribute in node.attribute.iter().filter(|attribute| !is_note(&attribute.name)) {
        if let Some(held) = scope.resolve(attribute)? {
            attributes.push((attribute.name.as_str(), value(b, scope, held)?));
        }
    }
    let named = node.output.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let call = Call::new(inputs, attributes.into_iter().collect(), named);
    let results = operator.build(b, &call)?;
    for (name, &result) in node.output.iter().zip(&results) {
        check_dtype(b, name, scope.hint(name), result)?;
    }
    Ok(results.into_iter().map(Item::Plain).collect())
}

/// Refuses a tensor of another dtype than the file declares. Declared dims are only hints.
fn check_dtype(b: &Builder, name: &str, declared: Option<&TypeProto>, result: Value) -> Result<()> {
    let declared = declared.and_then(|ty| tensor::dtype(ty.tensor.as_ref()?.elem_type.into()).ok());
    match declared.zip(b.dtype(result).ok()) {
        Some((declared, given)) if declared != given => {
            let cause =
                format!("the model declares {name:?} as {declared}, but it is given {given}");
            Err(Error::invalid(cause).at(b.source()).with_remedy("return it in that dtype"))
        }
        _ => Ok(()),
    }
}

fn value<'a>(b: &mut Builder, scope: &Scope<'_>, a: &'a AttributeProto) -> Result<Attribute<'a>> {
    Ok(match (a.kind, &a.t) {
        (kind::INT, _) => Attribute::Int(a.i.into()),
        (kind::FLOAT, _) => Attribute::Float(a.f.unwrap_or_default().into()),
        (kind::FLOATS, _) if !a.floats.is_empty() => {
            Attribute::Floats(a.floats.iter().map(|&f| f.into()).collect())
        }
        (kind::INTS | kind::FLOATS, _) => {
            Attribute::Ints(a.ints.iter().map(|&i| i.into()).collect())
        }
        (kind::STRING, _) => str::from_utf8(&a.s).map_or(Attribute::Other, Attribute::Text),
        (kind::TENSOR, Some(tensor)) => {
            Attribute::Tensor(b.constant(scope.model.weights.dense(tensor)?)?)
        }
        _ => Attribute::Other,
    })
}
