//! Operators that combine the elements along some axes.

mod arg;
mod fold;
mod rows;
mod softmax;
mod variance;

pub use arg::*;
pub use fold::*;
pub(crate) use rows::{Rows, per};
pub use softmax::*;
pub use variance::*;
