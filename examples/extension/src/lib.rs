//! How another crate extends Tensmith. Each module stands alone, and ends with tests that use it.
//!
//! Only items that `cargo doc` shows are used. Most are marked unstable, and may change between
//! releases.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod builtin;
pub mod c_backend;
pub mod formula_pass;
pub mod loop_ir;
pub mod operator;
pub mod other_target;
pub mod pass;
