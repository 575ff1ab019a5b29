//! Attention, its caches and its positional encoding.

mod cache;
mod dot_product;
mod rotary;

pub use cache::*;
pub use dot_product::*;
pub use rotary::*;
