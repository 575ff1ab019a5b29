//! `prepare-weights`: does the work that depends only on constants once, at compile time.
//!
//! That work is ordinary IR. It is lifted into a function without inputs, which the caller's
//! evaluator runs, and its results replace it as constants. Two kinds of work are left to the run:
//!
//! - a result that is much larger than the constants that it comes from, such as dequantised
//!   weights, since reading it would cost more than computing it; and
//! - a computation that is out of all proportion to them, since only a run can be cancelled.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Builder, Compute, Error, Function, NodeKind, Result, Tensor, Value, Visit};

use crate::analysis::dataflow::Dataflow;
use crate::options::Options;

/// A constant up to this size is stored however small its inputs are.
const SMALL_BYTES: i64 = 64 << 10;

/// The most that packing and transforms may enlarge weights, as a wide panel does a few columns.
const MAX_PACKED_GROWTH: i64 = 16;

/// Any computation may have this many terms and give this many bytes.
const FREE_ALLOWANCE: i64 = 1 << 30;

/// Each byte of the constants that it comes from allows it this many more terms, and bytes.
const TERMS_PER_SOURCE_BYTE: i64 = 1 << 16;
const BYTES_PER_SOURCE_BYTE: i64 = 1 << 8;

/// Whether a result of so many `bytes` is better computed from `source_bytes` than stored.
pub(super) fn is_much_larger(bytes: i64, source_bytes: i64) -> bool {
    bytes > source_bytes.saturating_add(source_bytes / 2).max(SMALL_BYTES)
}

/// A node whose result could be computed now.
struct Known<'f> {
    at: usize,
    value: Value,
    /// The fewest bytes from which its result can be had: its own, or those of its inputs.
    source_bytes: i64,
    /// What the model calls the largest constant that it comes from.
    name: &'f str,
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    let known = affordable(&flow);
    let stored = worth_storing(&flow, &known);
    if stored.is_empty() {
        return Ok(function.clone());
    }
    let tensors = (options.evaluate)(lifted(&flow, &known, &stored)?)?;
    if tensors.len() != stored.len() {
        return Err(Error::internal("the weights' function gave the wrong number of results"));
    }
    let prepared: FxHashMap<Value, (&str, Tensor)> = stored
        .iter()
        .zip(tensors)
        .map(|(node, tensor)| (node.value, (node.name, tensor)))
        .collect();
    function.rewrite(false, |_, b, node| {
        let Some((name, tensor)) = node.outputs().first().and_then(|value| prepared.get(value))
        else {
            return Ok(Visit::Keep);
        };
        b.set_source(name);
        Ok(Visit::Replace(vec![b.constant(tensor.clone())?]))
    })
}

fn bytes(flow: &Dataflow<'_>, value: Value) -> i64 {
    flow.bytes(value).as_const().unwrap_or(i64::MAX)
}

/// The nodes, in order, that follow from constants alone at a reasonable cost.
fn affordable<'f>(flow: &Dataflow<'f>) -> Vec<Known<'f>> {
    let mut known: Vec<Known<'f>> = Vec::new();
    let mut position_of: FxHashMap<Value, usize> = FxHashMap::default();
    for (at, &node) in flow.nodes.iter().enumerate() {
        let Some(&value) = node.outputs().first().filter(|&&value| flow.is_constant(value)) else {
            continue;
        };
        let inputs = node.inputs().iter().map(|input| Some(&known[*position_of.get(input)?]));
        let Some(inputs) = inputs.collect::<Option<Vec<&Known<'f>>>>() else { continue };
        let own_bytes = bytes(flow, value);
        let input_bytes = match node.kind() {
            NodeKind::Constant(_) => own_bytes,
            _ => inputs.iter().map(|input| input.source_bytes).fold(0, i64::saturating_add),
        };
        let axes = flow.compute(at).map(Compute::axes).unwrap_or_default();
        let extents = axes.iter().map(|(_, extent)| extent.as_const().unwrap_or(i64::MAX));
        let allowance =
            |per_byte: i64| input_bytes.saturating_mul(per_byte).saturating_add(FREE_ALLOWANCE);
        if extents.fold(1, i64::saturating_mul) <= allowance(TERMS_PER_SOURCE_BYTE)
            && own_bytes <= allowance(BYTES_PER_SOURCE_BYTE)
        {
            let largest = inputs.iter().max_by_key(|input| input.source_bytes);
            let name = largest.map_or(node.source(), |input| input.name);
            position_of.insert(value, known.len());
            known.push(Known { at, value, source_bytes: input_bytes.min(own_bytes), name });
        }
    }
    known
}

/// The results that a run needs and that are not too large, in order. Where one is too large, the
/// run computes it, and so needs its inputs: the nodes are therefore visited last to first.
fn worth_storing<'k, 'f>(flow: &Dataflow<'_>, known: &'k [Known<'f>]) -> Vec<&'k Known<'f>> {
    let is_packed_contraction = |&at: &usize| flow.compute(at).is_some_and(Compute::is_packed);
    let mut is_in_run = vec![true; flow.nodes.len()];
    let mut stored = Vec::new();
    for node in known.iter().rev() {
        let users = flow.consumers(node.value);
        let is_needed = flow.leaves_region(node.value) || users.iter().any(|&at| is_in_run[at]);
        let is_computed = !matches!(flow.nodes[node.at].kind(), NodeKind::Constant(_));
        let growth = if users.iter().any(is_packed_contraction) { MAX_PACKED_GROWTH } else { 1 };
        let is_too_large =
            is_much_larger(bytes(flow, node.value), node.source_bytes.saturating_mul(growth));
        let is_stored = is_needed && is_computed && !is_too_large;
        is_in_run[node.at] = is_needed && !is_stored;
        stored.extend(is_stored.then_some(node));
    }
    stored.reverse();
    stored
}

/// The function, without inputs, that gives the `stored` results.
fn lifted(flow: &Dataflow<'_>, known: &[Known<'_>], stored: &[&Known<'_>]) -> Result<Function> {
    let mut needed: FxHashSet<Value> = stored.iter().map(|node| node.value).collect();
    for node in known.iter().rev() {
        if needed.contains(&node.value) {
            needed.extend(flow.nodes[node.at].inputs());
        }
    }
    let mut b = Builder::new("weights");
    b.set_folding(false);
    let mut copies: FxHashMap<Value, Value> = FxHashMap::default();
    for &Known { at, value, .. } in known.iter().filter(|node| needed.contains(&node.value)) {
        let node = flow.nodes[at];
        let inputs: Vec<Value> = node.inputs().iter().map(|input| copies[input]).collect();
        b.set_source(node.source());
        let copy = match node.kind() {
            NodeKind::Constant(tensor) => b.constant(tensor.clone())?,
            // It runs on this machine, whatever target a record may be for.
            NodeKind::Compute(compute) => {
                b.structured((**compute).clone().with_contraction(None), &inputs)?
            }
            _ => b.reinterpret(inputs[0], flow.dims(value))?,
        };
        copies.insert(value, copy);
    }
    b.finish(stored.iter().enumerate().map(|(n, node)| (n.to_string(), copies[&node.value])))
}
