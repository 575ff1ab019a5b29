//! A measured search for faster schedules.
//!
//! It goes in rounds on the whole model. One compilation tries a candidate in every kernel at once,
//! and a profile tells each site whether its own was faster.

mod measure;
mod records;
mod trials;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tensmith_ir::Function;
use tensmith_passes::{Choice, Tuning};

use crate::agreement;
use crate::compiler::on_large_stack;
use crate::pipeline::{Compilation, Observer};
use crate::{Compiler, Error, Model, Result, Value, files};
use measure::Bench;
pub(crate) use records::Records;
use trials::Trial;

/// Searches for the schedules that run a model fastest on this machine, and keeps them in a file
/// for [`Compiler::records`].
///
/// ```
/// # use std::time::Duration;
/// use tensmith::{Compiler, Tensor, Tuner};
/// # let onnx = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");
/// # let folder = tempfile::tempdir()?;
/// # let records = folder.path().join("digits.json");
///
/// let pixels = Tensor::from_vec(&[1, 1, 8, 8], vec![0.5f32; 64])?;
/// let tuner = Tuner::new(Compiler::new(), &records).budget(Duration::from_secs(1));
/// let report = tuner.tune(onnx, [("pixels", pixels)])?;
/// assert!(report.after <= report.before);
/// let model = Compiler::new().records(&records).compile(onnx)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tuner {
    compiler: Compiler,
    records: PathBuf,
    budget: Duration,
    threads: usize,
}

/// What a search did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TuneReport {
    /// How many models of candidates were compiled.
    pub rounds: usize,
    /// How many candidates were tried, over all sites.
    pub tried: usize,
    /// How many of those did not compile, did not run or changed the outputs.
    pub rejected: usize,
    /// How many choices the records now make differently.
    pub changed: usize,
    /// Whether no candidate is left to try.
    pub is_complete: bool,
    /// The time of a call with the records as they were.
    pub before: Duration,
    /// The time of a call with the records as they are now.
    pub after: Duration,
}

impl Tuner {
    /// A search of a minute, on every core, that compiles as `compiler` does and reports to its
    /// [`Compiler::on_progress`]. If the file `records` exists, the search goes on from there.
    pub fn new(compiler: Compiler, records: impl Into<PathBuf>) -> Self {
        Self { compiler, records: records.into(), budget: Duration::from_secs(60), threads: 0 }
    }

    /// No round begins that is expected to end after this time, except the first.
    pub fn budget(mut self, budget: Duration) -> Self {
        self.budget = budget;
        self
    }

    /// How many threads the model runs on; 0 is one per core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Tunes the model at `path` for calls like the one with these inputs.
    pub fn tune<N: AsRef<str>, V: Into<Value>>(
        &self,
        path: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<TuneReport> {
        self.tune_function(&self.compiler.import(path)?, inputs)
    }

    /// Tunes a function that was built, parsed or imported.
    pub fn tune_function<N: AsRef<str>, V: Into<Value>>(
        &self,
        function: &Function,
        inputs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<TuneReport> {
        let began = Instant::now();
        let function = &self.compiler.tied(function.clone())?;
        let mut compilation = self.compiler.untuned_compilation()?;
        let observer = std::mem::take(&mut compilation.observer);
        let options = &compilation.options;
        files::check_destination(&self.records)?;
        let records = match self.records.exists() {
            true => Records::read(&self.records, &options.target)?,
            false => Records::new(&options.target),
        };
        let inputs = inputs.into_iter().map(|(name, v)| (name.as_ref().to_owned(), v.into()));
        let bench = Bench::new(inputs.collect());
        let (expected, report) = Default::default();
        Search {
            tuner: self,
            function,
            compilation,
            observer,
            bench,
            expected,
            records,
            report,
            began,
        }
        .run()
    }
}

/// A compiled model, and the choices that went into it.
struct Build {
    model: Model,
    choices: Vec<Choice>,
}

struct Search<'a> {
    tuner: &'a Tuner,
    function: &'a Function,
    compilation: Compilation,
    observer: Observer,
    bench: Bench,
    /// The outputs of the untuned model.
    expected: Vec<Value>,
    records: Records,
    report: TuneReport,
    began: Instant,
}

impl Search<'_> {
    fn run(mut self) -> Result<TuneReport> {
        let incumbent = self.incumbent()?;
        // The model with what has won so far, if anything has.
        let mut best = match self.records.has_proposals() {
            true => self.with_proposals(),
            false => None,
        };
        // The halves of a failed round are tried apart, until the candidate to blame stands alone.
        let mut suspects: Vec<Vec<Trial>> = Vec::new();
        let mut longest_round = Duration::ZERO;
        loop {
            let (began, leader) = (Instant::now(), best.as_ref().unwrap_or(&incumbent));
            let mut trials = match suspects.pop() {
                Some(trials) => trials,
                None => trials::next(
                    &leader.choices,
                    &self.records,
                    &self.bench.profile(&leader.model)?,
                ),
            };
            self.report.is_complete = trials.is_empty();
            let ends = self.began.elapsed() + longest_round + measure::RACE;
            if trials.is_empty() || (self.report.rounds > 0 && ends > self.tuner.budget) {
                break;
            }
            self.report.rounds += 1;
            self.announce(&format!("round {}: {} candidates", self.report.rounds, trials.len()));
            let mut tuning = self.records.proposed();
            trials.iter().for_each(|trial| tuning.set(&trial.site, trial.knob, trial.value));
            match self.checked_build(tuning) {
                Some(candidate) => {
                    let won = self.judge(&trials, leader, &candidate)?;
                    if won == trials.len() {
                        best = Some(candidate);
                    } else if won > 0 {
                        drop((candidate, best.take()));
                        best = self.with_proposals();
                    }
                }
                None if trials.len() > 1 => {
                    suspects.extend([trials.split_off(trials.len() / 2), trials]);
                }
                None => {
                    self.note(&trials[0], false);
                    self.report.rejected += 1;
                }
            }
            self.records.write(&self.tuner.records)?;
            longest_round = longest_round.max(began.elapsed());
        }
        self.finish(&incumbent, best.as_ref())
    }

    /// Learns the right outputs, and gives the model with the records as they are.
    fn incumbent(&mut self) -> Result<Build> {
        self.announce("compile the untuned model");
        let untuned = self.build(Tuning::default())?;
        self.expected = self.bench.outputs(&untuned.model)?;
        let repeats = |build: &Build| {
            self.bench.outputs(&build.model).map(|found| agreement::agree(&found, &self.expected))
        };
        // Seeded random numbers move on from call to call, but each build starts them alike.
        if !repeats(&untuned)? && !repeats(&self.build(Tuning::default())?)? {
            let problem = "the model draws random numbers without a seed, so no candidate's \
                outputs can be checked";
            return Err(Error::Options(problem.to_owned()));
        }
        if !self.records.has_confirmed() {
            return Ok(untuned);
        }
        drop(untuned);
        let mut tuning = Tuning::default();
        self.records.set_confirmed(&mut tuning);
        self.checked_build(tuning).ok_or_else(|| {
            let problem = "has records that change this model's outputs; tune it into a new file";
            Error::file(&self.tuner.records, problem)
        })
    }

    /// Times a round, notes its results, and says how many of its candidates won.
    fn judge(&mut self, trials: &[Trial], leader: &Build, candidate: &Build) -> Result<usize> {
        let comparison = self.bench.compare(&leader.model, &candidate.model)?;
        let mut won = 0;
        for trial in trials {
            let has_won = comparison.favours_candidate(&trial.nodes);
            self.note(trial, has_won);
            won += usize::from(has_won);
        }
        Ok(won)
    }

    fn note(&mut self, trial: &Trial, has_won: bool) {
        tracing::debug!(site = trial.site, knob = trial.knob.word(), trial.value, has_won);
        self.records.note(trial, has_won);
        self.report.tried += 1;
    }

    /// The model with everything that has won. If those do not work together, they are withdrawn.
    fn with_proposals(&mut self) -> Option<Build> {
        let build = self.checked_build(self.records.proposed());
        if build.is_none() {
            self.records.settle(false);
        }
        build
    }

    /// Confirms what has won only if the whole model is no slower for it.
    fn finish(mut self, incumbent: &Build, best: Option<&Build>) -> Result<TuneReport> {
        self.announce("race the whole model");
        let times = match best {
            Some(best) => self.bench.race([&incumbent.model, &best.model])?,
            None => [self.bench.race([&incumbent.model])?[0]; 2],
        };
        let [before, after] = times;
        let changed = self.records.settle(after <= before);
        self.records.write(&self.tuner.records)?;
        self.observer.begin("done", 1.0);
        Ok(TuneReport { changed, before, after: after.min(before), ..self.report })
    }

    fn build(&self, tuning: Tuning) -> Result<Build> {
        let mut compilation = self.compilation.clone();
        compilation.options.tuning = tuning;
        let model = self
            .tuner
            .compiler
            .link(on_large_stack(|| compilation.compile(self.function.clone()))?)?;
        model.set_threads(self.tuner.threads);
        Ok(Build { model, choices: compilation.options.tuning.take_choices() })
    }

    /// The model with these choices, if it compiles and gives the untuned model's outputs.
    fn checked_build(&self, tuning: Tuning) -> Option<Build> {
        let attempt = self.build(tuning).and_then(|b| Ok((self.bench.outputs(&b.model)?, b)));
        match attempt {
            Ok((outputs, build)) if agreement::agree(&outputs, &self.expected) => {
                return Some(build);
            }
            Ok(_) => tracing::warn!("a candidate changes the outputs"),
            Err(error) => tracing::warn!("a candidate fails: {error}"),
        }
        None
    }

    fn announce(&self, step: &str) {
        tracing::info!("{step}");
        self.observer
            .begin(step, self.began.elapsed().div_duration_f64(self.tuner.budget).min(1.0));
    }
}
