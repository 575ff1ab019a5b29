//! Some of a model's outputs, in place of all.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tensmith_frontend::Files;
use tensmith_ir::{Error, Result};

use crate::order;
use crate::proto::{GraphProto, ModelProto, NodeProto, domain};

/// Leaves `graph` with the `fetched` outputs, in that order, or with all if none is named.
pub(crate) fn keep(graph: &mut GraphProto, fetched: &[String]) -> Result<()> {
    if fetched.is_empty() {
        return Ok(());
    }
    let by_name: HashMap<_, _> = graph.output.iter().map(|output| (&output.name, output)).collect();
    let declared = |name: &String| {
        by_name.get(name).map(|&output| output.clone()).ok_or_else(|| {
            let known: Vec<_> = graph.output_names().collect();
            Error::invalid(format!("{name:?} is to be fetched, but is no output")).with_remedy(
                format!("choose among {known:?}; only a GraphDef's inner values can be fetched"),
            )
        })
    };
    let kept = fetched.iter().map(declared).collect::<Result<_>>()?;
    // The types of the others are still hints.
    graph.value_info.extend(std::mem::replace(&mut graph.output, kept));
    Ok(())
}

/// The outputs that cost no further node once those `asked` for are computed, these among them.
/// `None` if the model cannot be read.
pub fn computed_with(
    model: impl AsRef<[u8]> + Send + 'static,
    asked: &[String],
) -> Option<Vec<String>> {
    let ModelProto { graph, functions, .. } = ModelProto::decode(Bytes::from_owner(model)).ok()?;
    let graph = graph?;
    let mut needed = order::needed(&graph.node, asked.iter().map(String::as_str)).ok()?;
    let functions: HashSet<_> = functions.iter().map(|f| (domain(&f.domain), &f.name)).collect();
    // A result of a branch, a loop or a function may have nodes of its own.
    let is_one_step = |node: &&&NodeProto| {
        node.subgraphs().next().is_none()
            && !functions.contains(&(domain(&node.domain), &node.op_type))
    };
    let results = needed.nodes.iter().filter(is_one_step).flat_map(|node| &node.output);
    needed.names.extend(results.map(String::as_str));
    let computed = graph.output_names().filter(|name| needed.names.contains(name));
    Some(computed.map(str::to_owned).collect())
}

/// As [`computed_with`], for a model in a file.
pub fn computed_with_in_file(path: &Path, asked: &[String]) -> Option<Vec<String>> {
    computed_with(Files::default().try_map(path).ok()?, asked)
}
