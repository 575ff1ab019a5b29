//! Layers that carry a state along a sequence.

mod causal_conv;
mod cell_step;
mod cells;
mod linear_attention;
mod steps;

pub use causal_conv::*;
pub use cells::*;
pub use linear_attention::*;
