//! Calibrates a model on samples, and finds the most layers that can multiply bytes.
//!
//! 1. The model runs in floats on each sample, and reports the range of each layer's input.
//! 2. Every layer that would be faster is quantised. If the outputs are near enough, that is all.
//! 3. Otherwise each layer is quantised alone, to rank them by the error that they cause, and a
//!    bisection finds how many of the worst must stay in floats.

mod error;

use tensmith_ir::{Function, Target};
use tensmith_passes::cpu::calibrate::{Codes, Layers, Obstacle, PASSES_BEFORE, SWITCHES};

use crate::compiler::on_large_stack;
use crate::{Compiler, Error, Model, Result, Tensor, Value};
use error::Deviation;

/// Each layer is ranked on this many samples at most, since that takes a run for each.
const RANKING_SAMPLES: usize = 2;

/// One call's inputs, and what an error calls them.
pub(crate) struct Sample {
    pub name: String,
    pub inputs: Vec<(String, Value)>,
}

/// Why a layer stays in floats.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Obstacle(Obstacle),
    /// Its weights or its input on the samples are not all finite, or its input was only zeros.
    NoRange,
    /// Quantised alone, it causes this error.
    Harm(f64),
}

pub(crate) struct Quantized {
    pub function: Function,
    /// Each layer's node, with the reason if it stays in floats.
    pub layers: Vec<(String, Option<Reason>)>,
    /// Each output's name, and its error on the samples.
    pub errors: Vec<(String, f64)>,
    /// The model for this machine, in floats and quantised.
    pub models: [Model; 2],
}

pub(crate) struct Quantizer<'a> {
    pub compiler: &'a Compiler,
    pub samples: &'a [Sample],
    pub max_error: f64,
}

type Chosen<'c> = Vec<(usize, &'c Codes)>;

impl Quantizer<'_> {
    pub fn quantize(&self, function: Function) -> Result<Quantized> {
        let function = self.compiler.run_passes(function, PASSES_BEFORE)?;
        let options = self.compiler.untuned_compilation()?.options;
        on_large_stack(|| self.search(&function, &Layers::of(&function, &options), &options.target))
    }

    fn search(
        &self,
        function: &Function,
        layers: &Layers<'_>,
        target: &Target,
    ) -> Result<Quantized> {
        if layers.all.is_empty() {
            return Err(Error::Options(
                "the model has no convolution or matrix product with constant f32 weights, so there \
                 is nothing to quantise; use `tensmith compile`"
                    .to_owned(),
            ));
        }
        let here =
            if target.runs_here() { self.compiler.clone() } else { self.compiler.for_host() };
        let mut in_floats = here.clone();
        (in_floats.weights, in_floats.cache_dtype) = (None, None);
        let plain = in_floats.compile_function(function.clone())?;
        let expected = self.samples.iter().map(|sample| run(&plain, sample, None));
        let judge = Judge { samples: self.samples, expected: expected.collect::<Result<_>>()? };

        let codes = self.calibrate(layers, &in_floats)?;
        let mut reasons: Vec<_> = (layers.all.iter())
            .map(|layer| Some(layer.obstacle.map_or(Reason::NoRange, Reason::Obstacle)))
            .collect();
        let mut chosen: Chosen<'_> = codes.iter().map(|(at, codes)| (*at, codes)).collect();
        // The error that each chosen layer causes alone, rising. Empty until they are ranked.
        let mut harms: Vec<f64> = Vec::new();
        loop {
            let quantized = layers.quantized(&chosen)?;
            let model = here.compile_function(quantized.clone())?;
            let errors = judge.errors(&model, None, usize::MAX)?;
            tracing::info!(layers = chosen.len(), error = largest(&errors), "quantised");
            if largest(&errors) <= self.max_error || chosen.is_empty() {
                chosen.iter().for_each(|&(at, _)| reasons[at] = None);
                let sources = layers.all.iter().map(|layer| layer.source().to_owned());
                let names = function.outputs().map(|(name, _)| name.to_owned());
                let (layers, errors) =
                    (sources.zip(reasons).collect(), names.zip(errors).collect());
                return Ok(Quantized {
                    function: quantized,
                    layers,
                    errors,
                    models: [plain, model],
                });
            }
            drop(model);
            // The switched model rounds a little otherwise, so its answer may be just too many.
            let mut kept = chosen.len() - chosen.len().div_ceil(16);
            if harms.is_empty() {
                let model = here.compile_function(layers.switched(&chosen)?)?;
                let trials = Trials { judge: &judge, model, layers: layers.all.len() };
                (chosen, harms) = trials.rank(chosen)?;
                kept = trials.most_within(&chosen, self.max_error)?;
            }
            for ((at, _), &harm) in chosen.split_off(kept).into_iter().zip(&harms[kept..]) {
                reasons[at] = Some(Reason::Harm(harm));
            }
        }
    }

    /// The codes of each candidate that has a range, by its position.
    fn calibrate(&self, layers: &Layers<'_>, compiler: &Compiler) -> Result<Vec<(usize, Codes)>> {
        let mut ranges = vec![[0.0f64; 2]; layers.candidates().count()];
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let model = compiler.compile_function(layers.with_ranges()?)?;
        for sample in self.samples {
            let mut outputs = run(&model, sample, None)?;
            let extremes = pairs(outputs.split_off(outputs.len() - 2 * ranges.len()))?;
            for (range, pair) in ranges.iter_mut().zip(extremes) {
                let [least, greatest] = pair.map(|extreme| extreme.to_f64s()[0]);
                let greatest = if greatest.is_nan() { f64::INFINITY } else { greatest };
                *range = [range[0].min(least), range[1].max(greatest)];
            }
        }
        drop(model);
        let weights = Compiler::new().compile_function(layers.weight_codes()?)?;
        let weights = pairs(weights.run::<&str, Value>([])?.into_values())?;
        let found = layers.candidates().zip(ranges).zip(weights);
        let all = found
            .map(|(((at, _), range), [weights, scales])| (at, Codes { range, weights, scales }));
        let has_range = |Codes { range: [least, greatest], scales, .. }: &Codes| {
            let is_finite = |number: f64| (number as f32).is_finite();
            least < greatest
                && is_finite(greatest - least)
                && scales.to_f64s().into_iter().all(is_finite)
        };
        Ok(all.filter(|(_, codes)| has_range(codes)).collect())
    }
}

/// Compares a model's outputs with those in floats.
struct Judge<'a> {
    samples: &'a [Sample],
    expected: Vec<Vec<Value>>,
}

impl Judge<'_> {
    /// Each output's error, over the first `count` samples.
    fn errors(&self, model: &Model, switches: Option<&Tensor>, count: usize) -> Result<Vec<f64>> {
        let mut deviations = vec![Deviation::default(); model.signature().outputs().len()];
        for (sample, expected) in self.samples.iter().zip(&self.expected).take(count) {
            let found = run(model, sample, switches)?;
            for (deviation, (found, expected)) in
                deviations.iter_mut().zip(found.iter().zip(expected))
            {
                deviation.add(found, expected);
            }
        }
        Ok(deviations.into_iter().map(Deviation::share).collect())
    }
}

/// Tries sets of layers on the model that has a switch for each.
struct Trials<'a> {
    judge: &'a Judge<'a>,
    model: Model,
    layers: usize,
}

impl Trials<'_> {
    fn error(&self, chosen: &[(usize, &Codes)], samples: usize) -> Result<f64> {
        let mut switches = vec![false; self.layers];
        chosen.iter().for_each(|&(at, _)| switches[at] = true);
        let switches = Tensor::from_slice(&[self.layers], &switches)?;
        Ok(largest(&self.judge.errors(&self.model, Some(&switches), samples)?))
    }

    /// The layers from the least harmful on, and the error that each causes alone.
    fn rank<'c>(&self, chosen: Chosen<'c>) -> Result<(Chosen<'c>, Vec<f64>)> {
        let alone =
            chosen.into_iter().map(|layer| Ok((layer, self.error(&[layer], RANKING_SAMPLES)?)));
        let mut ranked = alone.collect::<Result<Vec<_>>>()?;
        ranked.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        Ok(ranked.into_iter().unzip())
    }

    /// How many of the first layers stay within `max_error` together. All of them do not.
    fn most_within(&self, ranked: &[(usize, &Codes)], max_error: f64) -> Result<usize> {
        let (mut within, mut beyond) = (0, ranked.len());
        while beyond - within > 1 {
            let middle = within.midpoint(beyond);
            match self.error(&ranked[..middle], usize::MAX)? <= max_error {
                true => within = middle,
                false => beyond = middle,
            }
        }
        Ok(within)
    }
}

fn run(model: &Model, sample: &Sample, switches: Option<&Tensor>) -> Result<Vec<Value>> {
    let own = sample.inputs.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let outputs = model.run(own.chain(switches.map(|all| (SWITCHES, all.clone().into()))));
    Ok(outputs.map_err(|cause| Error::Options(format!("{}: {cause}", sample.name)))?.into_values())
}

fn pairs(values: Vec<Value>) -> Result<Vec<[Tensor; 2]>> {
    let tensors = values.into_iter().map(Value::into_tensor).collect::<Result<Vec<_>, _>>()?;
    Ok(tensors.as_chunks().0.to_vec())
}

fn largest(errors: &[f64]) -> f64 {
    errors.iter().copied().fold(0.0, f64::max)
}
