//! Constants, assertions, printing, and ops that pass their inputs on.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops as ops;

use super::{Row, items, require_dims, row};
use crate::item::Item;
use crate::node::Node;
use crate::proto::Shape;
use crate::{flow, tensor};

pub(super) const ROWS: &[Row] = &[
    items("Const", |b, n| Ok(vec![tensor::constant(b, n.required("value")?)?]))
        .ignoring(&["dtype"]),
    // The placeholders that are the model's inputs have been cut from the graph by now.
    items("Placeholder", unfed),
    items("PlaceholderV2", unfed),
    items("PlaceholderWithDefault", pass).ignoring(&["dtype", "shape"]),
    items("GuaranteeConst", pass),
    items("IdentityN", pass),
    items("PreventGradient", pass).ignoring(&["message"]),
    items("Snapshot", pass),
    items("StopGradient", pass),
    items("NoOp", |_, _| Ok(Vec::new())),
    items("Assert", assert).ignoring(&["summarize"]),
    // Nothing is printed.
    items("Print", |_, n| Ok(vec![n.item(0)?.clone()])).ignoring(&[
        "U",
        "first_n",
        "message",
        "summarize",
    ]),
    items("PrintV2", |_, _| Ok(Vec::new())).ignoring(&["end", "output_stream"]),
    items("StringFormat", |_, _| Ok(vec![Item::Opaque("a formatted message")])).ignoring(&[
        "placeholder",
        "summarize",
        "template",
    ]),
    row("CheckNumerics", check_numerics).ignoring(&["message"]),
    row("EnsureShape", ensure_shape),
    // Branches give these for a gradient, which inference never asks for.
    items("OptionalFromValue", optional).ignoring(&["Toutput_types"]),
    items("OptionalNone", optional),
];

fn pass(_: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    Ok(n.items.clone())
}

fn optional(_: &mut Builder, _: &Node<'_>) -> Result<Vec<Item>> {
    Ok(vec![Item::Opaque("an optional")])
}

fn unfed(_: &mut Builder, _: &Node<'_>) -> Result<Vec<Item>> {
    Err(Error::invalid("the outputs need it, but it is no input of the signature"))
}

fn assert(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let condition = flow::truth(b, n.item(0)?)?;
    // Not `require`: an assertion is often in a branch that is taken only when it fails.
    if !b.holds(condition) {
        b.check(condition, "the model's assertion fails; check the inputs", &[])?;
    }
    Ok(Vec::new())
}

fn check_numerics(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    ops::map(b, &n.inputs::<1>()?, |_, x| {
        x[0].checked(x[0].abs().lt(f64::INFINITY), Fault::InvalidValue)
    })
}

fn ensure_shape(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let Some(declared) = n.required::<&Shape>("shape")?.partial() else { return Ok(x) };
    let own = b.dims(x)?;
    let dim = |(axis, dim): (usize, &Option<_>)| dim.or(own.get(axis).copied()).unwrap_or(0.into());
    let dims: Vec<_> = declared.iter().enumerate().map(dim).collect();
    require_dims(b, x, &dims)?;
    b.reshape(x, &dims)
}
