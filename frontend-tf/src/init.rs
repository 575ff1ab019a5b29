//! The op that TensorFlow runs once, after it has restored a SavedModel's variables. Whoever runs a
//! GraphDef first runs the initialisers of its tables, and those stand for it there.
//!
//! Only what bears on the outputs' variables and tables is imported. The op also resets metrics, and
//! fills the tables of other signatures.

use std::collections::{HashMap, HashSet};

use tensmith_ir::{Builder, Result};
use tensmith_ops::strings;

use crate::graph::{Graph, Interface, Role, node_name};
use crate::item::Item;
use crate::library::Library;
use crate::model::Model;
use crate::proto::{AssetFile, GraphDef, MetaGraph, NodeDef};
use crate::scope::{Fate, Scope};
use crate::variables::{Identity, declared};
use crate::{files, lookup};

const SIGNATURE: &str = "__saved_model_init_op";
const COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

/// How many elements of a table's keys or values may be computed, as by `Range` and `Cast`.
const MAX_COMPUTED_ENTRIES: i64 = 1 << 26;

/// The name of the model's init op.
fn init_op(meta: &MetaGraph) -> Option<&str> {
    let signed = || meta.signatures.get(SIGNATURE)?.outputs.get(SIGNATURE)?.name.as_deref();
    let collected = |name: &&str| Some(meta.collections.get(*name)?.nodes.names.first()?.as_str());
    signed().or_else(|| COLLECTIONS.iter().find_map(collected))
}

/// The nodes that fill a GraphDef's tables. Those that a saver fills are left out.
fn table_initializers(nodes: &[NodeDef]) -> Vec<&str> {
    let fixed = nodes.iter().filter(|node| lookup::is_mutable(&node.op) == Some(false));
    let fixed: HashSet<&str> = fixed.map(|node| &*node.name).collect();
    let is_initializer = |node: &&NodeDef| {
        lookup::fills(&node.op)
            && node.input.first().is_some_and(|it| fixed.contains(node_name(it)))
    };
    nodes.iter().filter(is_initializer).map(|node| &*node.name).collect()
}

/// The files whose paths the init op is fed. TensorFlow 1 lists them in a collection.
pub(crate) fn assets(meta: &MetaGraph) -> Result<Vec<AssetFile>> {
    let collected = meta.collections.get("saved_model_assets").filter(|_| meta.assets.is_empty());
    let collected = collected.iter().flat_map(|collection| &collection.messages.all);
    let collected = collected.map(|any| files::decode("SavedModel", any.encoded.clone()));
    meta.assets.iter().cloned().map(Ok).chain(collected).collect()
}

/// The part of the init op that may assign to the variables of `main` or fill its tables, and what
/// that part needs. Its arguments are the paths of `assets`.
pub(crate) fn graph<'a>(
    def: &'a GraphDef,
    meta: Option<&'a MetaGraph>,
    assets: &[AssetFile],
    library: &Library<'a>,
    main: &Graph<'a>,
) -> Result<Graph<'a>> {
    let running = |effects| {
        let paths = assets.iter().map(|asset| asset.tensor.name.as_deref().unwrap_or_default());
        let interface = Interface { arguments: paths.collect(), outputs: Vec::new(), effects };
        Graph::read(&def.node, library, &interface)
    };
    let own = main.vertices.iter().filter(|vertex| library.operators.find(vertex.op()).is_none());
    let mut pending: Vec<Identity<'_>> = own.filter_map(|vertex| declared(vertex.def?)).collect();
    let whole = running(match meta {
        _ if pending.is_empty() => Vec::new(),
        Some(meta) => init_op(meta).into_iter().collect(),
        None => table_initializers(&def.node),
    })?;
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

/// Builds the graph that [`graph`] gave.
pub(crate) fn run<'m>(b: &mut Builder, init: &'m Model<'m>, assets: &[AssetFile]) -> Result<()> {
    let path = |asset: &AssetFile| strings::constant(b, &[], [&asset.filename]).map(Item::Tensor);
    let paths = assets.iter().map(path).collect::<Result<Vec<_>>>()?;
    let run = |b: &mut Builder| Scope::run(b, init, &init.program.main, &paths, Fate::Read);
    match init.program.fills_tables {
        true => b.folding_up_to(MAX_COMPUTED_ENTRIES, run).map(drop),
        false => run(b).map(drop),
    }
}

/// For each variable or table, the vertices that are given its handle or a reference to it.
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
