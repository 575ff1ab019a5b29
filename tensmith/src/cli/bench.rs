//! `tensmith bench`, and the timing loop that it shares with `profile`.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use tensmith_runtime::Rehearsal;

use super::args::Bench;
use super::inputs::{self, Feed};
use super::{session, text};
use crate::{Model, Outputs, Result, RunOptions};

const WARM_UP_RUNS: usize = 3;
/// With no `--runs`, calls go on for this long, within the bounds below.
const BUDGET: Duration = Duration::from_secs(1);
const MIN_RUNS: usize = 5;
const MAX_RUNS: usize = 10_000;

/// Warms up, then times calls and hands each result to `observe`. Gives the very first call's time.
/// Each starts from the state in the feed.
pub(super) fn time_calls(
    model: &Model,
    feed: &Feed,
    options: &RunOptions,
    runs: Option<NonZeroUsize>,
    mut observe: impl FnMut(Duration, Outputs),
) -> Result<Duration> {
    let mut rehearsal = Rehearsal::new(model, inputs::arguments(feed))?;
    let mut call = || {
        let start = Instant::now();
        let outputs = rehearsal.run(options);
        outputs.map(|outputs| (start.elapsed(), outputs))
    };
    let first = call()?.0;
    for _ in 1..WARM_UP_RUNS {
        call()?;
    }
    let start = Instant::now();
    for done in 0..runs.map_or(MAX_RUNS, NonZeroUsize::get) {
        if runs.is_none() && done >= MIN_RUNS && start.elapsed() >= BUDGET {
            break;
        }
        let (time, outputs) = call()?;
        observe(time, outputs);
    }
    Ok(first)
}

/// The time that a `fraction` of the times lie below. There must be at least one.
pub(super) fn quantile(times: &mut [Duration], fraction: f64) -> Duration {
    times.sort_unstable();
    let position = fraction * (times.len() - 1) as f64;
    let (below, above) = (times[position.floor() as usize], times[position.ceil() as usize]);
    below + (above - below).mul_f64(position.fract())
}

pub(super) fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

#[derive(serde::Serialize)]
struct Timing {
    median_ms: f64,
    min_ms: f64,
    p90_ms: f64,
    first_ms: f64,
    runs: usize,
    threads: usize,
    /// The GPU's name, if the model is for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
}

pub(super) fn bench(args: &Bench) -> Result<String> {
    let (model, feed) = session::prepare(&args.call)?;
    let mut times = Vec::new();
    let first =
        time_calls(&model, &feed, &RunOptions::default(), args.runs, |time, _| times.push(time))?;
    let [min_ms, median_ms, p90_ms] =
        [0.0, 0.5, 0.9].map(|q| milliseconds(quantile(&mut times, q)));
    let (first_ms, runs, threads) = (milliseconds(first), times.len(), model.threads());
    let device = model.device()?.map(|device| device.name);
    if args.json {
        return Ok(text::json(&Timing {
            median_ms,
            min_ms,
            p90_ms,
            first_ms,
            runs,
            threads,
            device,
        }));
    }
    let [median, min, p90, first] = [median_ms, min_ms, p90_ms, first_ms].map(text::number);
    Ok(format!(
        "median {median} ms (fastest {min}, 90th percentile {p90}, first call {first}) over {} on {}\n",
        text::count(runs, "run"),
        device.unwrap_or_else(|| text::count(threads, "thread")),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        let mut times = [40, 10, 30, 20].map(Duration::from_secs);
        let found = [0.0, 0.5, 1.0].map(|fraction| quantile(&mut times, fraction).as_secs());
        assert_eq!(found, [10, 25, 40]);
        assert_eq!(quantile(&mut times[..1], 0.9), Duration::from_secs(10));
    }
}
