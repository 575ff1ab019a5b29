//! **Unstable.** Complex numbers, as *pairs*: a tensor of floats with a last axis of 2, for the real
//! and the imaginary part. The IR has no complex dtype, so an importer keeps track of which is which.
//!
//! | An operator that | Is built by |
//! |---|---|
//! | Is a formula of elements | [`map`] or [`map_to_real`] |
//! | Moves or adds elements | Its real form on each of the [`parts`](Numbers::parts), and [`join`] |
//! | Is linear in each operand, as a product of matrices is | [`multilinear`] |
//!
//! ```
//! use tensmith_ir::{Builder, DType, Type};
//! use tensmith_ops::complex::{self, Numbers};
//!
//! let mut b = Builder::new("turn");
//! let z = Numbers::Complex(b.input("z", Type::tensor(DType::F32, [8, 2]))?);
//! let angle = Numbers::Real(b.input("angle", Type::tensor(DType::F32, [3, 1]))?);
//! let turned = complex::map(&mut b, [z, angle], |[z, angle]| z * angle.times_i().exp())?;
//! assert_eq!(b.ty(turned).to_string(), "f32[3, 8, 2]");
//! # Ok::<(), tensmith_ir::Error>(())
//! ```

mod formulas;
mod products;

pub use formulas::Complex;
pub use products::{multilinear, product, running_product};
use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Value};

use crate::check::{Takes, same_dims};

/// A tensor that is real or complex.
#[derive(Clone, Copy, Debug)]
pub enum Numbers {
    /// An ordinary tensor.
    Real(Value),
    /// Pairs.
    Complex(Value),
}

impl Numbers {
    /// The tensor that holds them.
    pub fn value(self) -> Value {
        let (Self::Real(x) | Self::Complex(x)) = self;
        x
    }

    /// Whether they are pairs.
    pub fn are_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }

    /// Numbers of the same kind, held by `x`.
    pub fn with_value(self, x: Value) -> Self {
        if self.are_complex() { Self::Complex(x) } else { Self::Real(x) }
    }

    /// The dims, without that of the parts.
    pub fn dims(self, b: &Builder) -> Result<Vec<Expr>> {
        let mut dims = b.dims(self.value())?;
        if self.are_complex() && !dims.pop().is_some_and(|last| b.holds(last.equals(2))) {
            let ty = b.ty(self.value());
            return Err(b.invalid(format!("complex numbers need a last dim of 2, but are {ty}")));
        }
        Ok(dims)
    }

    /// The same with parts of `dtype`.
    pub fn cast(self, b: &mut Builder, dtype: DType) -> Result<Self> {
        Ok(self.with_value(crate::cast(b, self.value(), dtype)?))
    }

    /// The real parts for 0, and the imaginary ones for 1.
    pub fn part(self, b: &mut Builder, part: usize) -> Result<Value> {
        let dims = self.dims(b)?;
        match self {
            Self::Complex(z) => crate::pick(b, z, dims.len(), part),
            Self::Real(x) if part == 0 => Ok(x),
            Self::Real(x) => crate::fill(b, b.dtype(x)?, 0.0, &dims),
        }
    }

    /// The real and the imaginary parts.
    pub fn parts(self, b: &mut Builder) -> Result<[Value; 2]> {
        Ok([self.part(b, 0)?, self.part(b, 1)?])
    }

    /// As pairs.
    pub fn pairs(self, b: &mut Builder) -> Result<Value> {
        match self {
            Self::Complex(z) => Ok(z),
            Self::Real(_) => self.parts(b).and_then(|parts| join(b, parts)),
        }
    }

    /// With the last two axes of the numbers exchanged.
    pub fn transposed(self, b: &mut Builder) -> Result<Self> {
        let Some(axis) = self.dims(b)?.len().checked_sub(2) else {
            return Err(b.invalid("expected matrices, found a vector or a number"));
        };
        Ok(self.with_value(crate::swap_axes(b, self.value(), axis, axis + 1)?))
    }

    /// With the imaginary parts negated.
    pub fn conjugate(self, b: &mut Builder) -> Result<Self> {
        let Self::Complex(z) = self else { return Ok(self) };
        let axis = self.dims(b)?.len();
        let conjugate = b.compute_unchecked(&b.dims(z)?, |k, i| {
            k.condition(i[axis].equals(0)).select(k.load(z, i), -k.load(z, i))
        });
        conjugate.map(Self::Complex)
    }
}

/// Pairs of these real and imaginary parts, which have one shape.
pub fn join(b: &mut Builder, [real, imaginary]: [Value; 2]) -> Result<Value> {
    Takes::Floats.check(b, &[real, imaginary])?;
    let dims = b.dims(real)?;
    same_dims(b, "the dims of the real and imaginary parts", &dims, &b.dims(imaginary)?)?;
    crate::stack(b, &[real, imaginary], dims.len())
}

/// Applies a formula to the widened elements of operands of one dtype, broadcast together.
pub fn map<const N: usize>(
    b: &mut Builder,
    operands: [Numbers; N],
    formula: impl for<'s> Fn([Complex<'s>; N]) -> Complex<'s>,
) -> Result<Value> {
    let real = map_to_real(b, operands, |elements| formula(elements).re)?;
    let imaginary = map_to_real(b, operands, |elements| formula(elements).im)?;
    join(b, [real, imaginary])
}

/// As [`map`], for a formula that gives a real number or a boolean.
pub fn map_to_real<const N: usize>(
    b: &mut Builder,
    operands: [Numbers; N],
    formula: impl for<'s> FnOnce([Complex<'s>; N]) -> Scalar<'s>,
) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &operands.map(Numbers::value))?;
    let mut parts = Vec::new();
    for operand in operands {
        parts.extend(operand.parts(b)?);
    }
    crate::map(b, &parts, |_, parts| {
        let element = |n: usize| Complex::new(parts[2 * n].widen(), parts[2 * n + 1].widen());
        let result = formula(std::array::from_fn(element));
        if result.dtype() == DType::Bool { result } else { result.cast(dtype) }
    })
}
