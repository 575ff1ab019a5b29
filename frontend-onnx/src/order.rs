//! Finds the nodes that a graph's outputs need, in an order in which each follows those it reads.

use std::collections::{HashMap, HashSet};

use tensmith_frontend::order::{Cycle, topological};
use tensmith_ir::{Error, Result};

use crate::proto::{GraphProto, NodeProto};

/// The names that `node` reads: its inputs, and those that its subgraphs capture.
pub(crate) fn names_read(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    node.subgraphs().for_each(|graph| names.extend(captures(graph)));
    names.retain(|name| !name.is_empty());
    names
}

fn captures(graph: &GraphProto) -> impl Iterator<Item = &str> {
    let results = graph.node.iter().flat_map(|node| &node.output);
    let declared = graph.input.iter().map(|input| &input.name).chain(results);
    let own: HashSet<&str> = declared.map(String::as_str).chain(graph.constant_names()).collect();
    let read = graph.node.iter().flat_map(names_read).chain(graph.output_names());
    read.filter(move |name| !own.contains(name))
}

/// What some outputs depend on.
pub(crate) struct Needed<'a> {
    pub nodes: Vec<&'a NodeProto>,
    pub names: HashSet<&'a str>,
}

/// The part of `nodes` that `outputs` need. The rest may hold what Tensmith cannot read.
pub(crate) fn needed<'a>(
    nodes: &'a [NodeProto],
    outputs: impl Iterator<Item = &'a str>,
) -> Result<Needed<'a>> {
    Ok(ancestors(&sorted(nodes)?, outputs.collect()))
}

/// Those of the sorted `nodes` that `names` depend on, and the names that they read as well.
pub(crate) fn ancestors<'a>(nodes: &[&'a NodeProto], names: HashSet<&'a str>) -> Needed<'a> {
    let mut needed = Needed { nodes: Vec::new(), names };
    for &node in nodes.iter().rev() {
        if node.output.iter().any(|name| needed.names.contains(name.as_str())) {
            needed.names.extend(names_read(node));
            needed.nodes.push(node);
        }
    }
    needed.nodes.reverse();
    needed
}

/// `nodes` sorted. Nodes that are already in order stay so.
fn sorted(nodes: &[NodeProto]) -> Result<Vec<&NodeProto>> {
    let mut producers = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), position).is_some() {
                return Err(Error::invalid(format!("{name:?} is defined twice")).at(&node.label()));
            }
        }
    }
    let producer = |name| producers.get(name).copied();
    let sources = |node: usize| names_read(&nodes[node]).into_iter().filter_map(producer);
    let order = topological(nodes.len(), sources).map_err(|Cycle { reader, source }| {
        let mut names = names_read(&nodes[reader]).into_iter();
        let name = names.find(|name| producer(name) == Some(source)).unwrap_or_default();
        Error::invalid(format!("the graph has a cycle: {name:?} depends on itself"))
            .at(&nodes[reader].label())
    })?;
    Ok(order.into_iter().map(|node| &nodes[node]).collect())
}
