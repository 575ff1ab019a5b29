//! Inlines maps and reshapes into the computations that read them.
//!
//! The nodes are visited last to first. Each value collects the places at which the computations
//! that stay (the roots) read it, in the roots' own axes. It is inlined if that computes nothing
//! costly twice, and then hands those places on to its inputs; otherwise it is a root itself. A
//! value that is used twice on the way to one root, as in `x * sigmoid(x)`, has one place.

mod expand;
mod reshape;

use std::borrow::Cow;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::scalar::{Inst, InstId};
use tensmith_ir::{Compute, Expr, Facts, Function, NodeKind, Result, Sym, Value, Visit, symbols};

use super::axes::{divisors, lookup};
use super::contraction::{Contraction, cone};
use super::dataflow::Dataflow;
use super::estimate::{Estimates, cost};
use reshape::reshape_as_map;

/// How many instructions may be inlined into one root.
const BUDGET: usize = 600;

/// A map of at most this cost may be computed again at each use.
const CHEAP: usize = 3;

/// How often one root may compute a cheap map again.
const MAX_REPEATS: usize = 3;

/// The shortest inner loop of a contraction over which a test for padding is worth hoisting.
const MIN_GUARDED_RUN: i64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Plain,
    /// The factor of a contraction that is read where it lies, once for every panel of columns.
    Left,
    /// The factor of a contraction that is packed, and so is computed once.
    Right,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    root: usize,
    role: Role,
    indices: Vec<Expr>,
    guard: Expr,
}

struct Plan<'f> {
    flow: Dataflow<'f>,
    estimates: Estimates,
    /// Each node as a computation, if it is one or a reshape.
    computes: Vec<Option<Cow<'f, Compute>>>,
    inlined: Vec<bool>,
    kept: Vec<bool>,
    /// Whether a map ends a chain from a reduction, which can then compute it for nothing.
    follows_reduction: Vec<bool>,
    places: Vec<IndexSet<Place>>,
    spent: Vec<usize>,
    data_indices: usize,
    facts: FxHashMap<usize, Facts>,
}

pub(crate) fn run(function: &Function, _: &crate::Options) -> Result<Function> {
    let mut plan = Plan::new(function)?;
    (0..plan.flow.nodes.len()).rev().for_each(|node| plan.decide(node));
    function.rewrite(false, |rewriter, b, node| {
        match node.outputs().first().and_then(|&output| plan.flow.producer(output)) {
            Some(at) if !plan.kept[at] => Ok(Visit::Drop),
            Some(at) if plan.flow.compute(at).is_some() => {
                Ok(Visit::Replace(vec![plan.build(rewriter, b, at)?]))
            }
            _ => Ok(Visit::Keep),
        }
    })
}

impl<'f> Plan<'f> {
    fn new(function: &'f Function) -> Result<Self> {
        let flow = Dataflow::new(function);
        let computes = flow.nodes.iter().map(|node| match node.kind() {
            NodeKind::Compute(compute) => Ok(Some(Cow::Borrowed(&**compute))),
            NodeKind::Reshape => reshape_as_map(&flow, node.inputs()[0], node.outputs()[0])
                .map(|c| c.map(Cow::Owned)),
            _ => Ok(None),
        });
        let count = flow.nodes.len();
        let computes: Vec<Option<Cow<'f, Compute>>> = computes.collect::<Result<_>>()?;
        let estimates = Estimates::new(function);
        let mut follows_reduction = vec![false; count];
        for (at, node) in flow.nodes.iter().enumerate() {
            let Some(map) = computes[at].as_ref().filter(|compute| compute.reduction().is_none())
            else {
                continue;
            };
            follows_reduction[at] = node.inputs().iter().any(|&input| {
                let is_large =
                    2 * estimates.product(flow.dims(input)) > estimates.product(map.dims());
                let reduces = |n: usize| {
                    follows_reduction[n] || flow.compute(n).is_some_and(|c| c.reduction().is_some())
                };
                is_large
                    && flow.consumers(input).len() == 1
                    && flow.producer(input).is_some_and(reduces)
            });
        }
        Ok(Self {
            computes,
            follows_reduction,
            estimates,
            inlined: vec![false; count],
            kept: vec![true; count],
            places: vec![IndexSet::new(); function.value_count()],
            spent: vec![0; count],
            data_indices: 0,
            facts: FxHashMap::default(),
            flow,
        })
    }

    fn decide(&mut self, at: usize) {
        let Some(compute) = self.computes[at].clone() else { return };
        let output = self.flow.nodes[at].outputs()[0];
        let places = std::mem::take(&mut self.places[output.index()]);
        let is_needed_whole = self.flow.leaves_region(output)
            || self
                .flow
                .consumers(output)
                .iter()
                .any(|&n| self.kept[n] && self.flow.compute(n).is_none());
        self.inlined[at] =
            (is_view(&compute) || !is_needed_whole) && self.may_inline(at, &compute, &places);
        self.kept[at] = is_needed_whole || !self.inlined[at];
        if self.inlined[at] {
            for place in &places {
                self.spent[place.root] += compute.body().insts().len();
                self.hand_on(at, &compute, place, &|_| place.role);
            }
        }
        if self.kept[at] && self.flow.compute(at).is_some() {
            self.facts.insert(at, compute.facts(&Facts::default()));
            let inputs = self.flow.nodes[at].inputs();
            let contraction =
                Contraction::recognize(&compute, &|n| self.flow.is_constant(inputs[n]));
            let left = contraction.map(|c| cone(compute.body(), c.left));
            let role = |id: InstId| match &left {
                None => Role::Plain,
                Some(left) if left.contains(&id) => Role::Left,
                Some(_) => Role::Right,
            };
            let indices = (0..compute.dims().len()).map(|n| symbols::axis(n).into()).collect();
            self.hand_on(
                at,
                &compute,
                &Place { root: at, role: Role::Plain, indices, guard: true.into() },
                &role,
            );
        }
    }

    /// Records where the root of `place` reads the inputs of the node `at`.
    fn hand_on(
        &mut self,
        at: usize,
        compute: &Compute,
        place: &Place,
        role: &dyn Fn(InstId) -> Role,
    ) {
        let mut pairs = axis_values(&place.indices);
        // Indices from data are told apart by the node and the place that read them.
        let first = self.data_indices;
        self.data_indices += compute.body().bound_symbols().count();
        let unique = |n| symbols::Role::DataIndex.int(first + n);
        pairs.extend(
            compute.body().bound_symbols().enumerate().map(|(n, (s, _))| (s, unique(n).into())),
        );
        let facts = &self.facts[&place.root];
        let moved = |e: Expr| facts.simplify(e.substitute(&lookup(&pairs)));
        for (id, (inst, _)) in compute.body().insts().iter().enumerate() {
            if let Inst::Load { input, indices, guard } = inst {
                let indices = indices.iter().map(|&index| moved(index)).collect();
                let guard = moved(*guard).and(place.guard);
                let input = self.flow.nodes[at].inputs()[*input];
                self.places[input.index()].insert(Place {
                    root: place.root,
                    role: role(id),
                    indices,
                    guard,
                });
            }
        }
    }

    fn may_inline(&self, at: usize, compute: &Compute, places: &IndexSet<Place>) -> bool {
        let body = compute.body();
        let mut added: FxHashMap<usize, usize> = FxHashMap::default();
        let over_budget = places.iter().any(|place| {
            let added = added.entry(place.root).or_default();
            *added += body.insts().len();
            self.spent[place.root] + *added > BUDGET
        });
        if compute.reduction().is_some() || over_budget {
            return false;
        }
        if is_view(compute) {
            return !places.iter().any(|place| self.breaks_runs(at, compute, place));
        }
        let reads_data = body.is_fallible() || body.bound_symbols().next().is_some();
        let output = self.flow.nodes[at].outputs()[0];
        let is_constant = |node: usize| self.flow.is_constant(self.flow.nodes[node].outputs()[0]);
        let expands = self.expands(at);
        let is_cheap = self.is_cheap(at, compute)
            && added.values().all(|&insts| insts <= MAX_REPEATS * body.insts().len());
        let is_padding = matches!(body.insts(), [(Inst::Load { .. }, _)]);
        let is_epilogue = self.follows_reduction[at];
        places.iter().all(|place| match place.role {
            _ if reads_data && (place.role != Role::Plain || !place.guard.is_true()) => false,
            // Work on weights is done at compile time, unless its result is much larger.
            _ if is_constant(at) && !is_constant(place.root) && !expands => false,
            Role::Left => self.is_hoistable_padding(compute, place),
            Role::Right => (places.len() == 1 && !is_epilogue) || is_constant(at),
            Role::Plain if is_padding => true,
            Role::Plain if is_epilogue && (!place.guard.is_true() || self.reduces(place.root)) => {
                false
            }
            Role::Plain => is_cheap || (places.len() == 1 && self.is_read_once(output, place)),
        })
    }

    /// Whether a view would cut a contraction's inner loop into runs, as joining attention's heads
    /// does, although the reduction before it could store its results in the view's order.
    fn breaks_runs(&self, at: usize, view: &Compute, place: &Place) -> bool {
        let Some(inner) = self.computes[place.root].as_ref().and_then(|root| root.axes().pop())
        else {
            return false;
        };
        let exprs =
            view.body().exprs().map(|e| e.substitute(&lookup(&axis_values(&place.indices))));
        let is_run = |run: &Expr| run.as_const().is_some_and(|run| run >= MIN_GUARDED_RUN);
        place.role == Role::Left
            && self.follows_reduction[at]
            && divisors(exprs, inner.0).iter().any(is_run)
    }

    fn reduces(&self, at: usize) -> bool {
        self.flow.compute(at).is_some_and(|compute| compute.reduction().is_some())
    }

    /// Whether the node's result is much larger than its inputs.
    fn expands(&self, at: usize) -> bool {
        let node = self.flow.nodes[at];
        let bytes = |value: &Value| self.estimates.of(self.flow.bytes(*value));
        let read = node
            .inputs()
            .iter()
            .map(|input| self.stored_bytes(*input))
            .fold(0, i64::saturating_add);
        bytes(&node.outputs()[0]) > read.saturating_add(read / 2).max(super::weights::SMALL_BYTES)
    }

    /// The bytes from which `value` comes, seen through a few maps.
    fn stored_bytes(&self, mut value: Value) -> i64 {
        let bytes = |value: Value| self.estimates.of(self.flow.bytes(value));
        let mut least = bytes(value);
        for _ in 0..8 {
            let map = self
                .flow
                .producer(value)
                .filter(|&n| self.computes[n].as_ref().is_some_and(|c| c.reduction().is_none()));
            let Some(inputs) = map.map(|n| self.flow.nodes[n].inputs()) else { break };
            least =
                least.min(inputs.iter().map(|&input| bytes(input)).fold(0, i64::saturating_add));
            let Some(&largest) = inputs.iter().max_by_key(|&&input| bytes(input)) else { break };
            value = largest;
        }
        least
    }

    /// Whether computing it again costs about as much as reading it would.
    fn is_cheap(&self, at: usize, compute: &Compute) -> bool {
        let elements = self.estimates.product(compute.dims());
        let inputs = self.flow.nodes[at].inputs();
        let large: Vec<Value> = (compute.body().loads().map(|load| inputs[load.input]))
            .filter(|&input| {
                self.estimates
                    .product(self.flow.dims(input))
                    .min(self.stored_bytes(input))
                    .saturating_mul(2)
                    > elements
            })
            .collect();
        // A chain of maps is better stored at its end, and a reduction takes it for free.
        let ends_chain = |input: &Value| {
            self.flow.producer(*input).is_some_and(|n| self.computes[n].is_some())
                && self.flow.consumers(*input).len() == 1
                && !self.flow.is_constant(*input)
        };
        let cost: usize = compute.body().insts().iter().map(|(inst, _)| cost(inst)).sum();
        cost <= CHEAP && large.len() <= 1 && !large.iter().any(ends_chain)
    }

    fn is_read_once(&self, value: Value, place: &Place) -> bool {
        let Some(root) = &self.computes[place.root] else { return false };
        let axes = root.axes();
        let points = self.estimates.product(axes.iter().map(|(_, extent)| extent));
        let elements = self.estimates.product(self.flow.dims(value));
        let from_data = |index: &Expr| {
            index.symbols().iter().any(|&s| symbols::Role::of(s) == symbols::Role::DataIndex)
        };
        let moves = |&(axis, extent): &(Sym, Expr)| {
            extent.is(1) || place.indices.iter().any(|i| i.uses(axis))
        };
        points <= elements.saturating_add(elements / 4)
            && (axes.iter().all(moves) || place.indices.iter().any(from_data))
    }

    /// Whether the map is zero padding that does not change along the contraction's inner loop.
    fn is_hoistable_padding(&self, compute: &Compute, place: &Place) -> bool {
        let ([(Inst::Load { guard, .. }, _)], Some(root)) =
            (compute.body().insts(), &self.computes[place.root])
        else {
            return false;
        };
        let guard = guard.substitute(&lookup(&axis_values(&place.indices)));
        let guard = self.facts[&place.root].simplify(guard);
        root.axes().last().is_some_and(|&(inner, extent)| {
            guard.is_true()
                || (!guard.uses(inner) && extent.as_const().is_some_and(|n| n >= MIN_GUARDED_RUN))
        })
    }
}

fn axis_values(indices: &[Expr]) -> Vec<(Sym, Expr)> {
    indices.iter().enumerate().map(|(n, &index)| (symbols::axis(n), index)).collect()
}

/// Whether it only rearranges its input, or is one number.
fn is_view(compute: &Compute) -> bool {
    compute.reduction().is_none()
        && match compute.body().insts() {
            [(Inst::Load { guard, .. }, _)] => guard.is_true(),
            [(Inst::Const(_), _)] => true,
            _ => false,
        }
}
