//! Signal processing. A complex tensor has a last axis of 2: the real and imaginary parts.

mod dft;
mod frames;
mod mel;
mod window;

use std::f64::consts::FRAC_PI_2;

pub use dft::*;
pub use frames::*;
pub use mel::*;
use tensmith_ir::{DType, Expr, Scalar, Scope};
pub use window::*;

/// `cos(2π * part / whole)` in `f64`. The angle is reduced in integers, so it loses nothing however
/// large it is, and quarter turns give exactly 0 and ±1.
fn cosine_of_turns<'s>(k: &'s Scope<'s>, part: Expr, whole: Expr) -> Scalar<'s> {
    let quarters = (part % whole * 2 - whole).abs() * 2 - whole;
    (k.index(quarters).cast(DType::F64) / k.index(whole).cast(DType::F64) * FRAC_PI_2).sin()
}
