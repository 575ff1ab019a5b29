//! The layers of a function, and the functions that measure them.

use tensmith_ir::{Builder, DType, Function, Reduction, Result, Rewriter, Value, Visit};
use tensmith_ops::{Conv, MatMul};

use super::gain;
use super::layer::{Layer, Obstacle};
use crate::analysis::constants::constant_values;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::operators::matrices::Copier;
use crate::operators::quantize_weights::channel_codes;
use crate::options::Options;

/// The layers of one function, in order.
pub struct Layers<'f> {
    pub(super) flow: Dataflow<'f>,
    /// The largest magnitude of a weight's code.
    largest_weight: i8,
    /// The layers.
    pub all: Vec<Layer<'f>>,
}

impl<'f> Layers<'f> {
    /// Finds the layers, and judges each for the target.
    pub fn of(function: &'f Function, options: &Options) -> Self {
        let (flow, constants) = (Dataflow::new(function), constant_values(function));
        let (estimates, mut all) = (Estimates::new(function, options), Vec::new());
        for (&node, &region) in flow.nodes.iter().zip(&flow.regions) {
            let &[x, weights] = node.inputs() else { continue };
            let ty = function.ty(weights).as_tensor().filter(|ty| ty.dtype() == DType::F32);
            let Some(shape) = ty.and_then(|ty| ty.static_shape()) else { continue };
            let channel_axis = match (node.op::<Conv>(), node.op::<MatMul>()) {
                (Some(_), _) => 0,
                (_, Some(_)) if shape.len() == 2 => 1,
                _ => continue,
            };
            if !constants.contains(&weights) || constants.contains(&x) || shape.contains(&0) {
                continue;
            }
            let obstacle = match region {
                0 => gain::obstacle(&flow, node, &shape, &options.target, &estimates),
                _ => Some(Obstacle::InControlFlow),
            };
            all.push(Layer { node, channel_axis, obstacle });
        }
        gain::join_neighbours(&flow, &mut all);
        let fastest = options.target.dot_products.first();
        let largest_weight = fastest.and_then(|dot| dot.largest_weight).unwrap_or(i8::MAX);
        Self { flow, largest_weight, all }
    }

    /// The layers with no obstacle, by their positions.
    pub fn candidates(&self) -> impl Iterator<Item = (usize, &Layer<'f>)> {
        self.all.iter().enumerate().filter(|(_, layer)| layer.obstacle.is_none())
    }

    /// The function with two more outputs for each candidate: the least and the greatest of its
    /// input's elements.
    pub fn with_ranges(&self) -> Result<Function> {
        let (mut rewriter, mut b) = self.with_same_inputs()?;
        rewriter.body(&mut b, |_, _, _| Ok(Visit::Keep))?;
        let mut ranges = Vec::new();
        for (at, layer) in self.candidates() {
            let x = rewriter.value(layer.input())?;
            for (name, kind) in [("least", Reduction::Min), ("greatest", Reduction::Max)] {
                let extreme = b.reduce_unchecked(kind, &[], &b.dims(x)?, |k, _, r| k.load(x, r))?;
                ranges.push((format!("tensmith.{name}.{at}"), extreme));
            }
        }
        self.finish(&rewriter, b, ranges)
    }

    /// A function of no inputs that gives each candidate's weights as codes, and a scale for each
    /// channel.
    pub fn weight_codes(&self) -> Result<Function> {
        let (rewriter, mut b) = self.flow.function.rewriter(false);
        let (copier, mut outputs) = (Copier { flow: &self.flow, rewriter: &rewriter }, Vec::new());
        for (at, layer) in self.candidates() {
            let weights = copier.copy(&mut b, layer.weights())?;
            let [codes, scales] =
                channel_codes(&mut b, weights, layer.channel_axis, self.largest_weight)?;
            outputs.extend([(format!("codes.{at}"), codes), (format!("scales.{at}"), scales)]);
        }
        b.finish(outputs)
    }

    pub(super) fn with_same_inputs(&self) -> Result<(Rewriter<'f>, Builder)> {
        let function = self.flow.function;
        let (mut rewriter, mut b) = function.rewriter(false);
        for input in function.inputs() {
            let (ty, default) = (function.ty(input.value()).clone(), input.default().cloned());
            rewriter.set(input.value(), b.input_with_default(input.name(), ty, default)?);
        }
        Ok((rewriter, b))
    }

    /// The new function, with the old one's outputs and states, and `more` outputs after them.
    pub(super) fn finish(
        &self,
        rewriter: &Rewriter<'_>,
        b: Builder,
        more: Vec<(String, Value)>,
    ) -> Result<Function> {
        let function = self.flow.function;
        let own = function.outputs().map(|(name, old)| Ok((name.to_owned(), rewriter.value(old)?)));
        let outputs = [own.collect::<Result<_>>()?, more].concat();
        b.finish(outputs)?.with_states(function.states().to_vec())
    }
}
