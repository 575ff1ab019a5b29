//! What the passes need to know besides the function.

use std::collections::BTreeMap;

use tensmith_ir::{DType, Function, Result, Target, Tensor};

use crate::tuning::Tuning;

/// What the passes need to know besides the function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The machine that code is made for.
    pub target: Target,
    /// Whether kernels check every access, and buffers are poisoned. This is slow, and for tests.
    pub checked: bool,
    /// The narrow float, `f16` or `bf16`, in which contractions' `f32` weights are stored; or `i8` or
    /// `i4`, to quantise them in blocks.
    pub weights: Option<DType>,
    /// **Unstable.** The narrow float in which caches of wider floats are stored.
    pub cache_dtype: Option<DType>,
    /// **Unstable.** The sizes that the inputs' dynamic dims usually have, by name.
    pub typical: BTreeMap<String, usize>,
    /// **Unstable.** Choices that stand in for the plans' defaults.
    pub tuning: Tuning,
    /// **Unstable.** Whether computations may share a kernel. Without, each is a kernel of its own.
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
            cache_dtype: None,
            typical: BTreeMap::new(),
            tuning: Tuning::default(),
            fuses: true,
            evaluate: interpreted,
        }
    }

    /// Text that differs for any two options that could give different programs.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let Self { target, checked, weights, cache_dtype, typical, tuning, fuses, evaluate: _ } =
            self;
        format!("{target:?} {checked} {weights:?} {cache_dtype:?} {typical:?} {tuning:?} {fuses}")
    }
}

fn interpreted(function: Function) -> Result<Vec<Tensor>> {
    let results = tensmith_ir::interpret(&function, &[])?;
    results.into_iter().map(|value| Ok(value.into_tensor()?)).collect()
}
