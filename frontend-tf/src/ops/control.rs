//! Calls, and the branches and loops of v2, whose parts are functions.

use tensmith_ir::{Builder, Result};

use super::{Row, items};
use crate::flow::{self, Trend, While};
use crate::item::Item;
use crate::node::Node;
use crate::proto::FunctionName;
use crate::scope::Fate;
use crate::state::Carried;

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
    n.model.call(b, function(n, "f")?, &n.items, n.fate)
}

/// Calls a part of a branch or a loop. The `carried` states follow its arguments and its results.
fn call_in_region(
    b: &mut Builder,
    n: &Node<'_>,
    name: &str,
    carried: &Carried,
    items: &[Item],
) -> Result<Vec<Item>> {
    let arguments = carried.take_from(items.to_vec());
    let results = n.model.carrying(&carried.0, || n.model.call(b, name, &arguments, Fate::Read))?;
    Ok(carried.after(results))
}

fn branch(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let (then, otherwise) = (function(n, "then_branch")?, function(n, "else_branch")?);
    let condition = flow::truth(b, n.item(0)?)?;
    let carried = Carried::among(&n.model.states, &n.items);
    let items = carried.after(n.items[1..].to_vec());
    let results = flow::branch(b, condition, &|b, taken| {
        call_in_region(b, n, if taken { then } else { otherwise }, &carried, &items)
    })?;
    Ok(carried.take_from(results))
}

fn case(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let arms: &[FunctionName] = n.required("branches")?;
    let index = n.int(b, 0)?;
    let carried = Carried::among(&n.model.states, &n.items);
    let items = carried.after(n.items[1..].to_vec());
    let results = flow::case(b, index, 0..arms.len(), &|b, arm| {
        call_in_region(b, n, &arms[arm].name, &carried, &items)
    })?;
    Ok(carried.take_from(results))
}

fn repeat(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let (condition, body) = (function(n, "cond")?, function(n, "body")?);
    let carried = Carried::among(&n.model.states, &n.items);
    let mut trends = n.model.program.function(body)?.trends();
    trends.extend(carried.0.iter().map(|_| Trend::Changes));
    let whole = While {
        trends: &trends,
        condition: &|b, variables| {
            let arguments = carried.take_from(variables.to_vec());
            n.model.in_region(|| n.model.call(b, condition, &arguments, Fate::Read))
        },
        body: &|b, variables| call_in_region(b, n, body, &carried, variables),
    };
    Ok(carried.take_from(whole.build(b, &carried.after(n.items.clone()))?))
}
