//! The op that TensorFlow runs once, after it has restored a SavedModel's variables.
//!
//! Only what bears on the signature's variables is imported. The op also fills lookup tables and
//! resets metrics, which a signature may do without.

use std::collections::{HashMap, HashSet};

use tensmith_ir::Result;

use crate::graph::{Graph, Interface, Role};
use crate::library::Library;
use crate::proto::MetaGraph;
use crate::variables::{Identity, declared};

const SIGNATURE: &str = "__saved_model_init_op";
const COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

/// The name of the model's init op.
fn init_op(meta: &MetaGraph) -> Option<&str> {
    let signed = || meta.signatures.get(SIGNATURE)?.outputs.get(SIGNATURE)?.name.as_deref();
    let collected = |name: &&str| Some(meta.collections.get(*name)?.nodes.names.first()?.as_str());
    signed().or_else(|| COLLECTIONS.iter().find_map(collected))
}

/// The part of the init op that may assign to the variables of `main`, and what that part needs.
pub(crate) fn graph<'a>(
    meta: &'a MetaGraph,
    library: &Library<'a>,
    main: &Graph<'a>,
) -> Result<Graph<'a>> {
    let running = |effects| {
        Graph::read(&meta.graph.node, library, &Interface { effects, ..Interface::default() })
    };
    let mut pending: Vec<Identity<'_>> =
        main.vertices.iter().filter_map(|vertex| declared(vertex.def?)).collect();
    let whole = running(init_op(meta).filter(|_| !pending.is_empty()).into_iter().collect())?;
    let mut users = users_of_variables(&whole)?;
    let (mut needed, mut effects) = (HashSet::new(), Vec::new());
    while let Some(variable) = pending.pop() {
        let mut unseen = users.remove(&variable).unwrap_or_default();
        effects.extend(unseen.iter().filter_map(|&id| Some(whole.vertices[id].def?.name.as_str())));
        while let Some(id) = unseen.pop() {
            if needed.insert(id) {
                unseen.extend(whole.vertices[id].sources());
                pending.extend(whole.vertices[id].def.and_then(declared));
            }
        }
    }
    running(effects)
}

/// For each variable, the vertices that are given its handle or a reference to it.
fn users_of_variables<'a>(graph: &Graph<'a>) -> Result<HashMap<Identity<'a>, Vec<usize>>> {
    let mut users = HashMap::<_, Vec<_>>::new();
    // The variable that each vertex declares or passes on.
    let mut carried: Vec<Option<Identity<'a>>> = vec![None; graph.vertices.len()];
    for id in graph.order()? {
        let vertex = &graph.vertices[id];
        let given: Vec<_> = vertex.inputs.iter().filter_map(|edge| carried[edge.vertex]).collect();
        given.iter().for_each(|&variable| users.entry(variable).or_default().push(id));
        let passes_on = vertex.role != Role::Op || vertex.op().starts_with("Assign");
        carried[id] =
            vertex.def.and_then(declared).or(given.first().copied().filter(|_| passes_on));
    }
    Ok(users)
}
