//! Operators whose positions come from data.

mod gather;

pub use gather::*;
