//! Turns each v1 loop into one vertex, which leaves a graph without cycles.
//!
//! A variable is `Enter -> Merge -> Switch(LoopCond)`, whose output 0 goes to an `Exit` and whose
//! output 1 goes through the body to a `NextIteration` and back to the `Merge`. An invariant is an
//! `Enter` alone.

use std::collections::HashMap;

use tensmith_ir::Result;

use super::{Edge, Frame, Graph, Origins, Role, Vertex};

/// The frame of the vertices that are in no loop.
const OUTERMOST: usize = 0;

/// The control-flow vertices of one frame.
#[derive(Default)]
struct Members {
    parent: usize,
    enters: Vec<usize>,
    /// The `Merge`s that a `NextIteration` feeds.
    merges: Vec<usize>,
    conditions: Vec<usize>,
    /// The `Switch`es on a `LoopCond`.
    switches: Vec<usize>,
    exits: Vec<usize>,
}

impl Graph<'_> {
    pub(super) fn collapse_loops(&mut self) -> Result<()> {
        let order = self.order()?;
        let origins = self.origins(&order);
        let (frames, frame_of) = self.find_frames(&order, &origins)?;
        self.check_edges(&frame_of, &origins)?;
        frames[1..].iter().try_for_each(|members| self.collapse(members))
    }

    /// The frames, and the one that each vertex's outputs are in.
    fn find_frames(
        &self,
        order: &[usize],
        origins: &Origins,
    ) -> Result<(Vec<Members>, Vec<usize>)> {
        let (mut frames, mut named) = (vec![Members::default()], HashMap::new());
        let mut frame_of = vec![OUTERMOST; self.vertices.len()];
        for &id in order {
            let vertex = &self.vertices[id];
            let mut sources = self.forward_sources(id).map(|source| frame_of[source]);
            let frame = sources.next().unwrap_or(OUTERMOST);
            if sources.any(|other| other != frame) {
                let involved = [id].into_iter().chain(vertex.sources());
                return Err(self.unstructured("a node reads from different loops", involved));
            }
            frame_of[id] = frame;
            let list = match vertex.role {
                Role::Enter => {
                    let name = vertex.def.and_then(|def| def.attr.get("frame_name")?.s.clone());
                    frame_of[id] = *named.entry((frame, name)).or_insert(frames.len());
                    if frame_of[id] == frames.len() {
                        frames.push(Members { parent: frame, ..Members::default() });
                    }
                    frames[frame_of[id]].enters.push(id);
                    continue;
                }
                Role::Exit => {
                    frame_of[id] = frames[frame].parent;
                    &mut frames[frame].exits
                }
                Role::LoopCond => &mut frames[frame].conditions,
                Role::Merge if self.is_loop_merge(id) => &mut frames[frame].merges,
                Role::Switch { .. } if self.is_loop_switch(id, origins) => {
                    &mut frames[frame].switches
                }
                _ => continue,
            };
            list.push(id);
            if frame == OUTERMOST {
                return Err(self.unstructured("a part of a loop comes after no Enter", [id]));
            }
        }
        Ok((frames, frame_of))
    }

    fn is_loop_merge(&self, id: usize) -> bool {
        let is_back = |edge: &Edge| self.vertices[edge.vertex].role == Role::NextIteration;
        self.vertices[id].role == Role::Merge && self.vertices[id].inputs.iter().any(is_back)
    }

    fn is_loop_switch(&self, id: usize, origins: &Origins) -> bool {
        let vertex = &self.vertices[id];
        matches!(vertex.role, Role::Switch { .. })
            && self.vertices[origins.of(vertex.inputs[1]).vertex].role == Role::LoopCond
    }

    /// Whether `id` is an `Enter` whose value is there on every trip.
    fn is_invariant(&self, id: usize) -> bool {
        let attr = self.vertices[id].def.and_then(|def| def.attr.get("is_constant"));
        attr.is_some_and(|attr| attr.b == Some(true))
    }

    /// Refuses the edges that carry a value on some trips only, unless a loop's own parts read them.
    fn check_edges(&self, frame_of: &[usize], origins: &Origins) -> Result<()> {
        let ends = self.outputs.iter().map(|edge| edge.vertex).chain(self.effects.iter().copied());
        for end in ends {
            if frame_of[end] != OUTERMOST || self.vertices[end].role == Role::NextIteration {
                return Err(self.unstructured("an output is inside a loop", [end]));
            }
        }
        for (id, vertex) in self.vertices.iter().enumerate() {
            let is_loop_merge = self.is_loop_merge(id);
            let controls = vertex.controls.iter().map(|&source| (source, None));
            let inputs = vertex.inputs.iter().map(|edge| (edge.vertex, Some(edge.output)));
            for (source, output) in inputs.chain(controls) {
                let is_allowed = match self.vertices[source].role {
                    Role::NextIteration => {
                        is_loop_merge && output.is_some() && frame_of[source] == frame_of[id]
                    }
                    Role::Enter => self.is_invariant(source) != (is_loop_merge && output.is_some()),
                    _ if output == Some(0) && self.is_loop_switch(source, origins) => {
                        vertex.role == Role::Exit
                    }
                    _ => true,
                };
                if !is_allowed {
                    return Err(self.unstructured("an edge is no part of a loop", [source, id]));
                }
            }
        }
        Ok(())
    }

    fn collapse(&mut self, members: &Members) -> Result<()> {
        let [condition] = members.conditions[..] else {
            let involved = members.conditions.iter().chain(&members.enters).copied();
            return Err(self.unstructured("a loop must have one LoopCond", involved));
        };
        let mut frame =
            Frame { arguments: Vec::new(), condition: Edge::first(condition), next: Vec::new() };
        let (mut inputs, mut variable_of) = (Vec::new(), HashMap::new());
        for &merge in &members.merges {
            let (enter, next) = self.ends_of_variable(merge)?;
            variable_of.insert(merge, inputs.len());
            inputs.push(self.vertices[enter].inputs[0]);
            frame.arguments.push(merge);
            frame.next.push(Edge::first(next));
        }
        let whole = self.vertices.len();
        for &exit in &members.exits {
            let read = self.vertices[exit].inputs[0];
            let switch = &self.vertices[read.vertex];
            let variable = (matches!(switch.role, Role::Switch { .. }) && read.output == 0)
                .then(|| variable_of.get(&switch.inputs[0].vertex))
                .flatten();
            let &output = variable.ok_or_else(|| {
                self.unstructured("an Exit reads no variable of its loop", [exit, read.vertex])
            })?;
            self.rewire(exit, Role::Pass { outputs: 1 }, &[Edge { vertex: whole, output }]);
        }
        let controls = members.enters.iter().flat_map(|&id| self.vertices[id].controls.clone());
        let controls = controls.collect();
        let mut invariants = HashMap::new();
        for &enter in &members.enters {
            let outer = self.vertices[enter].inputs[0];
            if !self.is_invariant(enter) {
                self.rewire(enter, Role::Argument, &[]);
            } else if let Some(&twin) = invariants.get(&outer) {
                self.rewire(enter, Role::Pass { outputs: 1 }, &[Edge::first(twin)]);
            } else {
                invariants.insert(outer, enter);
                inputs.push(outer);
                frame.arguments.push(enter);
                frame.next.push(Edge::first(enter));
                self.rewire(enter, Role::Argument, &[]);
            }
        }
        for &switch in &members.switches {
            self.vertices[switch].role = Role::Pass { outputs: 2 };
            self.vertices[switch].inputs.truncate(1);
        }
        members.merges.iter().for_each(|&merge| self.rewire(merge, Role::Argument, &[]));
        for end in frame.next[..members.merges.len()].iter().chain([&frame.condition]) {
            self.vertices[end.vertex].role = Role::Pass { outputs: 1 };
        }
        let def = self.vertices[condition].def;
        self.vertices.push(Vertex { def, role: Role::Loop(frame), inputs, controls });
        Ok(())
    }

    /// The `Enter` and the `NextIteration` that a loop's `Merge` reads.
    fn ends_of_variable(&self, merge: usize) -> Result<(usize, usize)> {
        let role = |edge: Edge| &self.vertices[edge.vertex].role;
        match self.vertices[merge].inputs[..] {
            [enter, next] | [next, enter]
                if (role(enter), role(next)) == (&Role::Enter, &Role::NextIteration) =>
            {
                Ok((enter.vertex, next.vertex))
            }
            _ => {
                let cause = "a loop's Merge must read one Enter and one NextIteration";
                Err(self.unstructured(cause, [merge]))
            }
        }
    }

    fn rewire(&mut self, id: usize, role: Role, inputs: &[Edge]) {
        let vertex = &mut self.vertices[id];
        (vertex.role, vertex.inputs, vertex.controls) = (role, inputs.to_vec(), Vec::new());
    }
}
