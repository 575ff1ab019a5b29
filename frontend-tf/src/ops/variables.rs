//! Reading variables, and assigning to them.

use tensmith_ir::{Builder, Op, Result};
use tensmith_ops as ops;

use super::{Row, items, require_dims};
use crate::item::Item;
use crate::node::Node;

const DECLARATION: &[&str] =
    &["allowed_devices", "container", "debug_name", "dtype", "shape", "shared_name"];
const ASSIGNMENT: &[&str] = &["dtype", "use_locking", "validate_shape"];

pub(super) const ROWS: &[Row] = &[
    items("VarHandleOp", |b, n| Ok(vec![n.model.variable(b, n.def)?])).ignoring(DECLARATION),
    items("Variable", reference).ignoring(DECLARATION),
    items("VariableV2", reference).ignoring(DECLARATION),
    items("ReadVariableOp", |_, n| Ok(vec![n.item(0)?.read()])).ignoring(&["dtype"]),
    items("Assign", |_, n| assign(n, n.item(1)?.read())).ignoring(ASSIGNMENT),
    items("AssignVariableOp", |_, n| assign(n, n.item(1)?.read())).ignoring(ASSIGNMENT),
    items("AssignAdd", |b, n| update(b, n, ops::Add)).ignoring(ASSIGNMENT),
    items("AssignAddVariableOp", |b, n| update(b, n, ops::Add)).ignoring(ASSIGNMENT),
    items("AssignSub", |b, n| update(b, n, ops::Sub)).ignoring(ASSIGNMENT),
    items("AssignSubVariableOp", |b, n| update(b, n, ops::Sub)).ignoring(ASSIGNMENT),
];

/// Where nothing can assign to a variable of TensorFlow 1, it is an ordinary tensor.
fn reference(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let variable = n.model.variable(b, n.def)?;
    Ok(vec![if n.model.is_initialising() || n.model.program.assigns_to_references {
        variable
    } else {
        variable.read()
    }])
}

fn assign(n: &Node<'_>, value: Item) -> Result<Vec<Item>> {
    let Item::Variable(variable) = n.item(0)? else {
        return Err(n.item(0)?.is_not("a variable"));
    };
    n.model.assign(variable, value)?;
    Ok(vec![n.item(0)?.clone()])
}

fn update(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Vec<Item>> {
    let [old, change] = n.inputs()?;
    require_dims(b, change, &b.dims(old)?)?;
    assign(n, Item::Tensor(b.op(op, &[old, change])?))
}
