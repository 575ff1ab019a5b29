//! When a map is inlined: if every one of its uses is better for it, or no worse.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::axes::{Axis, divisors, linearize, lookup, position};
use tensmith_ir::scalar::Inst;
use tensmith_ir::symbols::Role;
use tensmith_ir::{Compute, Expr, Facts, Value};

use super::graph::{Graph, is_view};
use crate::analysis::cost::body_cost;
use crate::analysis::formulas::axis_values;
use crate::structured::contraction::MIN_INNER_STEPS;
use crate::structured::weights::is_much_larger;

/// A map of at most this cost may be computed again at each use.
const MAX_CHEAP_COST: usize = 3;

/// How often one root may compute a cheap map again.
const MAX_COPIES: usize = 3;

/// Which part of its root a use is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Plain,
    /// The factor of a contraction that is read where it lies, again for every few columns.
    LeftFactor,
    /// The factor of a contraction that is copied first, and so is computed once.
    PackedFactor,
}

/// Where a root reads a value, in the root's own axes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub root: usize,
    pub part: Part,
    pub indices: Vec<Expr>,
    pub guard: Expr,
}

/// How many copies of a map each root would get.
pub(super) fn copies_by_root(uses: &IndexSet<Use>) -> FxHashMap<usize, usize> {
    let mut copies = FxHashMap::default();
    uses.iter().for_each(|used| *copies.entry(used.root).or_default() += 1);
    copies
}

/// Whether to inline `map`, the node at `at`. `facts_of` gives the ranges of a root's axes.
pub(super) fn should_inline<'a>(
    graph: &Graph<'_>,
    at: usize,
    map: &Compute,
    uses: &IndexSet<Use>,
    facts_of: &dyn Fn(usize) -> &'a Facts,
) -> bool {
    if map.reduction().is_some() {
        return false;
    }
    let node = Candidate { graph, at, map };
    if is_view(map) {
        return !uses.iter().any(|used| node.shortens_inner_loop(used));
    }
    let body = map.body();
    let reads_data = body.is_fallible() || body.has_data_indices();
    let is_constant = |at: usize| graph.flow.is_constant(graph.flow.nodes[at].outputs()[0]);
    let is_stored_weights = is_constant(at) && !node.is_much_larger_than_inputs();
    let is_padding = matches!(body.insts(), [(Inst::Load { .. }, _)]);
    let is_cheap = node.is_cheap() && copies_by_root(uses).values().all(|&n| n <= MAX_COPIES);
    let (is_epilogue, has_one_use) = (graph.follows_reduction[at], uses.len() == 1);

    uses.iter().all(|used| {
        let is_guarded = !used.guard.is_true();
        match used.part {
            // A contraction cannot fail or gather, and a guard would not stop a check from failing.
            _ if reads_data && (used.part != Part::Plain || is_guarded) => false,
            // Work on weights is done at compile time.
            _ if is_stored_weights && !is_constant(used.root) => false,
            // Anything but padding would be computed again for every few columns.
            Part::LeftFactor => {
                is_padding && node.is_tested_outside_inner_loop(used, facts_of(used.root))
            }
            // The copy is made anyway, so it may as well compute. Weights that are not stored, such
            // as dequantised ones, are inlined into every copy.
            Part::PackedFactor => (has_one_use && !is_epilogue) || is_constant(at),
            // Padding is only a guard on the load.
            Part::Plain if is_padding => true,
            // The reduction before it computes it for nothing. A plain map after it can join them.
            Part::Plain if is_epilogue && (is_guarded || graph.reduces(used.root)) => false,
            // Only there can it spare the reduction the totals that it throws away.
            Part::Plain
                if is_epilogue
                    && node.drops_totals()
                    && !node.is_read_in_order(used, facts_of(used.root)) =>
            {
                false
            }
            Part::Plain => is_cheap || (has_one_use && node.is_read_once(used)),
        }
    })
}

/// The map that is being judged.
struct Candidate<'a> {
    graph: &'a Graph<'a>,
    at: usize,
    map: &'a Compute,
}

impl Candidate<'_> {
    fn inputs(&self) -> &[Value] {
        self.graph.flow.nodes[self.at].inputs()
    }

    fn output(&self) -> Value {
        self.graph.flow.nodes[self.at].outputs()[0]
    }

    fn innermost_axis(&self, root: usize) -> Option<Axis> {
        self.graph.compute(root)?.axes().pop()
    }

    /// Whether a view would cut a contraction's innermost loop into short ones, as joining
    /// attention's heads does, although the reduction before it could store in the view's order.
    fn shortens_inner_loop(&self, used: &Use) -> bool {
        if used.part != Part::LeftFactor || !self.graph.follows_reduction[self.at] {
            return false;
        }
        let values = axis_values(&used.indices);
        let indices = self.map.body().exprs().map(|e| e.substitute(&lookup(&values)));
        // With less than this, the reduction's own stores would be too short.
        let is_long = |steps: &Expr| steps.as_const().is_some_and(|n| n >= MIN_INNER_STEPS);
        self.innermost_axis(used.root)
            .is_some_and(|(axis, _)| divisors(indices, axis).iter().any(is_long))
    }

    /// Whether it only picks between a reduction's results and a number.
    fn drops_totals(&self) -> bool {
        let body = self.map.body();
        let Inst::Select(_, taken, other) = body.insts()[body.result()].0 else { return false };
        let producer =
            body.load(taken).and_then(|load| self.graph.flow.producer(self.inputs()[load.input]));
        matches!(body.insts()[other].0, Inst::Const(_))
            && producer.is_some_and(|at| self.graph.reduces(at))
    }

    /// Whether a root reads its elements in the order in which they lie.
    fn is_read_in_order(&self, used: &Use, facts: &Facts) -> bool {
        let Some(axes) = self.graph.compute(used.root).map(Compute::axes) else { return false };
        facts.simplify(linearize(&used.indices, self.map.dims()) - position(&axes)).is(0)
    }

    fn is_much_larger_than_inputs(&self) -> bool {
        let stored = self.inputs().iter().map(|&input| self.graph.stored_bytes(input));
        is_much_larger(self.graph.bytes(self.output()), stored.fold(0, i64::saturating_add))
    }

    /// Whether computing it again costs about as much as reading it would.
    fn is_cheap(&self) -> bool {
        let (graph, flow) = (self.graph, &self.graph.flow);
        let is_large = |&input: &Value| {
            let size = graph.elements(input).min(graph.stored_bytes(input));
            size.saturating_mul(2) > graph.estimates.product(self.map.dims())
        };
        let read = self.map.body().loads().map(|load| self.inputs()[load.input]);
        let large: Vec<Value> = read.filter(is_large).collect();
        // Maps in a row are better stored at their end, where they cost one pass over memory.
        let continues_maps = |&input: &Value| {
            flow.producer(input).is_some_and(|at| graph.compute(at).is_some())
                && flow.consumers(input).len() == 1
                && !flow.is_constant(input)
        };
        body_cost(self.map.body()) <= MAX_CHEAP_COST
            && large.len() <= 1
            && !large.iter().any(continues_maps)
    }

    /// Whether a root reads each element about once: it has few more points than there are
    /// elements, and moves on with every axis or by indices from data.
    fn is_read_once(&self, used: &Use) -> bool {
        let Some(axes) = self.graph.compute(used.root).map(Compute::axes) else { return false };
        let points = self.graph.estimates.product(axes.iter().map(|(_, extent)| extent));
        let elements = self.graph.elements(self.output());
        let moves =
            |&(axis, extent): &Axis| extent.is(1) || used.indices.iter().any(|i| i.uses(axis));
        let mut symbols = used.indices.iter().flat_map(|index| index.symbols());
        points <= elements.saturating_add(elements / 4)
            && (axes.iter().all(moves)
                || symbols.any(|&symbol| Role::of(symbol) == Role::DataIndex))
    }

    /// Whether padding's guard is the same all through a contraction's innermost loop, and that
    /// loop is long enough to pay for the test.
    fn is_tested_outside_inner_loop(&self, used: &Use, facts: &Facts) -> bool {
        let (Some(load), Some((axis, extent))) =
            (self.map.body().load(0), self.innermost_axis(used.root))
        else {
            return false;
        };
        let guard = facts.simplify(load.guard.substitute(&lookup(&axis_values(&used.indices))));
        guard.is_true()
            || (!guard.uses(axis) && extent.as_const().is_some_and(|n| n >= MIN_INNER_STEPS))
    }
}
