//! A differential fuzzer: random programs are compiled in checked mode, and compared with the
//! reference interpreter.
//!
//! ```
//! let (case, _operators) = tensmith_fuzz::generate(7);
//! if let Err(fault) = tensmith_fuzz::check(&case) {
//!     panic!("{fault}\n{}", tensmith_fuzz::shrink(&case, &fault).0);
//! }
//! ```

#![forbid(unsafe_code)]

mod case;
mod check;
mod data;
mod generate;
mod rounding;
mod shrink;
mod tolerance;

pub use case::Case;
pub use check::{Fault, Tally, check, compare};
pub use generate::generate;
pub use shrink::shrink;
