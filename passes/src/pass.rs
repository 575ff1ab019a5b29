//! A pass: a named step from a function to one that means the same.

use std::fmt;
use std::sync::Arc;

use tensmith_ir::{Error, Function, Result};

use crate::options::Options;

type Rule = dyn Fn(&Function, &Options) -> Result<Function> + Send + Sync;

/// **Unstable.** A named step from a function to one that means the same.
#[derive(Clone)]
pub struct Pass {
    name: &'static str,
    steps: Steps,
    /// Our own passes are verified only in tests, and others always.
    is_own: bool,
}

#[derive(Clone)]
enum Steps {
    One(Arc<Rule>),
    Several(Vec<Pass>),
}

/// **Unstable.** Where in the pipeline a pass runs, by what the function holds there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Named operators, such as `conv` and `softmax`, after constants are folded.
    Operators,
    /// Computations, one or a few for each operator, before any is inlined into another.
    Computations,
    /// Computations that are inlined and have their layouts, and whose contractions are recorded.
    /// What a pass here computes from constants is still done at compile time.
    Layouts,
}

impl Pass {
    /// A pass that is called `name` in dumps and logs. Write `rule` on [`Function::rewrite`].
    pub fn new(
        name: &'static str,
        rule: impl Fn(&Function, &Options) -> Result<Function> + Send + Sync + 'static,
    ) -> Self {
        Self { name, steps: Steps::One(Arc::new(rule)), is_own: false }
    }

    /// One of this crate's own passes.
    pub(crate) fn own(
        name: &'static str,
        rule: impl Fn(&Function, &Options) -> Result<Function> + Send + Sync + 'static,
    ) -> Self {
        Self { is_own: true, ..Self::new(name, rule) }
    }

    /// One name for several passes in a row.
    pub(crate) fn sequence(name: &'static str, parts: Vec<Self>, is_own: bool) -> Self {
        Self { name, steps: Steps::Several(parts), is_own }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The passes that it stands for, if it is a sequence.
    pub(crate) fn parts(&self) -> &[Self] {
        match &self.steps {
            Steps::One(_) => &[],
            Steps::Several(parts) => parts,
        }
    }

    /// Runs it. `show` is given the name and the result of each of its parts, and then its own.
    pub fn run(
        &self,
        function: Function,
        options: &Options,
        show: &dyn Fn(&str, &Function),
    ) -> Result<Function> {
        let span = tracing::info_span!("pass", name = self.name).entered();
        let result = match &self.steps {
            Steps::One(rule) => rule(&function, options)?,
            Steps::Several(parts) => {
                parts.iter().try_fold(function, |so_far, part| part.run(so_far, options, show))?
            }
        };
        if !self.is_own || options.checked || cfg!(debug_assertions) {
            tensmith_ir::verify(&result).map_err(|error| self.blamed(&error))?;
        }
        drop(span);
        show(self.name, &result);
        Ok(result)
    }

    fn blamed(&self, error: &Error) -> Error {
        let cause = format!("after `{}`: {}", self.name, error.cause());
        let blamed = match self.is_own {
            true => Error::internal(cause),
            false => Error::invalid(cause).with_remedy("mend that pass, or leave it out"),
        };
        blamed.at(error.node().unwrap_or_default())
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
