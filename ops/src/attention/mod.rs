//! Attention and its positional encoding.

mod dot_product;
mod rotary;

pub use dot_product::*;
pub use rotary::*;
