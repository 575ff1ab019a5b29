//! Tensmith's operators, shared by every importer.
//!
//! An operator is a struct of attributes whose [`define`](tensmith_ir::Op::define) is its whole
//! meaning. What needs no name in the IR is a plain function. Nothing here promotes a dtype or knows
//! a framework: axes are counted from 0, and sizes are expressions, so they may come from data.
//! `f16` and `bf16` are computed in `f32` and rounded once for each operator. [`check`] and [`lists`]
//! help to write an operator of your own.
//!
//! ```
//! use tensmith_ir::{Builder, DType, Expr, Sym, Type};
//! use tensmith_ops::{Relu, linear};
//!
//! let mut b = Builder::new("layer");
//! let batch = Expr::from(Sym::size("batch"));
//! let x = b.input("x", Type::tensor(DType::F32, [batch, 8.into()]))?;
//! let weight = b.input("weight", Type::tensor(DType::F32, [4, 8]))?;
//! let y = linear(&mut b, x, weight, None)?;
//! let y = b.op(Relu, &[y])?;
//! assert_eq!(b.ty(y).to_string(), "f32[batch, 4]");
//! # Ok::<(), tensmith_ir::Error>(())
//! ```

#![forbid(unsafe_code)]

mod attention;
mod axes;
mod bessel;
mod broadcast;
pub mod check;
pub mod complex;
mod determinant;
mod einsum;
mod elementwise;
mod image;
mod index;
mod layout;
pub mod linalg;
pub mod lists;
mod loss;
pub mod maps;
mod nn;
pub mod optional;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod registry;
pub mod sequence;
mod signal;
pub mod strings;
pub mod trees;

pub use attention::*;
pub use axes::*;
pub use bessel::*;
pub use broadcast::*;
pub use determinant::*;
pub use einsum::*;
pub use elementwise::*;
pub use image::*;
pub use index::*;
pub use layout::*;
pub(crate) use lists::*;
pub use loss::*;
pub use nn::*;
pub use quantized::*;
pub use random::*;
pub use recurrent::*;
pub use reduce::*;
pub use registry::registry;
pub use signal::*;
