//! What all the graphs of one model share: its functions, its variables and the limits on inlining.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};

use tensmith_ir::{Builder, Error, MAX_NESTING, Result, Value};

use crate::graph::{Graph, Plan, Role};
use crate::item::{Item, Variable};
use crate::node::Node;
use crate::ops::{self, Row};
use crate::proto::{FunctionDef, GraphDef, NodeDef};
use crate::scope::Scope;
use crate::variables::{self, Identity, Variables};

/// How many nodes may be built for each one in the file, and beyond those. Calls are inlined, so a
/// small file could otherwise stand for any number.
const MAX_GROWTH: usize = 64;
const SPARE_NODES: usize = 500_000;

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
    fn row(self, op: &str) -> Option<&'static Row> {
        ops::find(op).or_else(|| ops::find_assignment(op).filter(|_| self == Self::Initialising))
    }
}

pub(crate) struct Model<'a> {
    phase: Phase,
    functions: HashMap<&'a str, Plan<'a>>,
    variables: Option<&'a Variables<'a>>,
    /// The variables that the init op has met, by their [`Identity`].
    initialised: RefCell<HashMap<[Vec<u8>; 2], Variable>>,
    /// The vectors that are known to be `0, 1, 2, ..`.
    pub counting_vectors: RefCell<HashSet<Value>>,
    nodes_left: Cell<usize>,
    depth: Cell<usize>,
    is_in_region: Cell<bool>,
}

impl<'a> Model<'a> {
    /// Plans the functions that `main` reaches. Lists every op of theirs that is not supported.
    pub fn new(
        phase: Phase,
        main: &Graph<'a>,
        library: &Library<'a>,
        variables: Option<&'a Variables<'a>>,
    ) -> Result<Self> {
        let in_function = |name: &str| format!("function {name:?}");
        let (mut graphs, mut unsupported) = (BTreeMap::new(), BTreeMap::new());
        let mut pending = survey(phase, main, library, &mut unsupported);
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
        let nodes: usize = graphs.values().chain([main]).map(|graph| graph.vertices.len()).sum();
        let plan = |(name, graph)| match Plan::new(graph) {
            Ok(plan) => Ok((name, plan)),
            Err(error) => Err(error.at(&in_function(name))),
        };
        Ok(Self {
            phase,
            functions: graphs.into_iter().map(plan).collect::<Result<_>>()?,
            variables,
            initialised: RefCell::default(),
            counting_vectors: RefCell::default(),
            nodes_left: Cell::new(nodes * MAX_GROWTH + SPARE_NODES),
            depth: Cell::new(0),
            is_in_region: Cell::new(false),
        })
    }

    pub fn is_initialising(&self) -> bool {
        self.phase == Phase::Initialising
    }

    /// Takes over the variables as the init op has left them in its own model.
    pub fn follow(&self, init: &Self) {
        self.initialised.replace(init.initialised.take());
    }

    /// The variable that `def` declares.
    pub fn variable(&self, b: &mut Builder, def: &NodeDef) -> Result<Item> {
        let (Some(variables), Some(identity)) = (self.variables, variables::declared(def)) else {
            return Err(Error::invalid("a GraphDef does not hold the values of its variables")
                .with_remedy("give the SavedModel, or freeze the graph with its checkpoint"));
        };
        let key = Identity::map(identity, <[u8]>::to_vec);
        if let Some(variable) = self.initialised.borrow().get(&key) {
            return Ok(Item::Variable(variable.clone()));
        }
        let variable = variables.restored(b, identity)?;
        // A value that is made in a region ends with it.
        if self.is_initialising() && !self.is_in_region() {
            self.initialised.borrow_mut().insert(key, variable.clone());
        }
        Ok(Item::Variable(variable))
    }

    /// Runs `build`, which adds a branch or a part of a loop.
    pub fn in_region<T>(&self, build: impl FnOnce() -> T) -> T {
        let outer = self.is_in_region.replace(true);
        let built = build();
        self.is_in_region.set(outer);
        built
    }

    pub fn is_in_region(&self) -> bool {
        self.is_in_region.get()
    }

    pub fn function(&self, name: &str) -> Result<&Plan<'a>> {
        self.functions.get(name).ok_or_else(|| absent(name))
    }

    /// Runs `build`, which adds a block of so many `nodes`, within the limits on size and depth.
    pub fn nested<T>(&self, nodes: usize, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let (left, depth) = (self.nodes_left.get().checked_sub(nodes + 1), self.depth.get());
        self.nodes_left.set(left.unwrap_or(0));
        if left.is_none() {
            return Err(Error::limit("inlining the functions gives too many nodes"));
        }
        if depth > MAX_NESTING {
            return Err(Error::limit(format!(
                "a function is recursive, or calls, branches and loops nest over {MAX_NESTING} deep"
            )));
        }
        self.depth.set(depth + 1);
        let built = build();
        self.depth.set(depth);
        built
    }

    /// Inlines a function.
    pub fn call(&self, b: &mut Builder, name: &str, arguments: &[Item]) -> Result<Vec<Item>> {
        Scope::run(b, self, self.function(name)?, arguments)
    }

    /// Builds a node that is not a part of v1 control flow.
    pub fn apply(&self, b: &mut Builder, def: &NodeDef, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let Some(row) = self.phase.row(&def.op) else {
            return self.call(b, &def.op, &inputs);
        };
        let mut outputs = row.apply(b, &Node::new(self, def, inputs))?;
        for output in &mut outputs {
            if let Item::Tensor(value) | Item::Complex(value) = output {
                *value = b.name_long_dims(*value)?;
            }
        }
        Ok(outputs)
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
