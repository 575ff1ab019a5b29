//! Compiles kernels and runs them through the runtime's loader.

mod arithmetic;
mod harness;
mod indices;
mod memory;
mod objects;
