//! Tries one case.

use std::fmt;
use std::ops::AddAssign;

use tensmith::{Compiler, Error, Model};
use tensmith_ir::runtime::Value;
use tensmith_ir::scalar::Fault::AccessOutOfBounds;
use tensmith_ir::{ErrorKind, Function, Tensor, interpret_observed};

use crate::case::{Case, Run};
use crate::data;
use crate::rounding::{UNKNOWN, distance};
use crate::tolerance::{Tolerances, tensors};

/// What went wrong.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Shrinking keeps to one kind.
    pub(crate) kind: &'static str,
    detail: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.detail)
    }
}

fn fault(kind: &'static str, detail: impl ToString) -> Fault {
    Fault { kind, detail: detail.to_string() }
}

/// How much was really compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The runs whose outputs were compared.
    pub compared_runs: usize,
    /// The runs that the interpreter refused, or whose course depended on rounding.
    pub skipped_runs: usize,
    /// The elements that had to be right, exactly or within a bound.
    pub compared_elements: usize,
    /// The elements that could be anything.
    pub unknown_elements: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.compared_runs += other.compared_runs;
        self.skipped_runs += other.skipped_runs;
        self.compared_elements += other.compared_elements;
        self.unknown_elements += other.unknown_elements;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared_runs, skipped_runs, compared_elements, unknown_elements } = self;
        write!(f, "{compared_runs} runs compared and {skipped_runs} skipped, ")?;
        write!(f, "{compared_elements} elements compared and {unknown_elements} unknown")
    }
}

/// Compiles the case's program, and compares each of its runs with the interpreter.
pub fn check(case: &Case) -> Result<Tally, Fault> {
    compare(case, case)
}

/// [`check`], compiling the program of `compiled` in place of the case's own.
pub fn compare(case: &Case, compiled: &Case) -> Result<Tally, Fault> {
    let attempt = || {
        let parse = |case: &Case| case.function().map_err(|error| fault("cannot parse", error));
        let (function, compiler) =
            (parse(case)?, Compiler::new().target(&case.target).checked(true));
        let compiler = case.schedules.into_iter().fold(compiler, Compiler::random_schedules);
        let lowered = compiler.run_passes(function.clone(), &["lower-ops"]);
        if let Ok(lowered) = lowered {
            parse(&Case { program: lowered.to_string(), ..case.clone() })?;
        }
        let model = compiler.compile_function(parse(compiled)?);
        let mut total = Tally::default();
        for run in &case.runs {
            total += try_run(&function, &model, run)?;
        }
        Ok(total)
    };
    std::panic::catch_unwind(attempt).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied();
        Err(fault(
            "panic",
            message.or(panic.downcast_ref().map(String::as_str)).unwrap_or_default(),
        ))
    })
}

fn try_run(function: &Function, model: &Result<Model, Error>, run: &Run) -> Result<Tally, Fault> {
    let skipped = Ok(Tally { skipped_runs: 1, ..Tally::default() });
    let Ok(inputs) = data::inputs(function, run) else { return skipped };
    let mut tolerances = Tolerances::default();
    let expected = interpret_observed(function, &inputs, &mut |step| tolerances.observe(step));
    // An error need not be repeated, since dead code may go, and the compiler may foresee it.
    let expected = match expected {
        Err(error) if error.kind() == ErrorKind::Internal => {
            return Err(fault("interpreter", error));
        }
        expected => expected.ok().filter(|_| !tolerances.is_undecided),
    };
    let model = match model {
        Ok(model) => model,
        Err(Error::Compile(error)) if error.kind() == ErrorKind::Invalid && expected.is_none() => {
            return skipped;
        }
        Err(error) => return Err(fault("cannot compile", error)),
    };
    let names = function.inputs().iter().map(|input| input.name());
    let (found, expected) = match (model.run(names.zip(inputs)), expected) {
        (Ok(found), Some(expected)) => (found.into_values(), expected),
        (Err(error), _) if error.to_string().contains(AccessOutOfBounds.message()) => {
            return Err(fault("out of bounds", error));
        }
        (Err(error), Some(_)) => return Err(fault("cannot run", error)),
        (_, None) => return skipped,
    };
    let mut tally = Tally { compared_runs: 1, ..Tally::default() };
    let form = |values: &[Value]| -> Vec<_> {
        tensors(values).iter().map(|t| (t.dtype(), t.shape().to_vec())).collect()
    };
    if form(&found) != form(&expected) {
        return Err(fault("wrong shape", format!("{:?}, not {:?}", form(&found), form(&expected))));
    }
    for (n, (found, expected)) in tensors(&found).into_iter().zip(tensors(&expected)).enumerate() {
        let errors = tolerances.of(expected);
        match_elements(found, expected, errors)
            .map_err(|why| fault("wrong value", format!("output {n}, {why}")))?;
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
