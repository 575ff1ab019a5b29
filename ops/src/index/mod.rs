//! Operators whose positions come from data.

mod bags;
mod gather;
mod lookup;
mod nonzero;
mod scatter;
mod search;
mod segment;
mod sort;
mod unique;

pub use bags::*;
pub use gather::*;
pub use lookup::*;
pub use nonzero::*;
pub use scatter::*;
pub use search::*;
pub use segment::*;
pub use sort::*;
pub use unique::*;
