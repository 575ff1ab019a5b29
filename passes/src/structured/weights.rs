//! Does the work that depends only on weights once, at compile time.
//!
//! That work is ordinary IR. It is lifted into a function without inputs, which the caller's
//! evaluator runs, and its results replace it as constants.

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, Error, Function, NodeKind, Result, Tensor, Value, Visit};

use super::dataflow::Dataflow;
use super::pack::packing_of;

/// A constant up to this size is stored however small its inputs are.
pub(super) const SMALL_BYTES: i64 = 64 << 10;

/// The most that packing and transforms may enlarge weights.
const MAX_PACKED_GROWTH: i64 = 16;

/// A computation is left to the run, which has a deadline, if it has more terms or its result more
/// bytes than this, beyond so many for each byte of the constants that it comes from.
const SPARE_COST: i64 = 1 << 30;
const MAX_TERMS_PER_BYTE: i64 = 1 << 16;
const MAX_BYTES_PER_BYTE: i64 = 1 << 8;

pub(crate) fn run(function: &Function, options: &crate::Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    let (stored, lifted) = choose(&flow);
    if stored.is_empty() {
        return Ok(function.clone());
    }
    let mut b = Builder::new("weights");
    b.set_folding(false);
    let mut values: FxHashMap<Value, Value> = FxHashMap::default();
    for node in flow.nodes.iter().zip(&lifted).filter_map(|(node, lifted)| lifted.then_some(node)) {
        let inputs: Vec<Value> = node.inputs().iter().map(|input| values[input]).collect();
        b.set_source(node.source());
        let output = node.outputs()[0];
        values.insert(
            output,
            match node.kind() {
                NodeKind::Constant(tensor) => b.constant(tensor.clone())?,
                NodeKind::Compute(compute) => b.structured((**compute).clone(), &inputs)?,
                _ => b.reinterpret(inputs[0], flow.dims(output))?,
            },
        );
    }
    let outputs = stored.iter().enumerate().map(|(n, value)| (n.to_string(), values[value]));
    let tensors = (options.evaluate)(b.finish(outputs)?)?;
    if tensors.len() != stored.len() {
        return Err(Error::internal("the weights' function gave the wrong number of results"));
    }
    let tensors: FxHashMap<Value, Tensor> = stored.into_iter().zip(tensors).collect();
    function.rewrite(false, |_, b, node| {
        Ok(match node.outputs().first().and_then(|output| tensors.get(output)) {
            Some(tensor) => Visit::Replace(vec![b.constant(tensor.clone())?]),
            None => Visit::Keep,
        })
    })
}

/// The values to store, and for each node whether it is needed to compute them.
fn choose(flow: &Dataflow<'_>) -> (Vec<Value>, Vec<bool>) {
    let bytes = |value: Value| flow.bytes(value).as_const().unwrap_or(i64::MAX);
    let constants =
        (0..flow.nodes.len()).filter_map(|at| Some((at, *flow.nodes[at].outputs().first()?)));
    let mut constants: Vec<(usize, Value)> =
        constants.filter(|&(_, value)| flow.is_constant(value)).collect();
    let mut origin = vec![0; flow.function.value_count()];
    let mut is_affordable = vec![true; flow.function.value_count()];
    for &(at, value) in &constants {
        let inputs = flow.nodes[at].inputs().iter().map(|input| input.index());
        let sources = match flow.nodes[at].kind() {
            NodeKind::Constant(_) => bytes(value),
            _ => inputs.clone().map(|input| origin[input]).fold(0, i64::saturating_add),
        };
        origin[value.index()] = sources.min(bytes(value));
        let axes = flow.compute(at).map(|compute| compute.axes()).unwrap_or_default();
        let extents = axes.iter().map(|(_, extent)| extent.as_const().unwrap_or(i64::MAX));
        let fits = |cost: i64, per_byte| cost - SPARE_COST <= sources.saturating_mul(per_byte);
        is_affordable[value.index()] =
            fits(extents.fold(1, i64::saturating_mul), MAX_TERMS_PER_BYTE)
                && fits(bytes(value), MAX_BYTES_PER_BYTE)
                && inputs.into_iter().all(|input| is_affordable[input]);
    }
    constants.retain(|(_, value)| is_affordable[value.index()]);
    let is_packed_for = |at: usize| {
        let dims = |n: usize| flow.dims(flow.nodes[at].inputs()[n]).to_vec();
        flow.compute(at).is_some_and(|compute| packing_of(compute, &dims).is_some())
    };
    let (mut runs, mut lifted) = (vec![true; flow.nodes.len()], vec![false; flow.nodes.len()]);
    let mut stored = Vec::new();
    for &(at, value) in constants.iter().rev() {
        let consumers = flow.consumers(value);
        let is_used = flow.leaves_region(value) || consumers.iter().any(|&n| runs[n]);
        let growth =
            if consumers.iter().any(|&n| is_packed_for(n)) { MAX_PACKED_GROWTH } else { 1 };
        let allowed = origin[value.index()].saturating_mul(growth);
        let is_computed = !matches!(flow.nodes[at].kind(), NodeKind::Constant(_));
        let is_stored = is_used
            && is_computed
            && bytes(value) <= allowed.saturating_add(allowed / 2).max(SMALL_BYTES);
        runs[at] = is_used && !is_stored;
        lifted[at] = is_stored || consumers.iter().any(|&n| lifted[n]);
        stored.extend(is_stored.then_some(value));
    }
    stored.reverse();
    (stored, lifted)
}
