//! Operators that combine the elements along some axes.

mod arg;
mod fold;
mod rows;
mod scan;
mod softmax;
mod variance;

pub use arg::*;
pub use fold::*;
pub(crate) use rows::{Rows, per};
pub use scan::*;
pub use softmax::*;
pub use variance::*;
