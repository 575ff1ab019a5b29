//! Graph passes, fusion, schedules, the memory plan and bytecode emission.
//!
//! A pass takes a function and gives one that means the same. All are reached by name.
//!
//! ```
//! use tensmith_ir::{Builder, DType, Target, Type};
//! use tensmith_passes::{Options, run_pass};
//!
//! let mut b = Builder::new("identity");
//! let x = b.input("x", Type::tensor(DType::F32, [4]))?;
//! b.number(DType::F32, 1.0)?;
//! let function = b.finish([("y".to_owned(), x)])?;
//!
//! let function = run_pass("eliminate-dead-code", function, &Options::new(Target::host()?))?;
//! assert!(function.body().nodes().is_empty());
//! # Ok::<(), tensmith_ir::Error>(())
//! ```

#![forbid(unsafe_code)]

mod checked;
#[doc(hidden)]
pub mod emit;
mod fusion;
mod graph;
mod legalize;
mod quantized;
mod schedule;
mod siblings;
mod structured;
mod tuning;
mod winograd;

use tensmith_ir::{DType, Error, Function, Result, Target, Tensor};

#[doc(hidden)]
pub use tuning::{Choice, Knob, Tuning};

/// What the passes need to know besides the function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The machine that code is made for.
    pub target: Target,
    /// Whether kernels check every access, and buffers are poisoned. This is slow, and for tests.
    pub checked: bool,
    /// The narrow float, `f16` or `bf16`, in which contractions' `f32` weights are stored.
    pub weights: Option<DType>,
    /// Choices that stand in for the schedules' defaults.
    #[doc(hidden)]
    pub tuning: Tuning,
    /// Whether computations may share a kernel. Without, each is a kernel of its own.
    #[doc(hidden)]
    pub fuses: bool,
    /// Runs the function, without inputs, that prepares the weights. The default interprets it,
    /// which is far too slow for a real model.
    #[doc(hidden)]
    pub evaluate: fn(Function) -> Result<Vec<Tensor>>,
}

impl Options {
    /// The defaults for `target`.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            checked: false,
            weights: None,
            tuning: Tuning::default(),
            fuses: true,
            evaluate: interpreted,
        }
    }

    /// Text that differs for any two options that could give different programs.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let Self { target, checked, weights, tuning, fuses, evaluate: _ } = self;
        format!("{target:?} {checked} {weights:?} {tuning:?} {fuses}")
    }
}

fn interpreted(function: Function) -> Result<Vec<Tensor>> {
    let results = tensmith_ir::interpret(&function, &[])?;
    results.into_iter().map(|value| Ok(value.into_tensor()?)).collect()
}

type Pass = fn(&Function, &Options) -> Result<Function>;

const PASSES: &[(&str, Pass)] = &[
    ("canonicalize-bindings", graph::bindings::run),
    ("fold-constants", graph::fold::run),
    ("eliminate-common-subexpressions", graph::common::run),
    ("eliminate-dead-code", graph::dead::run),
    ("flatten-tuples", graph::tuples::run),
    ("promote-sizes", graph::sizes::run),
    ("hoist-invariants", graph::hoist::run),
    ("lower-ops", graph::lower::run),
    ("merge-siblings", siblings::run),
    ("recognize-quantized", quantized::run),
    ("winograd", winograd::run),
    ("split-reductions", structured::split::run),
    ("inline-producers", structured::inline::run),
    ("choose-layouts", structured::layout::run),
    ("pack-operands", structured::pack::run),
    ("prepare-weights", structured::weights::run),
    ("fuse-and-schedule", fusion::run),
];

/// The names that [`run_pass`] takes.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    PASSES.iter().map(|(name, _)| *name)
}

/// Runs the pass called `name`.
pub fn run_pass(name: &str, function: Function, options: &Options) -> Result<Function> {
    let Some((name, pass)) = PASSES.iter().find(|(known, _)| *known == name) else {
        let names: Vec<&str> = pass_names().collect();
        return Err(Error::invalid(format!("there is no pass `{name}`"))
            .with_remedy(format!("choose from {}", names.join(", "))));
    };
    let _span = tracing::info_span!("pass", name).entered();
    let result = pass(&function, options)?;
    if options.checked || cfg!(debug_assertions) {
        let blamed = |error: Error| {
            Error::internal(format!("after `{name}`: {}", error.cause()))
                .at(error.node().unwrap_or_default())
        };
        tensmith_ir::verify(&result).map_err(blamed)?;
    }
    Ok(result)
}
