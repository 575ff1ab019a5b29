//! Chooses the order in which each computation stores its axes.
//!
//! A contraction puts its columns last, which for a convolution is "channels last". Anything else
//! follows its largest input, so the order carries through maps, pools and concatenations. Values
//! that something other than a computation needs keep their own order.

use rustc_hash::FxHashMap;
use tensmith_ir::scalar::{Access, Inst};
use tensmith_ir::{Builder, Compute, Expr, Function, Node, NodeKind, Result, Rewriter, Scope};
use tensmith_ir::{Sym, Value, Visit, symbols};

use super::axes::{linearize, lookup};
use super::contraction::{Contraction, cone};
use super::dataflow::Dataflow;
use super::estimate::{Estimates, stride};
use super::{Operands, reduction_of};

/// For each stored axis, the original axis that it is.
type Order = Vec<usize>;

/// The shortest inner loop of a contraction for which its left factor is copied to be contiguous.
const MIN_COPIED_RUN: i64 = 16;

/// A map that reads an input at this many places is a transform of its tiles.
const MIN_REREADS: usize = 4;

struct Layouts<'f> {
    flow: Dataflow<'f>,
    estimates: Estimates,
    /// The values that are stored in another order than their own, with the new value.
    stored: FxHashMap<Value, (Value, Order)>,
}

pub(crate) fn run(function: &Function, _: &crate::Options) -> Result<Function> {
    let mut layouts = Layouts {
        flow: Dataflow::new(function),
        estimates: Estimates::new(function),
        stored: FxHashMap::default(),
    };
    function.rewrite(false, |rewriter, b, node| match rewriter.kind(node)? {
        NodeKind::Compute(compute) => layouts.place(rewriter, b, node, &compute),
        _ => Ok(Visit::Keep),
    })
}

fn permuted<T: Copy>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&n| items[n]).collect()
}

fn inverse(order: &[usize]) -> Order {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(stored, &own)| inverse[own] = stored);
    inverse
}

fn with_last(rank: usize, last: usize) -> Order {
    (0..rank).filter(|&n| n != last).chain([last]).collect()
}

/// A copy of `value` whose axis `n` is its axis `order[n]`.
fn transposed(b: &mut Builder, value: Value, order: &[usize]) -> Result<Value> {
    let dims = permuted(b.tensor(value)?.dims(), order);
    b.compute_unchecked(&dims, |k, i| k.load(value, &permuted(i, &inverse(order))))
}

impl Layouts<'_> {
    fn place(
        &mut self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        node: &Node,
        compute: &Compute,
    ) -> Result<Visit> {
        let output = node.outputs()[0];
        self.stored.remove(&output);
        let mut inputs = Vec::new();
        for &input in node.inputs() {
            inputs.push(match self.stored.get(&input) {
                Some(stored) => stored.clone(),
                None => (rewriter.value(input)?, (0..self.flow.dims(input).len()).collect()),
            });
        }
        let own: Order = (0..compute.dims().len()).collect();
        let is_pinned = self.flow.is_pinned(output);
        let contraction =
            Contraction::recognize(compute, &|n| self.flow.is_constant(node.inputs()[n]));
        let strides = self.strides(b, node, compute, &inputs)?;
        let transformed = self.transformed_input(node, compute);
        let mut order = match contraction {
            Some(contraction) => with_last(own.len(), contraction.column),
            None if (is_pinned && compute.reduction().is_none())
                || self.flow.is_constant(output) =>
            {
                own.clone()
            }
            None if transformed.is_some() => own.clone(),
            None => following(compute, &strides),
        };
        if order.iter().filter(|&&n| !compute.dims()[n].is(1)).is_sorted() && contraction.is_none()
        {
            order = own.clone();
        }
        for (input, dim) in self
            .wanted_innermost(node, compute, contraction, &strides)
            .into_iter()
            .chain(transformed)
        {
            let (value, stored) = &inputs[input];
            let dims = b.tensor(*value)?.dims();
            let position = inverse(stored)[dim];
            if !dims[position + 1..].iter().all(|dim| dim.is(1)) {
                let change = with_last(stored.len(), position);
                inputs[input] = (transposed(b, *value, &change)?, permuted(stored, &change));
            }
        }
        let value = rebuild(b, compute, &inputs, &order)?;
        if order == own {
            return Ok(Visit::Replace(vec![value]));
        }
        let in_own_order =
            if is_pinned { Some(transposed(b, value, &inverse(&order))?) } else { None };
        self.stored.insert(output, (value, order));
        Ok(in_own_order.map_or(Visit::Drop, |value| Visit::Replace(vec![value])))
    }

    /// If the node is a map that reads one input many times for a contraction, that input and its
    /// dim along the map's last axis. One copy of the input is then cheaper than one of the result.
    fn transformed_input(&self, node: &Node, compute: &Compute) -> Option<(usize, usize)> {
        let reduces = |&at: &usize| {
            self.flow.compute(at).and_then(|user| Contraction::recognize(user, &|_| true)).is_some()
        };
        let output = node.outputs()[0];
        if compute.reduction().is_some()
            || self.flow.is_constant(output)
            || !self.flow.consumers(output).iter().all(reduces)
        {
            return None;
        }
        let (last, _) = compute.axes().pop()?;
        let load = compute.body().loads().find(|load| {
            compute.body().loads().filter(|other| other.input == load.input).count() >= MIN_REREADS
        })?;
        Some((load.input, load.indices.iter().position(|index| index.as_sym() == Some(last))?))
    }

    /// How far each axis steps through the largest input.
    fn strides(
        &self,
        b: &Builder,
        node: &Node,
        compute: &Compute,
        inputs: &[(Value, Order)],
    ) -> Result<Vec<f64>> {
        let axes = compute.axes();
        let weight = |load: &Access<'_>| {
            let input = node.inputs()[load.input];
            let producer = self.flow.producer(input).and_then(|at| self.flow.compute(at));
            let is_reduced = producer.is_some_and(|producer| producer.reduction().is_some());
            let elements = self.estimates.product(self.flow.dims(input));
            (!self.flow.is_constant(input), elements, is_reduced, self.stored.contains_key(&input))
        };
        let Some(load) = compute.body().loads().max_by_key(weight) else {
            return Ok(vec![0.0; axes.len()]);
        };
        let (value, stored) = &inputs[load.input];
        let offset = linearize(&permuted(load.indices, stored), b.tensor(*value)?.dims());
        Ok(axes.iter().map(|&(axis, _)| stride(offset, axis, &axes)).collect())
    }

    /// The inputs that are worth a copy to have a certain dim last, with that dim: a contraction's
    /// left factor, and weights, whose copy costs nothing at run time.
    fn wanted_innermost(
        &self,
        node: &Node,
        compute: &Compute,
        contraction: Option<Contraction>,
        strides: &[f64],
    ) -> Vec<(usize, usize)> {
        let body = compute.body();
        let dim_of =
            |indices: &[Expr], axis: Sym| indices.iter().position(|i| i.as_sym() == Some(axis));
        if let Some(contraction) = contraction {
            let inner = compute
                .axes()
                .pop()
                .filter(|&(_, extent)| self.estimates.of(extent) >= MIN_COPIED_RUN);
            let loads = cone(body, contraction.left).into_iter().filter_map(|id| {
                match &body.insts()[id].0 {
                    Inst::Load { input, indices, .. } => Some((*input, dim_of(indices, inner?.0)?)),
                    _ => None,
                }
            });
            return loads.collect();
        }
        let is_weight = |input: usize| self.flow.is_constant(node.inputs()[input]);
        let axes = compute.axes();
        let mut along_data = axes
            .iter()
            .zip(strides)
            .filter(|&(&(_, extent), &stride)| stride == 1.0 && !extent.is(1));
        let Some((&(axis, _), _)) =
            along_data.next_back().filter(|_| !self.flow.is_constant(node.outputs()[0]))
        else {
            return Vec::new();
        };
        let weights = body.loads().filter(|load| is_weight(load.input));
        weights.filter_map(|load| Some((load.input, dim_of(load.indices, axis)?))).collect()
    }
}

/// The parallel axes in the order in which they step through the largest input.
fn following(compute: &Compute, strides: &[f64]) -> Order {
    let mut order: Order = (0..compute.dims().len()).collect();
    // Axes that move through indices from data show no stride, but are no axes for vectors either.
    let consecutive = (0..order.len()).find(|&n| strides[n] == 1.0 && !compute.dims()[n].is(1));
    if let Some(last) = consecutive.filter(|_| compute.body().bound_symbols().next().is_some()) {
        return with_last(order.len(), last);
    }
    let slots: Order =
        order.iter().copied().filter(|&n| strides[n] > 0.0 && !compute.dims()[n].is(1)).collect();
    let mut sorted = slots.clone();
    sorted.sort_by(|&x, &y| strides[y].total_cmp(&strides[x]));
    slots.into_iter().zip(sorted).for_each(|(slot, axis)| order[slot] = axis);
    order
}

/// `compute` with its axes in `order`, on inputs that are stored in their own orders.
fn rebuild(
    b: &mut Builder,
    compute: &Compute,
    inputs: &[(Value, Order)],
    order: &[usize],
) -> Result<Value> {
    let renamed = order
        .iter()
        .enumerate()
        .map(|(stored, &own)| (symbols::axis(own), symbols::axis(stored).into()));
    let renamed: Vec<(Sym, Expr)> = renamed.collect();
    let (scope, operands) = (Scope::default(), Operands::default());
    let result = scope.splice(compute.body(), &lookup(&renamed), &|e| e, &mut |access| {
        let (value, stored) = &inputs[access.input];
        operands.read(
            &scope,
            *value,
            Access { indices: &permuted(access.indices, stored), ..access },
        )
    });
    operands.emit(b, permuted(compute.dims(), order), reduction_of(compute), scope.finish(result)?)
}
