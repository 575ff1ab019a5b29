//! Tensors, artifacts and the virtual machine that runs them.

pub mod builtins;
mod dtype;
mod error;
mod memory;
mod minifloat;
mod tensor;
mod value;

pub use dtype::DType;
pub use error::{Error, Result};
pub use tensor::{Element, MAX_DIM, Tensor};
pub use value::Value;
