//! The steps of a block, as a graph that can be built in [versions](tensmith_frontend::versions).

use std::cell::RefCell;

use tensmith_frontend::meeting::meet;
use tensmith_frontend::versions::{Graph, Leaving, Version};
use tensmith_ir::{Builder, Expr, Result};

use crate::graph::{Block, Edge, Step};
use crate::passage::Passage;
use crate::scope::{Fate, Scope};

/// The output that stands for a control edge.
const CONTROL: usize = usize::MAX;

fn control(vertex: usize) -> Edge {
    Edge { vertex, output: CONTROL }
}

pub(crate) struct Steps<'a> {
    pub scope: &'a Scope<'a>,
    pub block: &'a Block,
    pub results: &'a [Edge],
    /// What becomes of the results.
    pub fate: Fate,
}

impl Steps<'_> {
    fn read_by(&self, step: &Step) -> Vec<Edge> {
        let vertex = &self.scope.plan.graph.vertices[step.vertex()];
        let mut edges = match *step {
            Step::Run(_) | Step::Loop { .. } => vertex.inputs.clone(),
            Step::Take { input, .. } => vec![vertex.inputs[input]],
            Step::Require { .. } => vec![vertex.inputs[1]],
            Step::Branch { selector, ref arms, .. } => arms
                .iter()
                .flatten()
                .flat_map(|step| self.read_by(step))
                .chain([selector])
                .collect(),
        };
        edges.extend(vertex.controls.iter().copied().map(control));
        edges
    }
}

impl Graph for Steps<'_> {
    type Name = Edge;

    fn node_count(&self) -> usize {
        self.block.len()
    }

    fn reads(&self, node: usize) -> Vec<Edge> {
        self.read_by(&self.block[node])
    }

    fn gives(&self, node: usize) -> Vec<Edge> {
        match &self.block[node] {
            Step::Require { .. } => Vec::new(),
            Step::Branch { results, .. } => {
                results.iter().flat_map(|&edge| [edge, control(edge.vertex)]).collect()
            }
            step => {
                let (first, last) = (Edge::first(step.vertex()), control(step.vertex()));
                self.scope.plan.read_edges.range(first..last).copied().chain([last]).collect()
            }
        }
    }

    fn results(&self) -> Vec<Edge> {
        self.results.to_vec()
    }

    fn build(&self, b: &mut Builder, node: usize) -> Result<()> {
        let step = &self.block[node];
        let label = self.scope.plan.graph.vertices[step.vertex()].label();
        b.set_source(&label);
        self.scope.step(b, step, self.fate).map_err(|error| error.at(&label))
    }

    fn branch(
        &self,
        b: &mut Builder,
        condition: Expr,
        leaving: &[Leaving<Edge>],
        version: Version<'_>,
    ) -> Result<()> {
        let mut leaving: Vec<_> =
            leaving.iter().filter(|edge| edge.name.output != CONTROL).collect();
        // The outputs go first, so that they keep their places among the values that pass.
        leaving.sort_by_key(|edge| edge.is_read);
        let is_output: Vec<bool> =
            leaving.iter().map(|edge| !edge.is_read && self.fate == Fate::Output).collect();
        let edges: Vec<Edge> = leaving.iter().map(|edge| edge.name).collect();
        let items = Passage::default().settle(b, |b, passage| {
            let passage = RefCell::new(passage);
            meet(b, condition, &is_output, &|b| {
                self.scope.model.in_region(|| version(b))?;
                passage.borrow_mut().pack(b, &self.scope.get_all(&edges)?)
            })
        })?;
        self.scope.replace(&edges, items);
        Ok(())
    }
}
