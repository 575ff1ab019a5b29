//! Operators whose positions come from data.

mod gather;
mod nonzero;
mod scatter;
mod sort;
mod unique;

pub use gather::*;
pub use nonzero::*;
pub use scatter::*;
pub use sort::*;
pub use unique::*;
