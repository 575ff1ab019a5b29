//! A differential fuzzer: random programs are compiled, and compared with the reference
//! interpreter. See `docs/fuzzing.md`.
//!
//! ```
//! use tensmith_fuzz::{check, generate, shrink};
//!
//! let (case, _operators) = generate(7);
//! if let Err(fault) = check(&case) {
//!     panic!("{fault}\n{}", shrink(&case, &fault, 100, check).0);
//! }
//! ```

#![forbid(unsafe_code)]

mod case;
mod check;
mod data;
mod errors;
mod generate;
mod origins;
mod races;
mod reach;
mod read_back;
mod rounding;
mod shrink;
mod tolerance;
mod worker;

pub use case::Case;
pub use check::{Fault, Tally, Verdict, check, compare};
pub use generate::generate;
pub use races::check_races;
pub use shrink::shrink;
pub use worker::{Worker, serve};
