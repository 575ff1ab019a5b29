//! Tensmith's operators, shared by every importer.
//!
//! An operator is a struct of attributes whose [`define`](tensmith_ir::Op::define) is its whole
//! meaning. What needs no name in the IR is a plain function. Nothing here promotes a dtype or knows
//! a framework: axes are counted from 0, and sizes are expressions, so they may come from data.
//! `f16` and `bf16` are computed in `f32` and rounded once for each operator.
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

mod axes;
mod broadcast;
mod check;
mod elementwise;
mod index;
mod layout;
mod nn;
pub mod optional;
mod reduce;
mod registry;
pub mod sequence;

pub use axes::*;
pub use broadcast::*;
pub use elementwise::*;
pub use index::*;
pub use layout::*;
pub use nn::*;
pub use reduce::*;
pub use registry::registry;
