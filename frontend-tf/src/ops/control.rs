//! Calls, and the branches and loops of v2, whose parts are functions.

use tensmith_ir::{Builder, Result};

use super::{Row, items};
use crate::flow::{self, While};
use crate::item::Item;
use crate::node::Node;
use crate::proto::FunctionName;

const CALL_HINTS: &[&str] = &["Tout", "config", "config_proto", "executor_type"];
const BRANCH_HINTS: &[&str] = &["Tout", "output_shapes"];
const LOOP_HINTS: &[&str] = &["output_shapes", "parallel_iterations"];

pub(super) const ROWS: &[Row] = &[
    items("PartitionedCall", call).ignoring(CALL_HINTS),
    items("StatefulPartitionedCall", call).ignoring(CALL_HINTS),
    items("If", branch).ignoring(BRANCH_HINTS),
    items("StatelessIf", branch).ignoring(BRANCH_HINTS),
    items("Case", case).ignoring(BRANCH_HINTS),
    items("StatelessCase", case).ignoring(BRANCH_HINTS),
    items("While", repeat).ignoring(LOOP_HINTS),
    items("StatelessWhile", repeat).ignoring(LOOP_HINTS),
];

fn function<'a>(n: &Node<'a>, attribute: &str) -> Result<&'a str> {
    Ok(&n.required::<&FunctionName>(attribute)?.name)
}

fn call(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    n.model.call(b, function(n, "f")?, &n.items)
}

fn branch(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let (then, otherwise) = (function(n, "then_branch")?, function(n, "else_branch")?);
    let condition = flow::truth(b, n.item(0)?)?;
    flow::branch(b, condition, &|b, taken| {
        n.model.call(b, if taken { then } else { otherwise }, &n.items[1..])
    })
}

fn case(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let arms: &[FunctionName] = n.required("branches")?;
    let index = n.int(b, 0)?;
    flow::case(b, index, 0..arms.len(), &|b, arm| n.model.call(b, &arms[arm].name, &n.items[1..]))
}

fn repeat(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let (condition, body) = (function(n, "cond")?, function(n, "body")?);
    let whole = While {
        trends: &n.model.function(body)?.trends(),
        condition: &|b, variables| n.model.call(b, condition, variables),
        body: &|b, variables| n.model.call(b, body, variables),
    };
    whole.build(b, &n.items)
}
