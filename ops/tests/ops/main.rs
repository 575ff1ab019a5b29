//! The operators, on values that can be checked by hand.

mod elementwise;
mod harness;
mod index;
mod layout;
mod nn;
mod reduce;
mod sequence;
