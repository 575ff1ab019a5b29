//! `tensmith profile`, and the same report for the Python package.

mod gpu_limits;
mod page;
mod roofline;
mod samples;
mod trace;

use std::borrow::Borrow;
use std::num::NonZeroUsize;

use clap::ValueEnum;
use serde::Serialize;
use tensmith_runtime::LaunchRecord;

use super::args::{Profile, Statistic};
use super::bench::{milliseconds, time_calls};
use super::inputs::Feed;
use super::{session, text};
use crate::{Error, Model, Result, RunOptions, Value, files, machine};
use samples::{Row, Samples};

/// The most characters of a row's source nodes or types in the table. JSON has them all.
const DETAIL_WIDTH: usize = 110;

#[derive(Serialize)]
struct Report {
    inputs: Vec<String>,
    threads: usize,
    /// The GPU's name, if the model is for one. The limits are then the GPU's.
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    runs: usize,
    statistic: Statistic,
    peak_gflops: f64,
    peak_gb_per_s: f64,
    call_ms: f64,
    kernels_ms: f64,
    outside_kernels_ms: f64,
    kernels: Vec<Row>,
}

pub(super) fn profile(args: &Profile) -> Result<String> {
    let source = &args.bench.call.source.model;
    for path in args.trace.iter().chain(&args.html) {
        files::check_destination(path)?;
        if files::are_same(path, source) {
            return Err(Error::file(path, "is the model itself; name another output file"));
        }
    }
    if let Some(path) = args.html.as_ref().filter(|_| args.html == args.trace) {
        return Err(Error::file(path, "cannot be both the page and the trace; name two files"));
    }
    let (model, feed) = session::prepare(&args.bench.call)?;
    let Profile { statistic, in_order, .. } = *args;
    let (report, fastest) =
        Report::measure(model, &feed, RunOptions::default(), args.bench.runs, statistic, in_order)?;
    let trace = args.trace.clone().map(|path| (path, trace::chrome(&fastest, report.threads)));
    let page = args.html.clone().map(|path| (path, page::render(source, &report)));
    files::replace_all(trace.into_iter().chain(page).map(|(path, text)| (path, text.into())))?;
    Ok(if args.bench.json { text::json(&report) } else { report.to_text() })
}

/// What `tensmith profile --json` prints, for a model that a binding has loaded. `statistic` is a
/// value of `--statistic`, and `options` say when to stop.
pub fn profile_as_json(
    model: &Model,
    inputs: Vec<(String, Value)>,
    options: RunOptions,
    runs: Option<NonZeroUsize>,
    statistic: &str,
) -> Result<String> {
    let statistic = Statistic::from_str(statistic, false).map_err(Error::Options)?;
    let feed = inputs.into_iter().collect();
    Ok(text::json(&Report::measure(model, &feed, options, runs, statistic, false)?.0))
}

fn percent(part: f64, whole: f64) -> String {
    if part > 0.0 { format!("{:.0}%", 100.0 * part / whole) } else { "-".to_owned() }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(DETAIL_WIDTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl Report {
    /// Times calls of `model`. Also gives the launches of the fastest call.
    fn measure(
        model: impl Borrow<Model>,
        feed: &Feed,
        options: RunOptions,
        runs: Option<NonZeroUsize>,
        statistic: Statistic,
        in_order: bool,
    ) -> Result<(Self, Vec<LaunchRecord>)> {
        let (threads, device) = (model.borrow().threads(), model.borrow().device()?);
        let mut samples = Samples::default();
        time_calls(model.borrow(), feed, &options.profile(true), runs, |time, outputs| {
            samples.add(time, outputs.profile());
        })?;
        let mut kernels = samples.rows(model.borrow().program().code(), statistic, threads);
        // The probes below take much memory, so a model that is ours goes first.
        drop(model);
        if !in_order {
            kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        }
        let describe = |(name, value): (&String, &Value)| match value {
            Value::Tensor(tensor) => format!("{name}: {}{:?}", tensor.dtype(), tensor.shape()),
            _ => name.clone(),
        };
        let [peak_gflops, peak_gb_per_s] = match &device {
            Some(device) => gpu_limits::measure(device.number)?,
            None => [machine::peak_gflops(threads)?, machine::peak_gb_per_s(threads)?],
        };
        let report = Self {
            inputs: feed.iter().map(describe).collect(),
            threads,
            device: device.map(|device| device.name),
            runs: samples.calls.len(),
            statistic,
            peak_gflops,
            peak_gb_per_s,
            call_ms: milliseconds(statistic.of(&mut samples.calls)),
            kernels_ms: kernels.iter().fold(0.0, |sum, row| sum + row.ms),
            outside_kernels_ms: milliseconds(statistic.of(&mut samples.outside)),
            kernels,
        };
        Ok((report, samples.fastest))
    }

    /// The row's part of a call, from 0 to 1.
    fn share(&self, row: &Row) -> f64 {
        row.ms / (self.kernels_ms + self.outside_kernels_ms).max(f64::MIN_POSITIVE)
    }

    /// The rate of arithmetic over a whole call.
    fn gflops(&self) -> f64 {
        self.kernels.iter().fold(0.0, |sum, row| sum + row.flops as f64) / self.call_ms / 1e6
    }

    /// What the limits are of.
    fn machine(&self) -> String {
        self.device.clone().unwrap_or_else(|| text::count(self.threads, "thread"))
    }

    fn statistic_word(&self) -> &'static str {
        match self.statistic {
            Statistic::Median => "median",
            Statistic::Min => "least",
        }
    }

    fn to_text(&self) -> String {
        let heading =
            ["ms", "share", "count", "GFLOP/s", "FMA", "GB/s", "memory", "busy", "kernel"];
        let mut lines = vec![heading.map(str::to_owned)];
        for row in &self.kernels {
            lines.push([
                format!("{:.3}", row.ms),
                format!("{:.1}%", 100.0 * self.share(row)),
                row.count.to_string(),
                format!("{:.1}", row.gflops),
                percent(row.gflops, self.peak_gflops),
                format!("{:.1}", row.gb_per_s),
                percent(row.gb_per_s, self.peak_gb_per_s),
                percent(row.busy, 1.0),
                match row.kernel {
                    Some(number) => {
                        let is_apart = self.device.is_some() && row.device == "cpu";
                        let place = if is_apart { " on the CPU" } else { "" };
                        format!("k{number} {}{place}: {}", row.name, shortened(&row.types))
                    }
                    None => format!("builtin {}", row.name),
                },
            ]);
            if let Some((first, rest)) = row.sources.split_first() {
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" (and {} like it)", rest.len())
                };
                let mut line = <[String; 9]>::default();
                line[8] = format!("  {}{more}", shortened(first));
                lines.push(line);
            }
        }
        let (gflops, statistic) = (self.gflops(), self.statistic_word());
        [
            format!("inputs: {}\n", text::printable(&self.inputs.join(", "), &[])),
            format!(
                "limits on {}: {:.0} GFLOP/s of FMA, {:.1} GB/s from memory\n",
                self.machine(),
                self.peak_gflops,
                self.peak_gb_per_s
            ),
            format!("times: each launch's {statistic} over {}\n\n", text::count(self.runs, "run")),
            text::table(lines, 8),
            format!("\nin kernels       {:10.3} ms\n", self.kernels_ms),
            format!("outside kernels  {:10.3} ms\n", self.outside_kernels_ms),
            format!(
                "whole call       {:10.3} ms, {gflops:.1} GFLOP/s ({} of the limit)\n",
                self.call_ms,
                percent(gflops, self.peak_gflops)
            ),
        ]
        .concat()
    }
}
