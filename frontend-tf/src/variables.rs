//! Finds each variable's key in the checkpoint, by following what the restoring op would do.
//!
//! Variables' names repeat and are not the keys. In every version, though, restoring assigns an
//! output of `RestoreV2` to each variable, either in the graph or in a function that it calls.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tensmith_frontend::Files;
use tensmith_ir::{Builder, Error, Result};

use crate::checkpoint::{Checkpoint, Key};
use crate::graph::{Edge, Graph, Interface};
use crate::item::Item;
use crate::model::Library;
use crate::proto::MetaGraph;

pub(crate) struct Variables<'a> {
    /// By the name of the variable's node.
    keys: HashMap<&'a str, Key<'a>>,
    folder: PathBuf,
    files: Files,
    /// Opened on first use, since a model without variables may have none.
    checkpoint: OnceCell<Result<Checkpoint>>,
}

impl<'a> Variables<'a> {
    pub fn new(
        meta: &'a MetaGraph,
        library: &Library<'a>,
        model_folder: &Path,
        files: Files,
    ) -> Result<Self> {
        let restore = Some(meta.saver.restore_op_name.as_str()).filter(|name| !name.is_empty());
        let interface = Interface { effects: Vec::from_iter(restore), ..Interface::default() };
        let graph = Graph::read(&meta.graph.node, library, &interface)?;
        let mut restored = assignments(&graph)?;
        for call in &graph.vertices {
            let mut functions = call.def.into_iter().flat_map(|def| def.functions());
            let Some(function) = functions.next().and_then(|name| library.get(name)) else {
                continue;
            };
            let inner = Graph::of_function(function, library)?;
            for (argument, key) in assignments(&inner)? {
                let input = call.inputs.get(argument).filter(|_| argument < inner.argument_count);
                restored.extend(input.map(|handle| (handle.vertex, key)));
            }
        }
        let named = |(id, key): (usize, _)| Some((graph.vertices[id].def?.name.as_str(), key));
        let keys = restored.into_iter().filter_map(named).collect();
        Ok(Self {
            keys,
            folder: model_folder.join("variables"),
            files,
            checkpoint: OnceCell::new(),
        })
    }

    /// The saved value of the variable whose node has this name.
    pub fn value(&self, b: &mut Builder, node: &str) -> Result<Item> {
        let Some(&key) = self.keys.get(node) else {
            return Ok(Item::Opaque("a variable that the checkpoint does not restore"));
        };
        let checkpoint =
            self.checkpoint.get_or_init(|| Checkpoint::open(&self.folder, self.files.clone()));
        checkpoint.as_ref().map_err(Error::clone)?.read(b, key)
    }
}

/// The vertices that are assigned a restored tensor, each with that tensor's key.
fn assignments<'a>(graph: &Graph<'a>) -> Result<Vec<(usize, Key<'a>)>> {
    let origins = graph.origins(&graph.order()?);
    let key = |value: Edge| -> Option<Key<'a>> {
        let Edge { vertex, output } = origins.of(value);
        let restore = Some(&graph.vertices[vertex]).filter(|vertex| vertex.op() == "RestoreV2")?;
        let string = |input: usize| -> Option<&'a [u8]> {
            let list = graph.vertices[origins.of(*restore.inputs.get(input)?).vertex].def?;
            Some(list.attr.get("value")?.tensor.as_ref()?.string_val.get(output)?)
        };
        Some(Key { name: string(1)?, slice: string(2).unwrap_or_default() })
    };
    let found =
        graph.vertices.iter().filter_map(|vertex| match (vertex.op(), &vertex.inputs[..]) {
            ("Assign" | "AssignVariableOp", &[variable, value]) => {
                Some((origins.of(variable).vertex, key(value)?))
            }
            _ => None,
        });
    Ok(found.collect())
}
