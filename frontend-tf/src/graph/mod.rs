//! The part of a GraphDef or a function that some outputs need, with names resolved to edges.

mod frames;
mod guards;
mod plan;
mod read;

use tensmith_frontend::order::{Cycle, topological};
use tensmith_ir::{Error, Result};

pub(crate) use plan::{Block, Plan, Step};
pub(crate) use read::{Interface, node_name};

use crate::flow::Trend;
use crate::proto::NodeDef;
use crate::tensor;

/// One output of one vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Edge {
    pub vertex: usize,
    pub output: usize,
}

impl Edge {
    pub fn first(vertex: usize) -> Self {
        Self { vertex, output: 0 }
    }
}

/// What a vertex does to the flow of control.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Its value is given: by the caller, or by the loop that it is in.
    Argument,
    /// An op in the table, or a call of a function by its name.
    Op,
    /// Each of its outputs is its first input.
    Pass {
        outputs: usize,
    },
    /// As `Pass`, but only the output that its second input names is live.
    Switch {
        sides: usize,
    },
    Merge,
    Enter,
    Exit,
    NextIteration,
    LoopCond,
    /// A whole frame, whose variables start as its inputs and end as its outputs.
    Loop(Frame),
}

/// The inside of a v1 loop, which no edge joins to the vertices around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    /// The argument that holds each variable.
    pub arguments: Vec<usize>,
    pub condition: Edge,
    /// Each variable's next value.
    pub next: Vec<Edge>,
}

#[derive(Debug)]
pub(crate) struct Vertex<'a> {
    /// `None` for one of the graph's own arguments.
    pub def: Option<&'a NodeDef>,
    pub role: Role,
    pub inputs: Vec<Edge>,
    /// The vertices that only have to run first.
    pub controls: Vec<usize>,
}

impl Vertex<'_> {
    pub fn op(&self) -> &str {
        self.def.map_or("", |def| &def.op)
    }

    pub fn label(&self) -> String {
        self.def.map_or_else(|| "an argument".to_owned(), NodeDef::label)
    }

    /// The vertices that run before it.
    pub fn sources(&self) -> impl Iterator<Item = usize> + '_ {
        self.inputs.iter().map(|edge| edge.vertex).chain(self.controls.iter().copied())
    }
}

/// Its first vertices are its arguments.
#[derive(Debug)]
pub(crate) struct Graph<'a> {
    pub vertices: Vec<Vertex<'a>>,
    pub argument_count: usize,
    pub outputs: Vec<Edge>,
    /// The vertices that must run though no output needs them.
    pub effects: Vec<usize>,
}

impl Graph<'_> {
    /// Every vertex after its sources, ignoring the edges that `NextIteration` sends back.
    pub fn order(&self) -> Result<Vec<usize>> {
        let order = topological(self.vertices.len(), |vertex| self.forward_sources(vertex));
        order.map_err(|Cycle { source, .. }| {
            Error::invalid("it depends on itself through a cycle")
                .at(&self.vertices[source].label())
        })
    }

    fn forward_sources(&self, vertex: usize) -> impl Iterator<Item = usize> + '_ {
        let sources = self.vertices[vertex].sources();
        sources.filter(|&source| self.vertices[source].role != Role::NextIteration)
    }

    /// Where each edge's value was computed, given the vertices in `order`.
    pub fn origins(&self, order: &[usize]) -> Origins {
        let mut origins = Origins(vec![None; self.vertices.len()]);
        for &id in order {
            let vertex = &self.vertices[id];
            if matches!(vertex.role, Role::Pass { .. } | Role::Switch { .. }) {
                origins.0[id] = Some(origins.of(vertex.inputs[0]));
            }
        }
        origins
    }

    /// What becomes of `argument`, if its next value is `next`.
    pub fn trend(&self, origins: &Origins, argument: usize, next: Edge) -> Trend {
        let is_argument = |edge| origins.of(edge) == Edge::first(argument);
        let is_one = |edge| {
            let def = self.vertices[origins.of(edge).vertex].def;
            def.and_then(NodeDef::constant).is_some_and(tensor::is_one)
        };
        let producer = &self.vertices[origins.of(next).vertex];
        match (producer.op(), &producer.inputs[..]) {
            _ if is_argument(next) => Trend::Stays,
            ("Add" | "AddV2", &[x, y]) if is_argument(x) && is_one(y) => Trend::Counts,
            _ => Trend::Changes,
        }
    }

    /// The error for control flow that has no structured form.
    fn unstructured(&self, cause: &str, vertices: impl IntoIterator<Item = usize>) -> Error {
        const MOST_NAMED: usize = 6;
        let labels = vertices.into_iter().take(MOST_NAMED).map(|v| self.vertices[v].label());
        let labels = labels.collect::<Vec<_>>().join(", ");
        Error::unsupported(format!("the control flow cannot be structured: {cause} ({labels})"))
            .with_remedy(
                "only the model's author can change that, by using tf.cond and tf.while_loop",
            )
    }
}

/// For each vertex that only passes a value on, the edge that the value comes from.
pub(crate) struct Origins(Vec<Option<Edge>>);

impl Origins {
    pub fn of(&self, edge: Edge) -> Edge {
        self.0[edge.vertex].unwrap_or(edge)
    }
}
