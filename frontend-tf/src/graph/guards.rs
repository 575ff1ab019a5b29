//! When each vertex of a graph without cycles is live.

use std::collections::BTreeMap;
use std::rc::Rc;

use tensmith_ir::{Error, MAX_NESTING, Result};

use super::{Edge, Graph, Origins, Role};

/// One output of the `Switch`es on a selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Side {
    pub taken: usize,
    pub count: usize,
}

/// The condition that each of some selectors takes a certain side.
#[derive(Clone, Debug, Default)]
pub(super) struct Guard(Rc<BTreeMap<Edge, Side>>);

impl Guard {
    pub fn of(selector: Edge, side: Side) -> Self {
        Self(Rc::new([(selector, side)].into()))
    }

    pub fn sides(&self) -> impl Iterator<Item = (Edge, Side)> + '_ {
        self.0.iter().map(|(&selector, &side)| (selector, side))
    }

    pub fn side(&self, selector: Edge) -> Option<Side> {
        self.0.get(&selector).copied()
    }

    pub fn implies(&self, other: &Self) -> bool {
        other.sides().all(|(selector, side)| self.side(selector) == Some(side))
    }

    pub fn excludes(&self, other: &Self) -> bool {
        other.sides().any(|(selector, side)| self.side(selector).is_some_and(|own| own != side))
    }

    /// The condition that both hold, or `None` if they never do.
    pub fn and(&self, other: &Self) -> Option<Self> {
        if self.implies(other) {
            Some(self.clone())
        } else if other.implies(self) {
            Some(other.clone())
        } else {
            let both = || Self(Rc::new(self.sides().chain(other.sides()).collect()));
            (!self.excludes(other)).then(both)
        }
    }

    /// What both say.
    fn shared(&self, other: &Self) -> Self {
        let shared = self.sides().filter(|&(selector, side)| other.side(selector) == Some(side));
        Self(Rc::new(shared.collect()))
    }
}

/// Each vertex's guard, or `None` for one that is always dead.
///
/// A `Merge` gets what its inputs share. Planning then checks that one of them is live whenever
/// that holds.
pub(super) struct Guards<'g> {
    graph: &'g Graph<'g>,
    origins: &'g Origins,
    guards: Vec<Option<Guard>>,
}

impl<'g> Guards<'g> {
    pub fn new(graph: &'g Graph<'g>, origins: &'g Origins, order: &[usize]) -> Result<Self> {
        let mut this = Self { graph, origins, guards: vec![None; graph.vertices.len()] };
        for &id in order {
            let vertex = &graph.vertices[id];
            let inputs = vertex.inputs.iter().map(|&edge| this.of_edge(edge));
            let guard = if vertex.role == Role::Merge {
                inputs.flatten().reduce(|a, b| a.shared(&b))
            } else {
                let controls = vertex.controls.iter().map(|&id| this.of_vertex(id).cloned());
                inputs.chain(controls).try_fold(Guard::default(), |all, guard| all.and(&guard?))
            };
            if guard.as_ref().is_some_and(|guard| guard.0.len() > MAX_NESTING) {
                let cause = format!("it depends on more than {MAX_NESTING} branches at once");
                return Err(Error::limit(cause).at(&vertex.label()));
            }
            this.guards[id] = guard;
        }
        Ok(this)
    }

    /// Also the guard of a control edge from it, which is live on any side of a `Switch`.
    pub fn of_vertex(&self, id: usize) -> Option<&Guard> {
        self.guards[id].as_ref()
    }

    pub fn of_edge(&self, edge: Edge) -> Option<Guard> {
        let (vertex, guard) = (&self.graph.vertices[edge.vertex], self.of_vertex(edge.vertex)?);
        let Role::Switch { sides: count } = vertex.role else { return Some(guard.clone()) };
        let side = (edge.output < count).then_some(Side { taken: edge.output, count })?;
        guard.and(&Guard::of(self.origins.of(vertex.inputs[1]), side))
    }
}
