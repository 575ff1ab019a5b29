//! Whether a layer would be faster in bytes.

use rustc_hash::FxHashSet;
use tensmith_ir::{Node, Target, Value};
use tensmith_ops::Conv;

use super::layer::{Layer, Obstacle};
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::cpu::byte_gain::Product;

/// The most terms of `u8` times `i8` that an `i32` always holds.
const MAX_TERMS: usize = i32::MAX as usize / (255 * 128);
/// With fewer weights there is nothing to gain, and a product's are decoded while compiling.
const MIN_WEIGHTS: usize = 256;
const MIN_MATRIX_WEIGHTS: usize = 4096;
/// The vector operations that make an input's code, and that turn a sum into a float.
const ENCODING_OPERATIONS: f64 = 3.0;
const DECODING_OPERATIONS: f64 = 1.0;
/// Bytes cost accuracy, so they must be this much faster.
const REQUIRED_GAIN: f64 = 1.1;

/// `shape` is the weights'.
pub(super) fn obstacle(
    flow: &Dataflow<'_>,
    node: &Node,
    shape: &[usize],
    target: &Target,
    estimates: &Estimates,
) -> Option<Obstacle> {
    let (conv, dims) = (node.op::<Conv>(), flow.dims(node.outputs()[0]));
    let product = Product { conv, dims, weights: shape };
    if product.terms() > MAX_TERMS {
        return Some(Obstacle::LongSum);
    }
    let [inputs, outputs] =
        [flow.dims(node.inputs()[0]), dims].map(|dims| estimates.product(dims) as f64);
    let conversions = inputs * ENCODING_OPERATIONS + outputs * DECODING_OPERATIONS;
    let gains = |dot| product.gain(target, estimates, dot, conversions) >= REQUIRED_GAIN;
    let least_weights = if conv.is_some() { MIN_WEIGHTS } else { MIN_MATRIX_WEIGHTS };
    let is_large = shape.iter().product::<usize>() >= least_weights;
    (!is_large || !target.dot_products.first().is_some_and(gains)).then_some(Obstacle::NoFaster)
}

/// A depthwise convolution multiplies no faster in bytes. But between two layers that do, it spares
/// them writing and reading floats.
pub(super) fn join_neighbours(flow: &Dataflow<'_>, layers: &mut [Layer<'_>]) {
    let in_bytes = layers.iter().filter(|layer| layer.obstacle.is_none());
    let (inputs, results): (FxHashSet<Value>, FxHashSet<Value>) =
        in_bytes.map(|layer| (layer.input(), layer.node.outputs()[0])).unzip();
    let starts: FxHashSet<Value> = inputs.iter().flat_map(|&x| chain_before(flow, x)).collect();
    for layer in layers.iter_mut().filter(|layer| layer.obstacle == Some(Obstacle::NoFaster)) {
        let is_grouped = layer.node.op::<Conv>().is_some_and(|conv| conv.groups > 1);
        let follows = chain_before(flow, layer.input()).any(|value| results.contains(&value));
        if is_grouped && follows && starts.contains(&layer.node.outputs()[0]) {
            layer.obstacle = None;
        }
    }
}

/// `value`, and what it was before each of the last few steps that kept its shape, such as a bias
/// and an activation.
fn chain_before(flow: &Dataflow<'_>, value: Value) -> impl Iterator<Item = Value> {
    const MAX_STEPS: usize = 5;
    let before = |&value: &Value| {
        let node = flow.node_of(value)?;
        let input = *node.inputs().first().filter(|_| node.op::<Conv>().is_none())?;
        (flow.dims(input) == flow.dims(value)).then_some(input)
    };
    std::iter::successors(Some(value), before).take(MAX_STEPS)
}
