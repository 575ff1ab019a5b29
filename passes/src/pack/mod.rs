//! What the back ends share of `pack-operands`, which stores the right factor of a contraction in the
//! order in which tiles read it, and records that as its [`Packing`](tensmith_ir::Packing).
//!
//! For `y[m, n] = sum over k of x[m, k] * w[k, n]` and panels of 16 columns:
//!
//! ```text
//! packed[p, k, j] = w[k, 16 * p + j], or 0 past the last column
//! y[m, n] = sum over k of x[m, k] * packed[n / 16, k, n % 16]
//! ```
//!
//! The copy is an ordinary computation, so `prepare-weights` makes it at compile time if it can.

pub(crate) mod contraction;
pub(crate) mod depth_order;
pub(crate) mod lookups;
pub(crate) mod panels;
pub(crate) mod storage;
pub(crate) mod visit;
