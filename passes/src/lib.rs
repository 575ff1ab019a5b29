//! Graph passes, fusion, schedules, the memory plan and bytecode emission.
//!
//! A pass takes a function and gives one that means the same. All are reached by name.
//!
//! ```
//! use tensmith_ir::{Builder, DType, Target, Type};
//! use tensmith_passes::{Options, run_pass};
//!
//! let mut b = Builder::new("identity");
//! let x = b.input("x", Type::tensor(DType::F32, [4]))?;
//! b.number(DType::F32, 1.0)?;
//! let function = b.finish([("y".to_owned(), x)])?;
//!
//! let function = run_pass("eliminate-dead-code", function, &Options::new(Target::host()?))?;
//! assert!(function.body().nodes().is_empty());
//! # Ok::<(), tensmith_ir::Error>(())
//! ```
//!
//! The items marked unstable are for adding a [`Pass`] or a [`Backend`] to the [`Pipeline`]. They
//! may change between releases.

#![forbid(unsafe_code)]

mod analysis;
mod attention;
mod backend;
mod blocks;
mod checked;
pub mod cpu;
#[doc(hidden)]
pub mod emit;
mod fuse;
mod graph;
mod kernels;
mod legalize;
mod operators;
mod options;
mod pack;
mod pass;
mod pipeline;
mod structured;
mod tuning;
pub mod vulkan;
pub mod write;

pub use analysis::estimates::Estimates;
pub use backend::{Backend, Chain, CodeError, Context, NamedCode, Preferences};
pub use legalize::legalize;
pub use options::Options;
pub use pass::{Pass, Phase};
pub use pipeline::{Pipeline, pass_names, run_pass};
pub use tuning::{Choice, Knob, Site, Tuning};
