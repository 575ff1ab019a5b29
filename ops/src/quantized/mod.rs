//! Quantised tensors: conversions, and contractions that accumulate exactly in `i32`.

mod affine;
mod blocks;
mod integer;
mod packed;
mod requantize;
mod scaled;

pub use affine::*;
pub use blocks::*;
pub use integer::*;
pub use packed::*;
pub use requantize::*;
pub use scaled::*;
