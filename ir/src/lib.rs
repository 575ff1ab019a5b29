//! Tensmith's two intermediate representations: the graph IR, in which a model is a [`Function`]
//! of tensors with symbolic sizes, and the loop IR ([`tir`]), in which a kernel is explicit loops
//! over vectors.
//!
//! A [`Builder`] is the only way to make a function. It infers types, folds what is known and
//! turns what it cannot prove into run-time checks.
//!
//! ```
//! use tensmith_ir::{Builder, DType, Expr, Sym, Type};
//!
//! let mut b = Builder::new("squares");
//! let n = Expr::from(Sym::size("n"));
//! let x = b.input("x", Type::tensor(DType::F32, [n]))?;
//! let y = b.compute(&[n], |k, i| k.load(x, i) * k.load(x, i) + 1.0)?;
//! let function = b.finish([("y".to_owned(), y)])?;
//! assert_eq!(function.ty(y), &Type::tensor(DType::F32, [n]));
//! # Ok::<(), tensmith_ir::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod axes;
mod builder;
mod compute;
mod contraction;
mod error;
pub mod fused;
mod graph;
mod interpret;
mod op;
mod rewrite;
pub mod scalar;
mod state;
pub mod symbols;
mod target;
mod text;
pub mod tir;
mod types;
mod verify;

pub use builder::{Builder, LoopStep, MAX_NESTING, MAX_RANK};
pub use compute::{Compute, Reduction};
pub use contraction::{Contraction, PackedCodes, Packing};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Function, Input, Node, NodeKind, Region, Value};
pub use interpret::{Step, interpret, interpret_observed};
pub use op::{Attr, AttrValue, Attributes, Op, Registry, arity, schema};
pub use rewrite::{Rewriter, Visit};
pub use scalar::{Scalar, Scope};
pub use state::{Cache, State};
pub use target::{Arch, DotInstruction, DotProduct, Target};
pub use tensmith_arith as arith;
pub use tensmith_arith::{Expr, Facts, Proof, Sym};
pub use tensmith_runtime as runtime;
pub use tensmith_runtime::{DType, ElementType, Strings, Tensor};
pub use text::{dot, parse, parse_trusted};
pub use types::{PartialDims, PartialType, TensorType, Type};
pub use verify::verify;
