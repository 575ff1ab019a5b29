//! The operators, on values that can be checked by hand.

mod algebra;
mod attention;
mod complex;
mod elementwise;
mod harness;
mod image;
mod index;
mod layout;
mod linalg;
mod lookup;
mod nn;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod sequence;
mod signal;
