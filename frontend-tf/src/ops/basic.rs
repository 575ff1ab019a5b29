//! Constants, variables, assertions, and ops that pass their inputs on.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops as ops;

use super::{Row, items, require_dims, row};
use crate::item::Item;
use crate::node::Node;
use crate::proto::Shape;
use crate::{flow, tensor};

const DECLARATION: &[&str] =
    &["allowed_devices", "container", "debug_name", "dtype", "shape", "shared_name"];

pub(super) const ROWS: &[Row] = &[
    items("Const", |b, n| Ok(vec![tensor::constant(b, n.required("value")?)?]))
        .ignoring(&["dtype"]),
    // The placeholders that are the model's inputs have been cut from the graph by now.
    items("Placeholder", unfed),
    items("PlaceholderV2", unfed),
    items("PlaceholderWithDefault", pass).ignoring(&["dtype", "shape"]),
    items("VarHandleOp", handle).ignoring(DECLARATION),
    items("Variable", variable).ignoring(DECLARATION),
    items("VariableV2", variable).ignoring(DECLARATION),
    row("ReadVariableOp", |_, n| read_variable(n)).ignoring(&["dtype"]),
    items("IdentityN", pass),
    items("PreventGradient", pass).ignoring(&["message"]),
    items("Snapshot", pass),
    items("StopGradient", pass),
    items("NoOp", |_, _| Ok(Vec::new())),
    items("Assert", assert).ignoring(&["summarize"]),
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

fn variable(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let variables = n.model.variables.as_ref().ok_or_else(|| {
        Error::invalid("a GraphDef does not hold the values of its variables")
            .with_remedy("give the SavedModel, or freeze the graph")
    })?;
    Ok(vec![variables.value(b, &n.def.name)?])
}

fn handle(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let handle = |item| if let Item::Tensor(value) = item { Item::Variable(value) } else { item };
    Ok(variable(b, n)?.into_iter().map(handle).collect())
}

/// The value of the variable whose handle is the first input.
pub(super) fn read_variable(n: &Node<'_>) -> Result<Value> {
    match n.item(0)? {
        Item::Variable(value) => Ok(*value),
        other => Err(other.is_not("a variable's handle")),
    }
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
