//! A graph and the functions that it reaches, planned and checked for ops that are not supported.

use std::collections::{BTreeMap, HashMap};

use tensmith_ir::{Error, Result};

use crate::graph::{Graph, Plan, Role};
use crate::ops::{self, Row};
use crate::proto::{FunctionDef, GraphDef};

pub(crate) type Library<'a> = HashMap<&'a str, &'a FunctionDef>;

pub(crate) fn library(graph: &GraphDef) -> Library<'_> {
    graph.library.function.iter().map(|function| (&*function.signature.name, function)).collect()
}

/// When a graph runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// Once, as the model is loaded. It may assign to variables.
    Initialising,
    /// On each call.
    Serving,
}

impl Phase {
    pub fn row(self, op: &str) -> Option<&'static Row> {
        ops::find(op).or_else(|| ops::find_assignment(op).filter(|_| self == Self::Initialising))
    }
}

pub(crate) struct Program<'a> {
    pub phase: Phase,
    pub main: Plan<'a>,
    functions: HashMap<&'a str, Plan<'a>>,
    /// How many nodes they all have.
    pub node_count: usize,
}

impl<'a> Program<'a> {
    /// The error lists every op that is not supported.
    pub fn new(phase: Phase, main: Graph<'a>, library: &Library<'a>) -> Result<Self> {
        let in_function = |name: &str| format!("function {name:?}");
        let (mut graphs, mut unsupported) = (BTreeMap::new(), BTreeMap::new());
        let mut pending = survey(phase, &main, library, &mut unsupported);
        while let Some(name) = pending.pop() {
            if !graphs.contains_key(name) {
                let graph =
                    Graph::of_function(library.get(name).ok_or_else(|| absent(name))?, library);
                let graph = graph.map_err(|error| error.at(&in_function(name)))?;
                pending.extend(survey(phase, &graph, library, &mut unsupported));
                graphs.insert(name, graph);
            }
        }
        if !unsupported.is_empty() {
            return Err(refusal(&unsupported));
        }
        let node_count = graphs.values().chain([&main]).map(|graph| graph.vertices.len()).sum();
        let plan = |(name, graph)| match Plan::new(graph) {
            Ok(plan) => Ok((name, plan)),
            Err(error) => Err(error.at(&in_function(name))),
        };
        let functions = graphs.into_iter().map(plan).collect::<Result<_>>()?;
        Ok(Self { phase, main: Plan::new(main)?, functions, node_count })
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
    phase: Phase,
    graph: &Graph<'a>,
    library: &Library<'a>,
    unsupported: &mut BTreeMap<&'a str, &'a str>,
) -> Vec<&'a str> {
    let mut called = Vec::new();
    let ordinary = graph.vertices.iter().filter(|vertex| vertex.role == Role::Op);
    for def in ordinary.filter_map(|vertex| vertex.def) {
        if phase.row(&def.op).is_some() {
            called.extend(def.functions());
        } else if library.contains_key(&*def.op) {
            called.push(&*def.op);
        } else {
            unsupported.entry(&def.op).or_insert(&def.name);
        }
    }
    called
}

fn refusal(unsupported: &BTreeMap<&str, &str>) -> Error {
    let entry = |(op, node): (&&str, &&str)| format!("{} (node {node:?})", op.escape_debug());
    let list = unsupported.iter().map(entry).collect::<Vec<_>>().join(", ");
    Error::unsupported(format!("these TensorFlow ops are not supported: {list}"))
        .with_operators(unsupported.keys().copied())
}
