//! Shows a node to an operator from outside.

use tensmith_frontend::operators::{Attribute, Call, Operator};
use tensmith_ir::{Builder, Result};

use crate::item::Item;
use crate::node::is_note;
use crate::proto::{AttrValue, ListValue, NodeDef};
use crate::tensor;

/// Builds `def` by `operator`. The graph reads the first `output_count` of its outputs at most.
pub(crate) fn build(
    b: &mut Builder,
    operator: &Operator<'_>,
    def: &NodeDef,
    inputs: &[Item],
    output_count: usize,
) -> Result<Vec<Item>> {
    let inputs: Vec<_> =
        inputs.iter().map(|item| item.tensor().map(Some)).collect::<Result<_>>()?;
    let mut attributes = Vec::new();
    for (name, attr) in &def.attr {
        // These repeat the number or the dtypes of a list of inputs.
        let is_count = name == "N" && attr.i == Some(inputs.len() as i64);
        let are_dtypes = attr.list.as_ref().is_some_and(|list| !list.dtype.is_empty());
        if !is_note(name) && !is_count && !are_dtypes {
            attributes.push((name.as_str(), value(b, attr)?));
        }
    }
    let call = Call::new(inputs, attributes.into_iter().collect(), output_count);
    let results = operator.build(b, &call)?;
    results.into_iter().map(|result| b.tensor(result).map(|_| Item::Tensor(result))).collect()
}

fn value<'a>(b: &mut Builder, attr: &'a AttrValue) -> Result<Attribute<'a>> {
    Ok(match attr {
        AttrValue { i: Some(value), .. } => Attribute::Int((*value).into()),
        AttrValue { b: Some(value), .. } => Attribute::Int((*value).into()),
        AttrValue { f: Some(value), .. } => Attribute::Float((*value).into()),
        AttrValue { s: Some(text), .. } => {
            str::from_utf8(text).map_or(Attribute::Other, Attribute::Text)
        }
        AttrValue { dtype: Some(code), .. } => Attribute::DType(tensor::dtype(*code)?),
        AttrValue { shape: Some(shape), .. } if !shape.unknown_rank => {
            Attribute::Ints(shape.dim.iter().map(|dim| dim.size.into()).collect())
        }
        AttrValue { tensor: Some(proto), .. } => {
            let value = tensor::constant(b, proto)?.tensor().ok();
            value.filter(|&x| b.tensor(x).is_ok()).map_or(Attribute::Other, Attribute::Tensor)
        }
        AttrValue { list: Some(list), .. } => numbers(list),
        _ => Attribute::Other,
    })
}

fn numbers(list: &ListValue) -> Attribute<'static> {
    let ListValue { s, i, f, b, shape, tensor, func, .. } = list;
    if !(s.is_empty() && shape.is_empty() && tensor.is_empty() && func.is_empty()) {
        Attribute::Other
    } else if f.is_empty() {
        let truths = b.iter().map(|&truth| truth.into());
        Attribute::Ints(i.iter().map(|&int| int.into()).chain(truths).collect())
    } else {
        Attribute::Floats(f.iter().map(|&float| float.into()).collect())
    }
}
