//! Integer expressions, ranges, a simplifier and a prover.
//!
//! An [`Expr`] is a mathematical integer in a normal form, so expressions that are equal as
//! polynomials compare equal. [`Facts`] holds what is known at one place in a program, and
//! simplifies and proves with it.
//!
//! ```
//! use tensmith_arith::{Expr, Facts, Proof, Sym};
//!
//! let [seq, row, column] = ["seq", "row", "column"].map(Sym::size);
//! let flat: Expr = row * seq + column;
//! assert_eq!(flat.to_string(), "row*seq + column");
//!
//! let mut facts = Facts::default();
//! facts.bind(column, seq);
//! assert_eq!(facts.simplify(flat / seq), row.into());
//! assert_eq!(facts.prove(flat.less((row + 1) * seq)), Proof::Yes);
//! ```

#![deny(unsafe_code)]

mod eval;
mod expr;
mod facts;
#[doc(hidden)]
#[allow(unsafe_code)]
pub mod interning;
mod node;
mod operators;
mod parse;
mod poly;
mod print;
mod range;
mod rules;
mod saturate;
mod sym;
mod view;

pub use expr::Expr;
pub use facts::{Facts, Proof};
pub use parse::ParseError;
pub use range::Range;
pub use sym::{MAX_SIZE, Sym};
pub use view::View;
