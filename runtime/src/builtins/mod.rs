//! Operations that are not kernels, shared by the virtual machine and the reference interpreter.
//!
//! A builtin takes values and integers, and allocates its own results. It updates its first input
//! in place when it holds the only reference to it. Each family's `TABLE` documents its rows.
//!
//! Its loops count their steps with a `Pace`, so that the run can be stopped, and a vector whose
//! length comes from data grows only through `memory::reserve`, so that too much is an error.

mod args;
mod boxes;
mod combine;
mod determinant;
mod join;
mod optional;
mod order;
mod pace;
mod random;
mod sequence;
mod sort;

use std::sync::atomic::AtomicU64;

use args::Args;

use crate::error::invalid;
use crate::memory::reuse::User;
use crate::{DType, Result, RunOptions, Value};

type Function = fn(&mut Args<'_>) -> Result<Vec<Value>>;
type Table = &'static [(&'static str, Function)];

const FAMILIES: &[Table] = &[
    sequence::TABLE,
    join::TABLE,
    optional::TABLE,
    combine::TABLE,
    order::TABLE,
    boxes::TABLE,
    determinant::TABLE,
    random::TABLE,
];

/// One step of a model that calls a builtin.
pub struct Builtin {
    function: Function,
    /// The only state that a builtin keeps from call to call; see `random.turn`.
    turns: AtomicU64,
}

impl Builtin {
    /// Looks it up.
    pub fn named(name: &str) -> Result<Self> {
        let row = FAMILIES.iter().copied().flatten().find(|(known, _)| *known == name);
        let &(_, function) = row.ok_or_else(|| invalid!("unknown builtin `{name}`"))?;
        Ok(Self { function, turns: AtomicU64::new(0) })
    }

    /// Calls it outside any run.
    pub fn call(&self, inputs: Vec<Value>, ints: &[i64]) -> Result<Vec<Value>> {
        self.run(inputs, ints, &RunOptions::default(), None)
    }

    pub(crate) fn run(
        &self,
        inputs: Vec<Value>,
        ints: &[i64],
        options: &RunOptions,
        user: Option<&User>,
    ) -> Result<Vec<Value>> {
        (self.function)(&mut Args::new(inputs, ints, options, user, &self.turns))
    }
}

/// Calls the builtin of that name.
pub fn call(name: &str, inputs: Vec<Value>, ints: &[i64]) -> Result<Vec<Value>> {
    Builtin::named(name)?.call(inputs, ints)
}

/// The integer that stands for an element type among a builtin's arguments.
pub fn dtype_code(dtype: DType) -> i64 {
    dtype as i64
}
