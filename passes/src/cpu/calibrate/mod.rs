//! The graph's side of `tensmith quantize`: which layers could multiply bytes, the functions that
//! measure them, and the function in which they do.
//!
//! A layer is quantised as exporters do it, by a quantisation and a dequantisation of each factor,
//! which `recognize-quantized` later turns into integer kernels.

mod coded;
mod gain;
mod layer;
mod layers;

pub use coded::{Codes, SWITCHES};
pub use layer::{Layer, Obstacle};
pub use layers::Layers;

/// The passes after which [`Layers::of`] takes a function.
pub const PASSES_BEFORE: &[&str] = &[
    "canonicalize-bindings",
    "fold-constants",
    "flatten-tuples",
    "promote-sizes",
    "eliminate-common-subexpressions",
    "eliminate-dead-code",
];
