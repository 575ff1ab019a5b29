//! `tensmith quantize`.

use std::num::NonZeroUsize;

use tensmith_passes::cpu::calibrate::Obstacle;

use super::args::Quantize;
use super::bench::{milliseconds, quantile, time_calls};
use super::inputs::Feed;
use super::{session, text};
use crate::quantize::{Quantized, Quantizer, Reason, Sample};
use crate::{Error, Model, Result, RunOptions, files, tensor_files};

/// How many times the two models take turns at being timed, and the calls in each turn.
const TIMING_ROUNDS: usize = 2;
const TIMED_CALLS: usize = 5;

#[derive(serde::Serialize)]
struct Report {
    samples: usize,
    layers: usize,
    quantized: usize,
    outputs: Vec<OutputError>,
    in_floats: Vec<FloatLayer>,
    /// A call on the first sample, if the target's code runs here.
    float_ms: Option<f64>,
    quantized_ms: Option<f64>,
}

#[derive(serde::Serialize)]
struct OutputError {
    name: String,
    error: f64,
}

#[derive(serde::Serialize)]
struct FloatLayer {
    node: String,
    reason: &'static str,
    /// What it causes when it alone is quantised, if that is the reason.
    error: Option<f64>,
}

pub(super) fn quantize(args: &Quantize) -> Result<String> {
    let (compiler, model) = (session::compiler(&args.source, &args.build), &args.source.model);
    compiler.check_output(model, &args.output)?;
    if args.inputs.iter().any(|sample| files::are_same(sample, &args.output)) {
        return Err(Error::file(&args.output, "holds a sample; name another output file"));
    }
    let function = compiler.import(model)?;
    let (signature, mut samples) = (crate::signature(&function)?, Vec::new());
    for path in &args.inputs {
        let inputs = tensor_files::read_inputs(path, &signature)?;
        samples.push(Sample { name: path.display().to_string(), inputs });
    }
    let quantizer = Quantizer { compiler: &compiler, samples: &samples, max_error: args.max_error };
    let Quantized { function, layers, errors, models } = quantizer.quantize(function)?;
    let times = match compiler.untuned_compilation()?.options.target.runs_here() {
        true => time(&models, &samples[0].inputs.iter().cloned().collect())?.map(Some),
        false => [None; 2],
    };
    drop(models);
    compiler.compile_function_to_file(function, &args.output)?;
    drop(compiler);

    let count = layers.len();
    let in_floats: Vec<_> = layers
        .into_iter()
        .filter_map(|(node, reason)| Some(FloatLayer::new(node, reason?)))
        .collect();
    let report = Report {
        samples: samples.len(),
        layers: count,
        quantized: count - in_floats.len(),
        outputs: errors.into_iter().map(|(name, error)| OutputError { name, error }).collect(),
        in_floats,
        float_ms: times[0],
        quantized_ms: times[1],
    };
    Ok(if args.json { text::json(&report) } else { report.text() })
}

fn time(models: &[Model; 2], feed: &Feed) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..TIMING_ROUNDS {
        for (model, times) in models.iter().zip(&mut times) {
            let runs = NonZeroUsize::new(TIMED_CALLS);
            time_calls(model, feed, &RunOptions::default(), runs, |time, _| times.push(time))?;
        }
    }
    Ok(times.map(|mut times| milliseconds(quantile(&mut times, 0.5))))
}

impl FloatLayer {
    fn new(node: String, reason: Reason) -> Self {
        let (reason, error) = match reason {
            Reason::Harm(error) => ("error", Some(error)),
            Reason::NoRange => ("no range", None),
            Reason::Obstacle(Obstacle::NoFaster) => ("no faster", None),
            Reason::Obstacle(Obstacle::LongSum) => ("long sum", None),
            Reason::Obstacle(Obstacle::InControlFlow) => ("control flow", None),
        };
        Self { node, reason, error }
    }
}

impl Report {
    fn text(&self) -> String {
        let percent = |share: f64| format!("{:.2}%", 100.0 * share);
        let (layers, samples) =
            (text::count(self.layers, "layer"), text::count(self.samples, "sample"));
        let mut shown =
            format!("quantised {} of {layers}, calibrated on {samples}\n", self.quantized);
        if let (Some(float_ms), Some(quantized_ms)) = (self.float_ms, self.quantized_ms) {
            let [before, after] = [float_ms, quantized_ms].map(text::number);
            shown += &format!("the first sample takes {after} ms, and {before} ms in floats\n");
        }
        shown += "\nerror on the samples:\n";
        shown +=
            &text::table(self.outputs.iter().map(|own| [percent(own.error), own.name.clone()]), 1);
        if !self.in_floats.is_empty() {
            let row = |layer: &FloatLayer| {
                let alone = layer.error.map(|error| format!("{} alone", percent(error)));
                [alone.unwrap_or_else(|| layer.reason.to_owned()), layer.node.clone()]
            };
            shown +=
                &format!("\nleft in floats:\n{}", text::table(self.in_floats.iter().map(row), 1));
        }
        shown
    }
}
