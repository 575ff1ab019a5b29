//! `narrow-results`: computes only the slice of a result that is read.
//!
//! If every reader of a computation reads one of its axes at the same fixed index, the computation
//! gets that axis with one point. Its own loads may then be fixed too, so the nodes are visited last to
//! first. A decoder that is asked for its last position's logits thus runs its output layer on one row.

use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::Access;
use tensmith_ir::{Builder, Node, Rewriter, symbols};
use tensmith_ir::{Compute, Expr, Facts, Function, NodeKind, Result, Scope, Sym, Value, Visit};

use super::operands::reduction_of;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::reshapes::as_compute;
use crate::graph::common;
use crate::options::Options;

/// For each axis of a value, the one index at which it is read, if there is just one.
type Slice = Vec<Option<Expr>>;

struct Slices<'f> {
    flow: Dataflow<'f>,
    /// What holds all through the function.
    facts: Facts,
    /// What the readers so far have in common.
    read: FxHashMap<Value, Slice>,
    /// The values that are narrowed.
    narrowed: FxHashMap<Value, Slice>,
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    // These checks are made on entry, wherever they stand. They move there, so they can be relied on.
    let prefix = function.body().nodes().iter().take_while(|node| node.binds().is_empty());
    let (mut checks, mut facts) = (Vec::new(), Facts::default());
    for node in prefix {
        if let NodeKind::Check { condition, .. } = node.kind() {
            checks.push(node);
            facts.assume(*condition);
        }
    }
    let flow = Dataflow::new(function);
    let mut slices =
        Slices { flow, facts, read: FxHashMap::default(), narrowed: FxHashMap::default() };
    (0..slices.flow.nodes.len()).rev().try_for_each(|at| slices.decide(at))?;
    if slices.narrowed.is_empty() {
        return Ok(function.clone());
    }
    let narrowed = function.rewrite(false, |rewriter, b, node| {
        for check in checks.drain(..) {
            b.set_source(check.source());
            rewriter.copy(b, check, &[])?;
        }
        b.set_source(node.source());
        slices.rebuild(rewriter, b, node)
    })?;
    common::run(&narrowed, options)
}

impl Slices<'_> {
    fn decide(&mut self, at: usize) -> Result<()> {
        let node = self.flow.nodes[at];
        let compute = as_compute(&self.flow, node)?;
        let slice = compute.as_ref().and_then(|compute| self.slice_of(node.outputs()[0], compute));
        // A reshape costs nothing as it is, and is a reader like others only if it is narrowed.
        let Some(compute) = compute.filter(|_| slice.is_some() || self.flow.compute(at).is_some())
        else {
            self.read.extend(node.inputs().iter().map(|&input| (input, Slice::new())));
            return Ok(());
        };
        let fixed = fixed_axes(slice.as_deref().unwrap_or_default());
        for load in compute.body().loads() {
            let uniform = |index: &Expr| {
                Some(index.substitute(&lookup(&fixed))).filter(|&index| symbols::is_uniform(index))
            };
            let own: Slice = load.indices.iter().map(uniform).collect();
            let common = self.read.entry(node.inputs()[load.input]).or_insert_with(|| own.clone());
            common
                .iter_mut()
                .zip(own)
                .for_each(|(index, own)| *index = own.filter(|_| *index == own));
        }
        self.narrowed.extend(slice.map(|slice| (node.outputs()[0], slice)));
        Ok(())
    }

    fn slice_of(&self, value: Value, compute: &Compute) -> Option<Slice> {
        // Elements that are left out could no longer fail.
        if self.flow.leaves_region(value)
            || self.flow.is_constant(value)
            || compute.body().is_fallible()
        {
            return None;
        }
        let column = compute.contraction().map(|contraction| contraction.column);
        let is_known_on_entry = |symbol: &Sym| self.flow.function.body().binds().contains(symbol);
        let worth_fixing = |(axis, (index, &dim)): (usize, (&Option<Expr>, &Expr))| {
            index.filter(|index| {
                !dim.is(1)
                    && column != Some(axis)
                    && index.symbols().iter().all(is_known_on_entry)
                    && self.facts.holds(index.within(dim))
            })
        };
        let read = self.read.get(&value)?.iter().zip(compute.dims());
        let slice: Slice = read.enumerate().map(worth_fixing).collect();
        slice.iter().any(Option::is_some).then_some(slice)
    }

    fn rebuild(&self, rewriter: &Rewriter<'_>, b: &mut Builder, node: &Node) -> Result<Visit> {
        if !node
            .inputs()
            .iter()
            .chain(node.outputs())
            .any(|value| self.narrowed.contains_key(value))
        {
            return Ok(Visit::Keep);
        }
        let Some(compute) = as_compute(&self.flow, node)? else { return Ok(Visit::Keep) };
        let slice = |value: Value| self.narrowed.get(&value).map_or(&[][..], Vec::as_slice);
        let with_fixed = |all: &[Expr], slice: &[Option<Expr>], fixed: i64| -> Vec<Expr> {
            let is_fixed = |axis: usize| slice.get(axis).is_some_and(Option::is_some);
            (0..all.len())
                .map(|axis| if is_fixed(axis) { fixed.into() } else { all[axis] })
                .collect()
        };
        let (own, scope) = (slice(node.outputs()[0]), Scope::default());
        let fixed = fixed_axes(own);
        let result =
            scope.splice(compute.body(), &lookup(&fixed), &|e| rewriter.expr(e), &mut |load| {
                let indices = with_fixed(load.indices, slice(node.inputs()[load.input]), 0);
                scope.read(Access { indices: &indices, ..load })
            });
        let in_new = |sizes: Vec<Expr>| sizes.into_iter().map(|size| rewriter.expr(size)).collect();
        let reduction = reduction_of(&compute).map(|(kind, extents)| (kind, in_new(extents)));
        let narrow = Compute::new(
            in_new(with_fixed(compute.dims(), own, 1)),
            reduction,
            scope.finish(result)?,
        );
        let narrow = narrow.with_contraction(compute.contraction());
        Ok(Visit::Replace(vec![b.structured(narrow, &rewriter.values(node.inputs())?)?]))
    }
}

fn fixed_axes(slice: &[Option<Expr>]) -> Vec<(Sym, Expr)> {
    let fixed = |(axis, index): (usize, &Option<Expr>)| Some((symbols::axis(axis), (*index)?));
    slice.iter().enumerate().filter_map(fixed).collect()
}
