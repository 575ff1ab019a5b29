//! What the back ends share of `tile-attention`, which gives each attention a kernel of its own.
//!
//! A chain of stages would hold whole rows of scores, and could only be cut between rows. Such a kernel
//! keeps a running maximum and sum for each row instead. So it can skip hidden keys, read a cache
//! where it lies, and share one row's keys between tasks, whose results ordinary computations `merge`.

pub(crate) mod arguments;
pub(crate) mod find;
pub(crate) mod inputs;
pub(crate) mod merge;
pub(crate) mod replace;
mod softmax;
pub(crate) mod visible;
