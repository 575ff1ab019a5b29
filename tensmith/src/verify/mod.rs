//! Checks the optimised build of a model against a plain one, and finds where they part.
//!
//! Making inner values outputs would stop the very fusions that are in doubt. So the model is cut
//! short instead, which leaves all that comes before the cut as it was, and the cut is moved by
//! bisection to the node before which the builds agree and after which they do not.

mod cuts;

use std::fmt;

use tensmith_ir::Function;

use tensmith_runtime::{Rehearsal, RunOptions};

use crate::agreement::{Difference, difference};
use crate::compiler::on_large_stack;
use crate::{Compiler, Error, Model, Result, Value};
use cuts::Cuts;

/// A model's inputs, and how to build and compare it.
pub(crate) struct Verifier<'a> {
    pub compiler: &'a Compiler,
    pub inputs: &'a [(String, Value)],
    /// 0 is one for each core.
    pub threads: usize,
    pub tolerance: Option<f64>,
}

/// Where the builds part.
pub(crate) struct Finding {
    /// The first output that differs, unless the optimised build gave none.
    pub output: Option<String>,
    pub at_output: Mismatch,
    pub node: String,
    pub at_node: Mismatch,
}

/// What the optimised build does that the plain one does not.
#[derive(Clone)]
pub(crate) enum Mismatch {
    /// The output at this position differs.
    Value(usize, Difference),
    /// It cannot be compiled or run.
    Failure(String),
}

impl Verifier<'_> {
    /// `None` if the outputs agree. A model that the plain build cannot run is an error.
    pub fn verify(&self, function: Function) -> Result<Option<Finding>> {
        let function = self.compiler.run_passes(function, &["flatten-tuples"])?;
        let plain = self.compiler.compile_plainly(function.clone())?;
        let expected = self.run(&plain)?;
        let Some(at_output) = self.mismatch(&function, &expected) else { return Ok(None) };
        // Seeded random numbers move on from call to call, but each build starts them alike.
        let again = self.run(&self.compiler.compile_plainly(function.clone())?)?;
        if self.compare(&again, &expected).is_some() {
            let problem = "the model draws random numbers without a seed, so two builds cannot \
                           be compared";
            return Err(Error::Options(problem.to_owned()));
        }
        let output = match at_output {
            Mismatch::Value(at, _) => Some(plain.signature().outputs()[at].name().to_owned()),
            Mismatch::Failure(_) => None,
        };
        drop((plain, expected));
        let (node, at_node) = self.locate(&function, at_output.clone())?;
        Ok(Some(Finding { output, at_output, node, at_node }))
    }

    /// The first source node after which the builds differ, given that they do at the end.
    fn locate(&self, function: &Function, mut latest: Mismatch) -> Result<(String, Mismatch)> {
        let cuts = on_large_stack(|| Ok(Cuts::of(function)))?;
        let Some(mut last) = cuts.len().checked_sub(1) else {
            return Ok(("the inputs".to_owned(), latest));
        };
        let mut first = 0;
        while first < last {
            let cut = first.midpoint(last);
            let part = on_large_stack(|| Ok(cuts.before(cut)?))?;
            let expected = self.run(&self.compiler.compile_plainly(part.clone())?)?;
            let found = self.mismatch(&part, &expected);
            tracing::info!(node = cuts.source(cut), agrees = found.is_none(), "compared");
            match found {
                Some(mismatch) => (last, latest) = (cut, mismatch),
                None => first = cut + 1,
            }
        }
        Ok((cuts.source(last), latest))
    }

    fn mismatch(&self, function: &Function, expected: &[Value]) -> Option<Mismatch> {
        match self.compiler.compile_function(function.clone()).and_then(|model| self.run(&model)) {
            Ok(found) => self.compare(&found, expected),
            Err(error) => Some(Mismatch::Failure(error.to_string())),
        }
    }

    fn compare(&self, found: &[Value], expected: &[Value]) -> Option<Mismatch> {
        found.iter().zip(expected).enumerate().find_map(|(at, (found, expected))| {
            Some(Mismatch::Value(at, difference(found, expected, self.tolerance)?))
        })
    }

    fn run(&self, model: &Model) -> Result<Vec<Value>> {
        model.set_threads(self.threads);
        let call = Rehearsal::new(model, self.inputs.iter().cloned())?;
        Ok(call.finish(&RunOptions::default())?.into_values())
    }
}

impl Finding {
    /// Whether a few integers differ, as when rounding takes a float across a step.
    pub fn may_be_rounding(&self) -> bool {
        matches!(self.at_node, Mismatch::Value(_, Difference::Elements { dtype, count, of, .. })
            if !dtype.is_float() && count <= of.div_ceil(100))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(_, difference) => difference.fmt(f),
            Self::Failure(error) => write!(f, "it fails: {error}"),
        }
    }
}
