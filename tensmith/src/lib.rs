//! A deep-learning compiler: a trained model in, one file of fast native code out.
//!
//! ```
//! use tensmith::{Model, Tensor};
//! # let onnx = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");
//! # let folder = tempfile::tempdir()?;
//! # let artifact = folder.path().join("digits.tsm");
//!
//! tensmith::compile(onnx)?.save(&artifact)?;
//! let model = Model::load(&artifact)?;
//! let pixels = Tensor::from_vec(&[1, 1, 8, 8], vec![0.5f32; 64])?;
//! let outputs = model.run([("pixels", pixels)])?;
//! let probabilities: &[f32] = outputs.tensor("probabilities")?.as_slice()?;
//! # assert!((probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Compiler`] takes options. A program that only loads and runs artifacts should depend on
//! `tensmith-runtime`, which has the same [`Model`] and needs no LLVM.
//!
//! An item whose description starts with **Unstable** is for extending the compiler, and may change
//! between releases, as may all that is inside it. Everything else that is shown here stays.

#![deny(unsafe_code)]

mod agreement;
mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compiler;
mod error;
mod files;
mod format;
#[cfg(feature = "language")]
pub mod language;
#[doc(hidden)]
pub mod machine;
mod pipeline;
#[cfg(feature = "cli")]
mod quantize;
mod reference;
mod source;
pub mod tensor_files;
mod tune;
#[cfg(feature = "cli")]
mod verify;

#[doc(hidden)]
pub use cache::NamedModels;
pub use compiler::{Compiler, Progress};
pub use error::{Error, Result};
#[cfg(feature = "language")]
pub use language::LanguageModel;
pub use pipeline::cpu;
pub use reference::{interpret, signature};
pub use tensmith_frontend::operators;
pub use tensmith_ir as ir;
pub use tensmith_passes as passes;
pub use tensmith_runtime as runtime;
pub use tensmith_runtime::{
    DType, Maps, Model, Outputs, RunOptions, Session, Signature, Strings, Tensor, Value,
};
pub use tune::{TuneReport, Tuner};

/// Compiles the model at `path` for this machine. Its format is told by its content, and its
/// dynamic dims stay dynamic.
pub fn compile(path: impl AsRef<std::path::Path>) -> Result<Model> {
    Compiler::new().compile(path)
}
