//! Tries one case.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};
use tensmith::{Compiler, Error, Model, Outputs, RunOptions};
use tensmith_ir::runtime::Value;
use tensmith_ir::scalar::Fault::AccessOutOfBounds;
use tensmith_ir::{ErrorKind, Function, Target, Tensor, interpret, interpret_observed};
use tensmith_passes::Tuning;

use crate::case::{Build, Case, Run};
use crate::races::check_races;
use crate::reach::Reach;
use crate::read_back::read_back;
use crate::rounding::{UNKNOWN, distance, last_bits};
use crate::tolerance::{Tolerances, tensors};
use crate::{data, errors};

/// What went wrong.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Fault {
    /// Shrinking keeps to one kind.
    pub(crate) kind: String,
    detail: String,
}

impl Fault {
    pub(crate) fn new(kind: &str, detail: impl ToString) -> Self {
        Self { kind: kind.to_owned(), detail: detail.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.detail)
    }
}

/// How much was really compared.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Tally {
    /// The runs whose outputs were compared, or that had to fail and did.
    pub compared_runs: usize,
    /// The runs that could fail or not, or whose course depended on rounding.
    pub skipped_runs: usize,
    /// The elements that had to be right, exactly or within a bound.
    pub compared_elements: usize,
    /// The elements that could be anything.
    pub unknown_elements: usize,
    /// How many programs reached each part of the compiler.
    pub reached: BTreeMap<String, usize>,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.compared_runs += other.compared_runs;
        self.skipped_runs += other.skipped_runs;
        self.compared_elements += other.compared_elements;
        self.unknown_elements += other.unknown_elements;
        for (feature, count) in other.reached {
            *self.reached.entry(feature).or_default() += count;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared_runs, skipped_runs, compared_elements, unknown_elements, .. } = self;
        write!(f, "{compared_runs} runs compared and {skipped_runs} skipped, ")?;
        write!(f, "{compared_elements} elements compared and {unknown_elements} unknown")
    }
}

/// What came of a case.
pub type Verdict = Result<Tally, Fault>;

/// Compiles the case's program, and compares each of its runs with the interpreter.
pub fn check(case: &Case) -> Verdict {
    compare(case, case)
}

/// [`check`], compiling the program of `compiled` in place of the case's own.
pub fn compare(case: &Case, compiled: &Case) -> Verdict {
    // Only a case for a GPU starts Vulkan.
    tensmith::runtime::vulkan::validate();
    let attempt = || {
        let parse =
            |case: &Case| case.function().map_err(|error| Fault::new("cannot parse", error));
        let function = parse(case)?;
        if let Ok(lowered) = Compiler::new().run_passes(function.clone(), &["lower-ops"]) {
            parse(&Case { program: lowered.to_string(), ..case.clone() })?;
        }
        let (model, reach) = compile(case, parse(compiled)?)?;
        let mut trial = Trial { case, function, model, reach };
        let mut total = Tally::default();
        case.runs.iter().take(1).try_for_each(|run| trial.look_for_races(run))?;
        for run in &case.runs {
            total += trial.run(run)?;
        }
        total.reached = trial.reach.features.into_iter().map(|feature| (feature, 1)).collect();
        Ok(total)
    };
    std::panic::catch_unwind(attempt).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied();
        let message = message.or(panic.downcast_ref().map(String::as_str));
        Err(Fault::new("panic", message.unwrap_or_default()))
    })
}

fn compile(case: &Case, function: Function) -> Result<(Result<Model, Error>, Reach), Fault> {
    let shared = Arc::new(Mutex::new(Reach::default()));
    let (observed, tuning) = (Arc::clone(&shared), case.schedules.map(Tuning::random));
    let misread = Arc::new(OnceLock::new());
    let first_misread = Arc::clone(&misread);
    let compiler = Compiler::new()
        .target(&case.target)
        .checked(case.build != Build::Unchecked)
        .after_pass(move |pass, function| {
            observed.lock().unwrap_or_else(PoisonError::into_inner).after_pass(pass, function);
            if let Err(detail) = read_back(function) {
                first_misread
                    .get_or_init(|| Fault::new("cannot read back", format!("{pass}: {detail}")));
            }
        });
    let compiler = case.weights.into_iter().fold(compiler, Compiler::weights);
    let model = machine(case).map_err(Error::from).and_then(|machine| {
        compiler.compile_for_test(function, tuning.clone().unwrap_or_default(), machine)
    });
    let mut reach = std::mem::take(&mut *shared.lock().unwrap_or_else(PoisonError::into_inner));
    for choice in tuning.iter().flat_map(Tuning::take_choices) {
        reach.note(format!("knob: {}", choice.knob.word()));
    }
    if let Some(dtype) = case.weights.filter(|_| reach.features.contains("schedule: contraction")) {
        reach.note(format!("weights: {dtype}"));
    }
    reach.note(format!("target: {}", case.target));
    reach.note(format!("build: {}", case.build.word()));
    misread.get().cloned().map_or(Ok((model, reach)), Err)
}

/// What code is generated for: the case's target if this machine can run it.
fn machine(case: &Case) -> tensmith_ir::Result<Target> {
    let target = Target::named(&case.target)?;
    let mut machine = if target.runs_here() { target } else { Target::host()? };
    machine.is_optimized = case.build != Build::Quick;
    Ok(machine)
}

/// A program that has been compiled, or refused.
struct Trial<'c> {
    case: &'c Case,
    function: Function,
    model: Result<Model, Error>,
    reach: Reach,
}

impl Trial<'_> {
    fn look_for_races(&mut self, run: &Run) -> Result<(), Fault> {
        // Subgroups have from 4 to 128 invocations.
        let subgroup_size = 4 << (run.seed % 6);
        for kernel in std::mem::take(&mut self.reach.kernels) {
            match check_races(&kernel, &|symbol| run.size(symbol), subgroup_size) {
                Err(race) => return Err(Fault::new("race", format!("{}: {race}", kernel.name))),
                Ok(true) => self.reach.note("run: a search for races"),
                Ok(false) => {}
            }
        }
        Ok(())
    }

    fn run(&mut self, run: &Run) -> Verdict {
        let function = &self.function;
        let Ok(inputs) = data::inputs(function, run) else {
            return Ok(Tally { skipped_runs: 1, ..Tally::default() });
        };
        let expected = interpret(function, &inputs);
        let found = match (&self.model, &expected) {
            (_, Err(error)) if error.kind() == ErrorKind::Internal => {
                return Err(Fault::new("interpreter", error));
            }
            (Ok(model), _) => run_twice(model, function, &inputs, &mut self.reach)?,
            // The compiler may foresee an error.
            (Err(Error::Compile(error)), _) if error.kind() == ErrorKind::Invalid => {
                Err(format!("when compiling: {error}"))
            }
            (Err(error), _) => return Err(Fault::new("cannot compile", error)),
        };
        // Bounds take longer than all else, and most results are too close to need them.
        let plainly_right = match (&found, &expected) {
            (Err(error), _) if error.contains(AccessOutOfBounds.message()) => {
                return Err(Fault::new("out of bounds", error));
            }
            (Ok(found), Ok(expected)) => match_outputs(found, expected, &last_bits).ok(),
            (Err(_), Err(_)) => {
                self.reach.note("run: an error");
                Some(Tally { compared_runs: 1, ..Tally::default() })
            }
            _ => None,
        };
        let tally = match plainly_right {
            Some(tally) => tally,
            None => self.match_within_bounds(found, &inputs)?,
        };
        for size in function.body().binds().iter().filter_map(|&symbol| run.size(symbol)) {
            if size < 2 {
                self.reach.note(format!("run: a dynamic size of {size}"));
            }
        }
        Ok(tally)
    }

    fn match_within_bounds(&self, found: Result<Vec<Value>, String>, inputs: &[Value]) -> Verdict {
        let function = &self.function;
        let mut tolerances = Tolerances::new(self.case.weights, self.case.is_for_a_gpu());
        let expected = interpret_observed(function, inputs, &mut |step| tolerances.observe(step));
        match (found, expected) {
            _ if tolerances.is_undecided => {}
            (Ok(found), Ok(expected)) => {
                return match_outputs(&found, &expected, &|tensor| tolerances.of(tensor).to_vec());
            }
            (Err(error), Ok(_)) => return Err(Fault::new("cannot run", error)),
            (Ok(_), Err(error)) if errors::must_fail(function, inputs) => {
                return Err(Fault::new("lost error", error));
            }
            (_, Err(_)) => {}
        }
        Ok(Tally { skipped_runs: 1, ..Tally::default() })
    }
}

/// Runs on one thread and on three, which must give the same bits.
fn run_twice(
    model: &Model,
    function: &Function,
    inputs: &[Value],
    reach: &mut Reach,
) -> Result<Result<Vec<Value>, String>, Fault> {
    let [alone, shared] = [1, 3].map(|threads| {
        model.set_threads(threads);
        let names = function.inputs().iter().map(|input| input.name());
        let options = RunOptions::default().profile(threads > 1);
        model.run_with(names.zip(inputs.iter().cloned()), &options).map_err(|e| e.to_string())
    });
    if shared.iter().flat_map(Outputs::profile).any(|launch| launch.spans.len() > 1) {
        reach.note("run: several threads");
    }
    let [alone, shared] = [alone, shared].map(|outputs| outputs.map(Outputs::into_values));
    let bytes = |values: &Vec<Value>| -> Vec<_> {
        tensors(values).iter().map(|tensor| tensor.bytes().to_vec()).collect()
    };
    if alone.as_ref().ok().map(bytes) != shared.as_ref().ok().map(bytes) {
        return Err(Fault::new("unsteady", "one thread and three give different results"));
    }
    Ok(alone)
}

/// `errors_of` gives what each element of an expected tensor may be off by.
fn match_outputs(
    found: &[Value],
    expected: &[Value],
    errors_of: &dyn Fn(&Tensor) -> Vec<f64>,
) -> Verdict {
    let form = |values: &[Value]| -> Vec<_> {
        tensors(values).iter().map(|t| (t.dtype(), t.shape().to_vec())).collect()
    };
    if form(found) != form(expected) {
        let detail = format!("{:?}, not {:?}", form(found), form(expected));
        return Err(Fault::new("wrong shape", detail));
    }
    let mut tally = Tally { compared_runs: 1, ..Tally::default() };
    for (n, (found, expected)) in tensors(found).into_iter().zip(tensors(expected)).enumerate() {
        let errors = errors_of(expected);
        match_elements(found, expected, &errors)
            .map_err(|why| Fault::new("wrong value", format!("output {n}, {why}")))?;
        let unknown = errors.iter().filter(|&&error| error == UNKNOWN).count();
        tally.unknown_elements += unknown;
        tally.compared_elements += expected.len() - unknown;
    }
    Ok(tally)
}

fn match_elements(found: &Tensor, expected: &Tensor, errors: &[f64]) -> Result<(), String> {
    let (dtype, error) = (expected.dtype(), |n: usize| errors.get(n).copied().unwrap_or(0.0));
    let values = |n: usize| (dtype.decode(found.bits(n)), dtype.decode(expected.bits(n)));
    let is_wrong = |&n: &usize| match dtype.is_float() {
        true => distance(values(n).0, values(n).1) > error(n),
        false => error(n) == 0.0 && found.bits(n) != expected.bits(n),
    };
    let wrong: Vec<usize> = (0..expected.len()).filter(is_wrong).collect();
    let Some(&first) = wrong.first() else { return Ok(()) };
    let ((found, wanted), count, shape) = (values(first), wrong.len(), expected.shape());
    Err(format!(
        "{count} of {dtype}{shape:?}; element {first} is {found:?}, not {wanted:?} within {:.1e}",
        error(first)
    ))
}
