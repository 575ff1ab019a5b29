//! `inline-producers`: computes maps and reshapes inside the computations that read them.
//!
//! A computation that stays is a root. The nodes are visited last to first, and each value collects
//! its uses: the indices at which roots read it, in the roots' own axes. If the `policy` finds that
//! inlining it computes nothing costly twice, its uses become uses of its inputs. Otherwise it is a
//! root itself. A value that is read twice on the way to one root, as in `x * sigmoid(x)`, has one
//! use. `expand` then builds each root's body.
//!
//! Bodies keep their form from here on, so this pass ends by recording which are contractions.

mod expand;
mod graph;
mod policy;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::InstId;
use tensmith_ir::symbols::{self, Role};
use tensmith_ir::{Compute, Expr, Facts, Function, Result, Visit};

use super::contraction::{self, Sides};
use crate::analysis::formulas::axis_values;
use crate::backend::Backend;
use crate::options::Options;
use graph::{Graph, is_view};
use policy::{Part, Use};

/// How many instructions may be inlined into one root. It bounds the time to compile a kernel.
const BUDGET: usize = 600;

pub(crate) fn run(
    function: &Function,
    options: &Options,
    backend: &impl Backend,
) -> Result<Function> {
    inline(function, options, backend.preferences(&options.target).packs_right_factor)
}

fn inline(function: &Function, options: &Options, packs_right_factor: bool) -> Result<Function> {
    let graph = Graph::new(function, options)?;
    let count = graph.flow.nodes.len();
    let mut inliner = Inliner {
        graph: &graph,
        packs_right_factor,
        is_inlined: vec![false; count],
        is_kept: vec![true; count],
        uses: vec![IndexSet::new(); function.value_count()],
        roots: FxHashMap::default(),
        data_indices: 0,
    };
    (0..count).rev().for_each(|at| inliner.decide(at));

    let inlined = function.rewrite(false, |rewriter, b, node| {
        Ok(match node.outputs().first().and_then(|&output| graph.flow.producer(output)) {
            Some(at) if !inliner.is_kept[at] => Visit::Drop,
            Some(at) if graph.flow.compute(at).is_some() => {
                Visit::Replace(vec![expand::root(&graph, &inliner.is_inlined, rewriter, b, at)?])
            }
            _ => Visit::Keep,
        })
    })?;
    contraction::record(&inlined)
}

struct Root {
    /// The ranges of its axes.
    facts: Facts,
    inlined_insts: usize,
}

struct Inliner<'a> {
    graph: &'a Graph<'a>,
    packs_right_factor: bool,
    /// For each node. A view can be both inlined and kept, if something needs it whole.
    is_inlined: Vec<bool>,
    is_kept: Vec<bool>,
    /// By [`tensmith_ir::Value::index`].
    uses: Vec<IndexSet<Use>>,
    roots: FxHashMap<usize, Root>,
    /// How many indices from data have been given a symbol.
    data_indices: usize,
}

impl Inliner<'_> {
    fn decide(&mut self, at: usize) {
        let (graph, flow) = (self.graph, &self.graph.flow);
        let Some(compute) = graph.compute(at) else { return };
        let output = flow.nodes[at].outputs()[0];
        let uses = std::mem::take(&mut self.uses[output.index()]);
        let needs_it_whole = |&user: &usize| self.is_kept[user] && flow.compute(user).is_none();
        let is_needed_whole =
            flow.leaves_region(output) || flow.consumers(output).iter().any(needs_it_whole);

        self.is_inlined[at] = (is_view(compute) || !is_needed_whole)
            && self.fits_budget(compute, &uses)
            && policy::should_inline(graph, at, compute, &uses, &|root| &self.roots[&root].facts);
        self.is_kept[at] = is_needed_whole || !self.is_inlined[at];
        if self.is_inlined[at] {
            for used in &uses {
                self.roots
                    .entry(used.root)
                    .and_modify(|root| root.inlined_insts += compute.body().insts().len());
                self.pass_to_inputs(at, compute, used, &|_| used.part);
            }
        }
        if self.is_kept[at] && flow.compute(at).is_some() {
            self.start_root(at, compute);
        }
    }

    fn fits_budget(&self, compute: &Compute, uses: &IndexSet<Use>) -> bool {
        policy::copies_by_root(uses).into_iter().all(|(root, copies)| {
            self.roots[&root].inlined_insts + copies * compute.body().insts().len() <= BUDGET
        })
    }

    fn start_root(&mut self, at: usize, compute: &Compute) {
        self.roots.insert(at, Root { facts: compute.facts(&Facts::default()), inlined_insts: 0 });
        let flow = &self.graph.flow;
        let sides = Sides::of(compute, &|input| flow.is_constant(flow.nodes[at].inputs()[input]));
        let left = sides.map(|sides| sides.left_insts(compute.body()));
        let right = if self.packs_right_factor { Part::PackedFactor } else { Part::Plain };
        let part = |load: InstId| match &left {
            None => Part::Plain,
            Some(left) if left.contains(&load) => Part::LeftFactor,
            Some(_) => right,
        };
        let indices = (0..compute.dims().len()).map(|n| symbols::axis(n).into()).collect();
        let own = Use { root: at, part: Part::Plain, indices, guard: true.into() };
        self.pass_to_inputs(at, compute, &own, &part);
    }

    /// Records where a root reads the inputs of the node `at`, when it computes that node as `used`.
    fn pass_to_inputs(
        &mut self,
        at: usize,
        compute: &Compute,
        used: &Use,
        part: &dyn Fn(InstId) -> Part,
    ) {
        let body = compute.body();
        let mut values = axis_values(&used.indices);
        // Each copy reads its own indices from data, so those get symbols that no other has.
        for (symbol, _) in body.bound_symbols() {
            values.push((symbol, Role::DataIndex.int(self.data_indices).into()));
            self.data_indices += 1;
        }
        let facts = &self.roots[&used.root].facts;
        let in_root = |e: Expr| facts.simplify(e.substitute(&lookup(&values)));
        for (id, load) in (0..body.insts().len()).filter_map(|id| Some((id, body.load(id)?))) {
            let input = self.graph.flow.nodes[at].inputs()[load.input];
            self.uses[input.index()].insert(Use {
                root: used.root,
                part: part(id),
                indices: load.indices.iter().map(|&index| in_root(index)).collect(),
                guard: in_root(load.guard).and(used.guard),
            });
        }
    }
}
