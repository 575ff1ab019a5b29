//! Operations that are not kernels, shared by the virtual machine and the reference interpreter.
//!
//! A builtin takes values and integers, and allocates its own results. It updates its first input
//! in place when it holds the only reference to it. Each family's `TABLE` documents its rows.

mod args;
mod boxes;
mod combine;
mod determinant;
mod join;
mod optional;
mod order;
mod random;
mod sequence;

use args::Args;

use crate::error::invalid;
use crate::{DType, Result, Value};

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

/// A builtin that has been looked up.
#[derive(Clone, Copy)]
pub(crate) struct Builtin(Function);

impl Builtin {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let row = FAMILIES.iter().copied().flatten().find(|(known, _)| *known == name);
        row.map(|&(_, function)| Self(function)).ok_or_else(|| invalid!("unknown builtin `{name}`"))
    }

    pub(crate) fn call(self, inputs: Vec<Value>, ints: &[i64]) -> Result<Vec<Value>> {
        (self.0)(&mut Args::new(inputs, ints))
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
