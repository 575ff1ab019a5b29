//! The times of every launch over many runs, summed into a row per kernel.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use tensmith_runtime::LaunchRecord;
use tensmith_runtime::program::Instr;

use crate::cli::args::Statistic;
use crate::cli::bench::{milliseconds, quantile};

impl Statistic {
    pub(super) fn of(self, times: &mut [Duration]) -> Duration {
        match self {
            Self::Median => quantile(times, 0.5),
            Self::Min => quantile(times, 0.0),
        }
    }
}

#[derive(Default)]
pub(super) struct Samples {
    /// By the step, and by how often that step had run before in the same call.
    launches: IndexMap<(usize, usize), Launch>,
    /// Each call's time.
    pub calls: Vec<Duration>,
    /// Each call's time between launches.
    pub outside: Vec<Duration>,
    /// The launches of the fastest call.
    pub fastest: Vec<LaunchRecord>,
    fastest_time: Option<Duration>,
}

struct Launch {
    first: LaunchRecord,
    times: Vec<Duration>,
    /// For each run, the time that its threads worked, added up.
    busy: Vec<Duration>,
}

/// The launches of one kernel on operands of the same types.
#[derive(Default, Serialize)]
pub(super) struct Row {
    /// Its number in the bytecode. A builtin has none.
    pub kernel: Option<u32>,
    pub name: String,
    /// `cpu` or `vulkan`.
    pub device: &'static str,
    pub types: String,
    pub sources: Vec<String>,
    pub count: usize,
    /// The mean number in a launch.
    pub tasks: f64,
    pub ms: f64,
    pub flops: u64,
    pub bytes: u64,
    pub gflops: f64,
    pub gb_per_s: f64,
    /// The part of all threads' time that they spent in the kernel, not waiting.
    pub busy: f64,
}

impl Row {
    /// The kinds of stage, the costliest first.
    pub const FAMILIES: [&str; 5] = ["contraction", "stencil", "reduce", "map", "builtin"];

    /// The costliest kind of stage in it.
    pub fn family(&self) -> &'static str {
        let is_stage = |family: &&str| self.kernel.is_some() && self.name.contains(family);
        Self::FAMILIES.into_iter().find(is_stage).unwrap_or("builtin")
    }

    /// Its number as the bytecode writes it, or the builtin's name.
    pub fn label(&self) -> String {
        self.kernel.map_or_else(|| self.name.clone(), |number| format!("k{number}"))
    }

    /// Its arithmetic operations for each byte of its operands and results.
    pub fn intensity(&self) -> f64 {
        if self.bytes > 0 { self.flops as f64 / self.bytes as f64 } else { 0.0 }
    }
}

impl Samples {
    pub fn add(&mut self, time: Duration, records: &[LaunchRecord]) {
        let mut trips = HashMap::<usize, usize>::new();
        for record in records {
            let trip = trips.entry(record.step).and_modify(|trip| *trip += 1).or_default();
            let launch = self.launches.entry((record.step, *trip)).or_insert_with(|| Launch {
                first: record.clone(),
                times: Vec::new(),
                busy: Vec::new(),
            });
            launch.times.push(record.duration);
            launch.busy.push(record.spans.iter().map(|span| span.end - span.start).sum());
        }
        self.calls.push(time);
        self.outside.push(time.saturating_sub(records.iter().map(|record| record.duration).sum()));
        if self.fastest_time.is_none_or(|fastest| time < fastest) {
            (self.fastest_time, self.fastest) = (Some(time), records.to_vec());
        }
    }

    /// The rows, in the order of their first launches.
    pub fn rows(&mut self, code: &[Instr], statistic: Statistic, threads: usize) -> Vec<Row> {
        let mut groups = IndexMap::<_, Vec<&mut Launch>>::new();
        for launch in self.launches.values_mut() {
            let kernel = match &code[launch.first.step] {
                Instr::Launch(launch) => Some(launch.kernel),
                _ => None,
            };
            let key = (kernel, launch.first.name.clone(), launch.first.types.clone());
            groups.entry(key).or_default().push(launch);
        }
        let row = |((kernel, name, types), launches): (_, Vec<&mut Launch>)| {
            let device = launches[0].first.device;
            let mut row =
                Row { kernel, name, device, types, count: launches.len(), ..Row::default() };
            let (mut sources, mut worked, mut elapsed) = (IndexSet::new(), 0.0, 0.0);
            for launch in launches {
                row.ms += milliseconds(statistic.of(&mut launch.times));
                row.tasks += launch.first.tasks as f64 / row.count as f64;
                row.flops = row.flops.saturating_add(launch.first.flops);
                row.bytes = row.bytes.saturating_add(launch.first.bytes);
                worked += milliseconds(Statistic::Median.of(&mut launch.busy));
                elapsed += milliseconds(Statistic::Median.of(&mut launch.times));
                sources.insert(launch.first.source.as_str());
            }
            let per = |amount: f64, time: f64| if time > 0.0 { amount / time } else { 0.0 };
            Row {
                sources: sources.into_iter().filter(|s| !s.is_empty()).map(str::to_owned).collect(),
                gflops: per(row.flops as f64 / 1e6, row.ms),
                gb_per_s: per(row.bytes as f64 / 1e6, row.ms),
                busy: per(worked, elapsed * threads as f64),
                ..row
            }
        };
        groups.into_iter().map(row).collect()
    }
}
