//! Quantised tensors: conversions, and contractions that accumulate exactly in `i32`.

mod affine;
mod integer;
mod packed;
mod requantize;

pub use affine::*;
pub use integer::*;
pub use packed::*;
pub use requantize::*;
