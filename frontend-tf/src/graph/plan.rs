//! Orders a graph into nested blocks, rebuilding v1 branches from which vertices are live when.
//!
//! A block runs under an assumption about some selectors, and holds the vertices that this makes
//! live. A `Merge` whose live input it does not decide becomes a branch on one more selector, and
//! is planned again inside each arm.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tensmith_ir::{Error, MAX_NESTING, Result};

use super::guards::{Guard, Guards, Side};
use super::{Edge, Frame, Graph, Origins, Role};
use crate::flow::Trend;

/// How often, on average, a vertex may be visited. Each level of nesting visits it once more.
const MAX_VISITS_PER_VERTEX: usize = 8 * MAX_NESTING;

pub(crate) struct Plan<'a> {
    pub graph: Graph<'a>,
    pub origins: Origins,
    pub body: Block,
    /// The edges that some vertex takes, or that are the graph's outputs.
    pub read_edges: BTreeSet<Edge>,
    /// The vertices with an output that is more than passed on.
    pub consumed: HashSet<usize>,
}

/// Steps in an order in which they can run.
pub(crate) type Block = Vec<Step>;

pub(crate) enum Step {
    /// Computes a vertex from its inputs.
    Run(usize),
    /// A `Merge` gives the one input that is live and, if anything reads that, its position.
    Take { merge: usize, input: usize, gives_position: bool },
    /// Each arm computes `results`, which are outputs of `Merge`s.
    Branch { selector: Edge, arms: Vec<Block>, results: Vec<Edge> },
    /// The vertex of a frame.
    Loop { vertex: usize, trends: Vec<Trend>, condition: Block, body: Block },
    /// An output is dead unless the selector takes this side.
    Require { switch: usize, side: Side },
}

impl Step {
    /// The vertex that errors and the IR name it by.
    pub fn vertex(&self) -> usize {
        match *self {
            Self::Run(vertex) | Self::Loop { vertex, .. } => vertex,
            Self::Take { merge: vertex, .. } | Self::Require { switch: vertex, .. } => vertex,
            Self::Branch { selector, ref results, .. } => {
                results.first().unwrap_or(&selector).vertex
            }
        }
    }
}

impl<'a> Plan<'a> {
    pub fn new(mut graph: Graph<'a>) -> Result<Self> {
        graph.collapse_loops()?;
        let order = graph.order()?;
        let origins = graph.origins(&order);
        let mut positions = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &id)| positions[id] = position);
        let inputs = graph.vertices.iter().flat_map(|vertex| &vertex.inputs);
        let read_edges = inputs.chain(&graph.outputs).copied().collect();
        let consumers = graph.vertices.iter().filter(|v| !matches!(v.role, Role::Pass { .. }));
        let consumed =
            consumers.flat_map(|v| &v.inputs).map(|&edge| origins.of(edge).vertex).collect();
        let mut planner = Planner {
            graph: &graph,
            origins: &origins,
            guards: Guards::new(&graph, &origins, &order)?,
            read_edges: &read_edges,
            is_computed: vec![false; order.len()],
            visits_left: order.len() * MAX_VISITS_PER_VERTEX,
            depth: 0,
            positions,
        };
        let body = planner.whole(&graph.outputs, &graph.effects)?;
        drop(planner);
        Ok(Self { graph, origins, body, read_edges, consumed })
    }

    /// How many of a vertex's outputs there must be for all that are read.
    pub fn output_count(&self, vertex: usize) -> usize {
        let read = self.read_edges.range(Edge::first(vertex)..Edge::first(vertex + 1));
        read.last().map_or(0, |edge| edge.output + 1)
    }

    /// What a loop whose body this is does to each of its variables.
    pub fn trends(&self) -> Vec<Trend> {
        let outputs = self.graph.outputs.iter().enumerate();
        outputs.map(|(argument, &next)| self.graph.trend(&self.origins, argument, next)).collect()
    }
}

struct Planner<'g> {
    graph: &'g Graph<'g>,
    origins: &'g Origins,
    guards: Guards<'g>,
    positions: Vec<usize>,
    read_edges: &'g BTreeSet<Edge>,
    /// Whether an enclosing block has computed the vertex.
    is_computed: Vec<bool>,
    visits_left: usize,
    depth: usize,
}

/// The vertices of one block that follow equally many of its branches.
#[derive(Default)]
struct Stage {
    plain: Vec<usize>,
    /// The `Merge`s that need a branch, by its selector and number of sides.
    merges: BTreeMap<(Edge, usize), Vec<usize>>,
}

impl Planner<'_> {
    /// The block of a graph, or of a part of a loop. It fails at run time if an output is dead.
    fn whole(&mut self, outputs: &[Edge], effects: &[usize]) -> Result<Block> {
        let vertices = || outputs.iter().map(|edge| edge.vertex);
        let mut guards = outputs.iter().map(|&edge| self.guards.of_edge(edge));
        let assumed = guards.try_fold(Guard::default(), |all, guard| all.and(&guard?));
        let assumed = assumed.ok_or_else(|| {
            self.graph.unstructured("the outputs are never all live at once", vertices())
        })?;
        let targets: Vec<usize> = vertices().chain(effects.iter().copied()).collect();
        let mut unchecked: HashMap<Edge, Side> = assumed.sides().collect();
        let mut block = Vec::new();
        for step in self.block(&targets, &assumed)? {
            if let Step::Run(switch) = step
                && let vertex = &self.graph.vertices[switch]
                && matches!(vertex.role, Role::Switch { .. })
                && let Some(side) = unchecked.remove(&self.origins.of(vertex.inputs[1]))
            {
                block.push(Step::Require { switch, side });
            }
            block.push(step);
        }
        match unchecked.is_empty() {
            true => Ok(block),
            false => Err(self.graph.unstructured("an output may be dead", vertices())),
        }
    }

    fn block(&mut self, targets: &[usize], assumed: &Guard) -> Result<Block> {
        if self.depth > MAX_NESTING {
            let cause = format!("branches and loops are nested more than {MAX_NESTING} deep");
            return Err(Error::limit(cause));
        }
        self.depth += 1;
        let (mut block, mut computed) = (Vec::new(), Vec::new());
        for stage in self.stages(targets, assumed)? {
            for &id in &stage.plain {
                block.extend(self.step(id, assumed)?);
                self.is_computed[id] = true;
            }
            computed.extend(stage.plain);
            for ((selector, count), merges) in stage.merges {
                block.push(self.branch(selector, count, &merges, assumed)?);
                merges.iter().for_each(|&id| self.is_computed[id] = true);
                computed.extend(merges);
            }
        }
        computed.iter().for_each(|&id| self.is_computed[id] = false);
        self.depth -= 1;
        Ok(block)
    }

    /// What `targets` need that is live here. `Merge`s of one stage do not depend on each other, so
    /// those on one selector can share a branch.
    fn stages(&mut self, targets: &[usize], assumed: &Guard) -> Result<Vec<Stage>> {
        let mut stages: Vec<Stage> = Vec::new();
        let mut ready_at: HashMap<usize, usize> = HashMap::new();
        for id in self.needed(targets, assumed)? {
            let sources = self.graph.vertices[id].sources();
            let at = sources.filter_map(|source| ready_at.get(&source)).max().copied().unwrap_or(0);
            ready_at.insert(id, at);
            if !self.guards.of_vertex(id).is_some_and(|guard| assumed.implies(guard)) {
                continue;
            }
            stages.resize_with(stages.len().max(at + 1), Stage::default);
            match self.selector(id, assumed)? {
                None => stages[at].plain.push(id),
                Some(selector) => {
                    stages[at].merges.entry(selector).or_default().push(id);
                    ready_at.insert(id, at + 1);
                }
            }
        }
        Ok(stages)
    }

    /// The vertices behind `targets` that may be live and are not computed yet, in order.
    fn needed(&mut self, targets: &[usize], assumed: &Guard) -> Result<Vec<usize>> {
        let (mut seen, mut pending) = (HashSet::new(), targets.to_vec());
        while let Some(id) = pending.pop() {
            let may_live = self.guards.of_vertex(id).is_some_and(|guard| !assumed.excludes(guard));
            if may_live && !self.is_computed[id] && seen.insert(id) {
                pending
                    .extend(self.live_inputs(id, assumed).iter().map(|(_, edge, _)| edge.vertex));
                pending.extend(&self.graph.vertices[id].controls);
            }
        }
        self.visits_left = (self.visits_left.checked_sub(seen.len()))
            .ok_or_else(|| Error::limit("structuring the control flow repeats too many nodes"))?;
        let mut needed: Vec<usize> = seen.into_iter().collect();
        needed.sort_by_key(|&id| self.positions[id]);
        Ok(needed)
    }

    /// The position, edge and guard of each input that may be live.
    fn live_inputs(&self, id: usize, assumed: &Guard) -> Vec<(usize, Edge, Guard)> {
        let live = |(position, &edge): (usize, &Edge)| {
            let guard = self.guards.of_edge(edge).filter(|guard| !assumed.excludes(guard))?;
            Some((position, edge, guard))
        };
        self.graph.vertices[id].inputs.iter().enumerate().filter_map(live).collect()
    }

    /// For a `Merge` that is still undecided, a selector that all its inputs depend on.
    fn selector(&self, id: usize, assumed: &Guard) -> Result<Option<(Edge, usize)>> {
        if self.graph.vertices[id].role != Role::Merge {
            return Ok(None);
        }
        let inputs = self.live_inputs(id, assumed);
        let decides = |&(selector, _): &(Edge, Side)| {
            assumed.side(selector).is_none()
                && self.guards.of_edge(selector).is_some_and(|guard| assumed.implies(&guard))
                && inputs.iter().all(|(.., guard)| guard.side(selector).is_some())
        };
        let found = match &inputs[..] {
            [(.., only)] if assumed.implies(only) => return Ok(None),
            [(.., first), ..] => first.sides().find(decides),
            [] => None,
        };
        found.map(|(selector, side)| Some((selector, side.count))).ok_or_else(|| {
            let involved = [id].into_iter().chain(self.graph.vertices[id].sources());
            self.graph.unstructured("a Merge does not always have just one live input", involved)
        })
    }

    fn step(&mut self, id: usize, assumed: &Guard) -> Result<Option<Step>> {
        Ok(Some(match &self.graph.vertices[id].role {
            Role::Argument => return Ok(None),
            Role::Merge => Step::Take {
                merge: id,
                input: self.live_inputs(id, assumed)[0].0,
                gives_position: self.read_edges.contains(&Edge { vertex: id, output: 1 }),
            },
            Role::Loop(Frame { arguments, condition, next }) => {
                let trend = |(&argument, &next)| self.graph.trend(self.origins, argument, next);
                Step::Loop {
                    vertex: id,
                    trends: arguments.iter().zip(next).map(trend).collect(),
                    condition: self.whole(&[*condition], &[])?,
                    body: self.whole(next, &[])?,
                }
            }
            _ => Step::Run(id),
        }))
    }

    fn branch(
        &mut self,
        selector: Edge,
        count: usize,
        merges: &[usize],
        assumed: &Guard,
    ) -> Result<Step> {
        let outputs =
            merges.iter().flat_map(|&vertex| [0, 1].map(|output| Edge { vertex, output }));
        let results = outputs.filter(|edge| self.read_edges.contains(edge)).collect();
        let arm = |taken: usize| {
            let inner = assumed.and(&Guard::of(selector, Side { taken, count }));
            self.block(merges, &inner.ok_or_else(|| Error::internal("a selector is decided"))?)
        };
        Ok(Step::Branch { selector, arms: (0..count).map(arm).collect::<Result<_>>()?, results })
    }
}
