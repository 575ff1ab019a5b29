//! **Unstable.** Operations that are written in Rust instead of being compiled to kernels, such as
//! sorts and scatters. Another crate can [`register`] more.
//!
//! A builtin takes values and integers, and allocates its own results. The virtual machine and the
//! reference interpreter call the same ones.
//!
//! ```
//! use tensmith_runtime::{Tensor, builtins};
//!
//! builtins::register("example::reverse", |args| {
//!     let mut elements = args.tensor()?.as_slice::<f32>()?.to_vec();
//!     elements.reverse();
//!     Ok(vec![Tensor::from_vec(&[elements.len()], elements)?.into()])
//! })?;
//! let x = Tensor::from_slice(&[3], &[1.0f32, 2.0, 3.0])?;
//! let results = builtins::call("example::reverse", vec![x.into()], &[])?;
//! assert_eq!(results[0].as_tensor()?.to_f64s(), [3.0, 2.0, 1.0]);
//! # Ok::<(), tensmith_runtime::Error>(())
//! ```

// Each family's `TABLE` documents its rows. The runtime's own builtins update their first input in
// place when they hold the only reference to it. Their loops count their steps with a `Pace`, so
// that the run can be stopped, and a vector whose length comes from data grows only through
// `memory::reserve`, so that too much is an error.

mod args;
mod boxes;
pub(crate) mod cache;
mod combine;
mod coupling;
mod fft;
mod join;
mod lookup;
mod maps;
mod masks;
mod matrix;
mod optional;
mod order;
mod pace;
mod radix;
mod random;
mod ranking;
mod registered;
#[allow(unsafe_code)]
mod rows;
mod sequence;
mod sort;
mod strings;
mod trees;

use std::sync::atomic::AtomicU64;

pub use args::Args;
pub use pace::Pace;
use registered::Registered;
pub use registered::{any_registered, is_registered, register};

use crate::error::invalid;
use crate::memory::reuse::User;
use crate::threads::Threads;
use crate::{DType, Error, Result, RunOptions, Value};

type Function = fn(&mut Args<'_>) -> Result<Vec<Value>>;
type Table = &'static [(&'static str, Function)];

const FAMILIES: &[Table] = &[
    sequence::TABLE,
    join::TABLE,
    optional::TABLE,
    combine::TABLE,
    order::TABLE,
    masks::TABLE,
    boxes::TABLE,
    trees::TABLE,
    coupling::TABLE,
    matrix::TABLE,
    fft::TABLE,
    random::TABLE,
    cache::TABLE,
    lookup::TABLE,
    maps::TABLE,
    strings::case::TABLE,
    strings::fingerprints::TABLE,
    strings::hash::TABLE,
    strings::moves::TABLE,
    strings::numbers::TABLE,
    strings::pairs::TABLE,
    strings::pieces::TABLE,
    strings::regex::TABLE,
    strings::words::TABLE,
];

enum Body {
    Own(Function),
    Registered(Registered),
}

/// One step of a model that calls a builtin.
#[doc(hidden)]
pub struct Builtin {
    body: Body,
    /// The only state that a builtin keeps from call to call; see `random.turn`.
    turns: AtomicU64,
    /// Whether it is `scatter.run`, whose usual case the VM does by itself.
    pub(crate) writes_run: bool,
}

impl Builtin {
    /// Looks it up.
    pub fn named(name: &str) -> Result<Self> {
        let row = FAMILIES.iter().copied().flatten().find(|(known, _)| *known == name);
        let own = row.map(|&(_, function)| Body::Own(function));
        let body = own.or_else(|| Registered::named(name).map(Body::Registered));
        let (body, writes_run) = (body.ok_or_else(|| unknown(name))?, name == "scatter.run");
        Ok(Self { body, turns: AtomicU64::new(0), writes_run })
    }

    /// Calls it outside any run.
    pub fn call(&self, inputs: Vec<Value>, ints: &[i64]) -> Result<Vec<Value>> {
        Ok(self.run(inputs, ints, &RunOptions::default(), None)?.0)
    }

    /// Gives the results, and the most rows that it had for threads to share.
    pub(crate) fn run(
        &self,
        inputs: Vec<Value>,
        ints: &[i64],
        options: &RunOptions,
        model: Option<(&User, &Threads)>,
    ) -> Result<(Vec<Value>, usize)> {
        let ((user, threads), poll) = (model.unzip(), || options.poll());
        let (inputs, pace, turns) = (inputs.into_iter(), Pace::new(&poll), &self.turns);
        let args = &mut Args { inputs, ints, pace, user, turns, options, threads, tasks: 1 };
        let results = match &self.body {
            Body::Own(function) => function(args),
            Body::Registered(registered) => registered.call(args),
        }?;
        Ok((results, args.tasks))
    }
}

fn unknown(name: &str) -> Error {
    let remedy = match name.split_once(registered::SEPARATOR) {
        Some((owner, _)) => format!(
            "use the model in a program that first adds the builtins of `{owner}`, by \
             `tensmith_runtime::builtins::register`"
        ),
        None => "if a later release has it, upgrade Tensmith".to_owned(),
    };
    invalid!("unknown builtin `{name}`; {remedy}")
}

/// Calls the builtin of that name.
pub fn call(name: &str, inputs: Vec<Value>, ints: &[i64]) -> Result<Vec<Value>> {
    Builtin::named(name)?.call(inputs, ints)
}

/// Whether the one result of the builtin of that name is sure to have its first input's dtype and shape.
#[doc(hidden)]
pub fn keeps_the_type(name: &str) -> bool {
    combine::TABLE.iter().any(|(own, _)| *own == name)
}

/// The integer that stands for an element type among a builtin's arguments.
pub fn dtype_code(dtype: DType) -> i64 {
    dtype as i64
}
