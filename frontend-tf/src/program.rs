//! A graph and the functions that it reaches, planned and checked for ops that are not supported.

use std::collections::{BTreeMap, HashMap};

use tensmith_frontend::operators::Unsupported;
use tensmith_ir::{Error, Result};

use crate::graph::{Graph, Plan, Role};
use crate::library::Library;
use crate::{lookup, ops};

/// When a graph runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// Once, as the model is loaded.
    Initialising,
    /// On each call.
    Serving,
}

pub(crate) struct Program<'a> {
    pub phase: Phase,
    pub main: Plan<'a>,
    pub library: &'a Library<'a>,
    functions: HashMap<&'a str, Plan<'a>>,
    /// How many nodes they all have.
    pub node_count: usize,
    /// Whether any of them assigns to a variable of TensorFlow 1.
    pub assigns_to_references: bool,
    /// Whether any of them fills a lookup table.
    pub fills_tables: bool,
}

impl<'a> Program<'a> {
    /// Adds every op that is not supported to `unsupported`.
    pub fn new(
        phase: Phase,
        main: Graph<'a>,
        library: &'a Library<'a>,
        unsupported: &mut Unsupported,
    ) -> Result<Self> {
        let in_function = |name: &str| format!("function {name:?}");
        let mut graphs = BTreeMap::new();
        let mut pending = survey(&main, library, unsupported);
        while let Some(name) = pending.pop() {
            if !graphs.contains_key(name) {
                let graph = Graph::of_function(
                    library.function(name).ok_or_else(|| absent(name))?,
                    library,
                );
                let graph = graph.map_err(|error| error.at(&in_function(name)))?;
                pending.extend(survey(&graph, library, unsupported));
                graphs.insert(name, graph);
            }
        }
        let node_count = graphs.values().chain([&main]).map(|graph| graph.vertices.len()).sum();
        let vertices = || graphs.values().chain([&main]).flat_map(|graph| &graph.vertices);
        let assigns_to_references =
            vertices().any(|vertex| matches!(vertex.op(), "Assign" | "AssignAdd" | "AssignSub"));
        let fills_tables = vertices().any(|vertex| lookup::fills(vertex.op()));
        let plan = |(name, graph)| match Plan::new(graph) {
            Ok(plan) => Ok((name, plan)),
            Err(error) => Err(error.at(&in_function(name))),
        };
        let functions = graphs.into_iter().map(plan).collect::<Result<_>>()?;
        Ok(Self {
            phase,
            main: Plan::new(main)?,
            library,
            functions,
            node_count,
            assigns_to_references,
            fills_tables,
        })
    }

    pub fn function(&self, name: &str) -> Result<&Plan<'a>> {
        self.functions.get(name).ok_or_else(|| absent(name))
    }
}

fn absent(function: &str) -> Error {
    Error::invalid(format!("the library has no function {function:?}"))
}

/// The functions that `graph` calls. Adds each of its ops that is not supported, with one node.
fn survey<'a>(
    graph: &Graph<'a>,
    library: &Library<'a>,
    unsupported: &mut Unsupported,
) -> Vec<&'a str> {
    let mut called = Vec::new();
    let ordinary = graph.vertices.iter().filter(|vertex| vertex.role == Role::Op);
    for def in ordinary.filter_map(|vertex| vertex.def) {
        if ops::find(&def.op).is_some() {
            called.extend(def.functions());
        } else if library.operators.find(&def.op).is_some() {
            continue;
        } else if library.function(&def.op).is_some() {
            called.push(&*def.op);
        } else {
            unsupported.add(&def.op, || format!("{} (node {:?})", def.op.escape_debug(), def.name));
        }
    }
    called
}
