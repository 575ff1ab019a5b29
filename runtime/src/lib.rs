//! Tensors, artifacts and the virtual machine that runs them. It needs no LLVM.
//!
//! ```no_run
//! use tensmith_runtime::{Model, Tensor};
//!
//! let model = Model::load("model.tsm")?;
//! let outputs = model.run([("x", Tensor::from_vec(&[1, 3], vec![1.0f32, 2.0, 3.0])?)])?;
//! println!("{:?}", outputs.tensor("y")?.as_slice::<f32>()?);
//! # Ok::<(), tensmith_runtime::Error>(())
//! ```
//!
//! Tensors are dense, cheap to clone, and hold any [`DType`]:
//!
//! ```
//! use tensmith_runtime::{DType, Tensor};
//!
//! let halves = Tensor::from_bits(DType::F16, &[4], [0.5, 1.0, 2.0, 1e9].map(|x| DType::F16.encode(x)))?;
//! assert_eq!(halves.reshaped(&[2, 2])?.to_f64s(), [0.5, 1.0, 2.0, f64::INFINITY]);
//! # Ok::<(), tensmith_runtime::Error>(())
//! ```

#![deny(unsafe_code)]

#[doc(hidden)]
#[allow(unsafe_code)]
pub mod address_space;
pub mod builtins;
mod dtype;
mod error;
#[doc(hidden)]
#[allow(unsafe_code)]
pub mod float_mode;
mod lazy_number;
#[allow(unsafe_code)]
mod loader;
mod maps;
#[allow(unsafe_code)]
mod memory;
mod minifloat;
mod model;
pub mod program;
#[doc(hidden)]
pub mod replace;
mod run;
mod session;
mod signature;
mod strings;
mod tensor;
#[allow(unsafe_code)]
mod threads;
mod value;
#[allow(unsafe_code)]
mod vm;
#[cfg(feature = "vulkan")]
#[allow(unsafe_code)]
pub mod vulkan;

pub use dtype::DType;
pub use error::{Error, Result};
pub use maps::Maps;
#[doc(hidden)]
pub use memory::trim_heap;
pub use model::Model;
pub use program::artifact::verify_artifact;
pub use run::{LaunchRecord, Outputs, RunOptions, ThreadSpan};
#[doc(hidden)]
pub use session::Rehearsal;
pub use session::Session;
pub use signature::{Dim, Port, Signature, ValueType};
pub use strings::{Strings, StringsWriter};
pub use tensor::{Element, MAX_DIM, Tensor};
pub use value::{ElementType, Value};
