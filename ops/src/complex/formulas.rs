//! The arithmetic and the elementary functions of one complex number.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tensmith_ir::scalar::{BinaryOp, UnaryOp};
use tensmith_ir::{DType, Scalar};

/// A complex number in a formula, with parts of `f32` or `f64`. Functions take their principal
/// values, and the sign of a zero says on which side of a cut a number lies.
#[derive(Clone, Copy)]
pub struct Complex<'s> {
    /// The real part.
    pub re: Scalar<'s>,
    /// The imaginary part.
    pub im: Scalar<'s>,
}

impl<'s> Complex<'s> {
    /// `re + i * im`.
    pub fn new(re: Scalar<'s>, im: Scalar<'s>) -> Self {
        Self { re, im }
    }

    /// The number of this magnitude and angle.
    pub fn polar(magnitude: Scalar<'s>, angle: Scalar<'s>) -> Self {
        Self::new(magnitude * angle.cos(), magnitude * angle.sin())
    }

    /// A real literal of the same dtype.
    pub fn like(self, literal: f64) -> Self {
        Self::new(self.re.like(literal), self.re.like(0))
    }

    /// This number where `condition` holds, and else `other`.
    pub fn or_else(self, condition: Scalar<'s>, other: Self) -> Self {
        Self::new(condition.select(self.re, other.re), condition.select(self.im, other.im))
    }

    /// Whether both parts are equal.
    pub fn equals(self, other: Self) -> Scalar<'s> {
        self.re.eq(other.re) & self.im.eq(other.im)
    }

    /// Whether both parts are 0.
    pub fn is_zero(self) -> Scalar<'s> {
        self.equals(self.like(0.0))
    }

    /// The conjugate.
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// The product with `i`.
    pub fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }

    /// The product with a real number.
    pub fn scaled(self, factor: Scalar<'s>) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }

    /// The magnitude. Very large or small parts are scaled by a power of two before they are squared.
    pub fn abs(self) -> Scalar<'s> {
        let (limit, shift) = if self.re.dtype() == DType::F64 { (500, 600) } else { (60, 90) };
        let (two, largest) = (|power| 2_f64.powi(power), self.re.abs().max(self.im.abs()));
        let factor = |shift: i32| {
            let if_small = largest.lt(two(-limit)).select(largest.like(two(shift)), 1.0);
            largest.gt(two(limit)).select(largest.like(two(-shift)), if_small)
        };
        let Self { re, im } = self.scaled(factor(shift));
        let is_bounded = self.re.abs().ne(f64::INFINITY) & self.im.abs().ne(f64::INFINITY);
        is_bounded.select((re * re + im * im).sqrt() * factor(-shift), f64::INFINITY)
    }

    /// The angle, from -π to π.
    pub fn angle(self) -> Scalar<'s> {
        self.im.binary(BinaryOp::Atan2, self.re)
    }

    /// The number over its magnitude, or 0.
    pub fn sign(self) -> Self {
        self.like(0.0)
            .or_else(self.is_zero(), Self::new(self.re / self.abs(), self.im / self.abs()))
    }

    /// `1 / z`.
    pub fn reciprocal(self) -> Self {
        self.like(1.0) / self
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        let larger = (self.re.abs() * 0.5 + self.abs() * 0.5).sqrt();
        let smaller = larger.ne(0).select(self.im.abs() / (larger * 2.0), 0.0);
        let smaller = self.im.abs().ne(f64::INFINITY).select(smaller, f64::INFINITY);
        let root = Self::new(smaller, larger).or_else(self.re.lt(0), Self::new(larger, smaller));
        self.on_own_side(root)
    }

    /// `upper`, mirrored if this number lies below the real axis.
    fn on_own_side(self, upper: Self) -> Self {
        let bits = if self.im.dtype() == DType::F64 { DType::I64 } else { DType::I32 };
        upper.conj().or_else(self.im.bitcast(bits).lt(0), upper)
    }

    /// The exponential.
    pub fn exp(self) -> Self {
        let Self { re, im } = Self::polar(self.re.exp(), self.im);
        // A real number that overflows stays real.
        Self::new(re, self.im.eq(0).select(self.im, im))
    }

    /// `exp(z) - 1`, accurate near 0.
    pub fn expm1(self) -> Self {
        let half = (self.im * 0.5).sin();
        Self::new(self.re.expm1() * self.im.cos() - half * half * 2.0, self.exp().im)
    }

    /// The natural logarithm.
    pub fn log(self) -> Self {
        Self::new(self.abs().log(), self.angle())
    }

    /// `log(1 + z)`, accurate near 0.
    pub fn log1p(self) -> Self {
        let plain = Self::new(self.re + 1.0, self.im).log();
        let near = (self.re * (self.re + 2.0) + self.im * self.im).log1p() * 0.5;
        Self::new(self.abs().lt(0.5).select(near, plain.re), plain.im)
    }

    /// The power. That of 0 is 1 for the exponent 0, and 0 for one with a positive real part.
    pub fn pow(self, exponent: Self) -> Self {
        let power = (exponent * self.log()).exp();
        let power = self.like(0.0).or_else(self.is_zero() & exponent.re.gt(0), power);
        self.like(1.0).or_else(exponent.is_zero(), power)
    }

    /// The power to a known real exponent, by products and roots where those do.
    pub fn powf(self, exponent: f64) -> Self {
        const MOST_BY_PRODUCTS: f64 = 64.0;
        match exponent {
            0.0 => self.like(1.0),
            0.5 => self.sqrt(),
            1.0 => self,
            -0.5 => self.sqrt().reciprocal(),
            _ if exponent.fract() != 0.0 || exponent.abs() > MOST_BY_PRODUCTS => {
                self.pow(self.like(exponent))
            }
            ..0.0 => self.powf(-exponent).reciprocal(),
            _ => {
                let root = self.powf((exponent / 2.0).floor());
                if exponent % 2.0 == 0.0 { root * root } else { root * root * self }
            }
        }
    }

    /// The hyperbolic sine.
    pub fn sinh(self) -> Self {
        let [sinh, cosh] = [UnaryOp::Sinh, UnaryOp::Cosh].map(|op| self.re.unary(op));
        Self::new(sinh * self.im.cos(), cosh * self.im.sin())
    }

    /// The hyperbolic cosine.
    pub fn cosh(self) -> Self {
        let [sinh, cosh] = [UnaryOp::Sinh, UnaryOp::Cosh].map(|op| self.re.unary(op));
        Self::new(cosh * self.im.cos(), sinh * self.im.sin())
    }

    /// The hyperbolic tangent, in a form that does not overflow.
    pub fn tanh(self) -> Self {
        let (t, u, cosh) =
            (self.re.tanh(), self.im.unary(UnaryOp::Tan), self.re.unary(UnaryOp::Cosh));
        Self::new(t * (1.0 + u * u), u / cosh / cosh).scaled(1.0 / (1.0 + t * t * u * u))
    }

    /// The sine.
    pub fn sin(self) -> Self {
        -self.times_i().sinh().times_i()
    }

    /// The cosine.
    pub fn cos(self) -> Self {
        self.times_i().cosh()
    }

    /// The tangent.
    pub fn tan(self) -> Self {
        -self.times_i().tanh().times_i()
    }

    /// The roots of `1 - z` and `1 + z`, from which Kahan's formulas lose no digits.
    fn roots_beside_one(self) -> [Self; 2] {
        [-self, self].map(|z| Self::new(z.re + 1.0, z.im).sqrt())
    }

    /// The inverse sine.
    pub fn asin(self) -> Self {
        let [below, above] = self.roots_beside_one();
        let angle = Self::new((below * above).re, self.re).angle();
        Self::new(angle, (below.conj() * above).im.unary(UnaryOp::Asinh))
    }

    /// The inverse cosine.
    pub fn acos(self) -> Self {
        let [below, above] = self.roots_beside_one();
        Self::new(Self::new(above.re, below.re).angle() * 2.0, -self.asin().im)
    }

    /// The inverse tangent.
    pub fn atan(self) -> Self {
        -self.times_i().atanh().times_i()
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(self) -> Self {
        -self.times_i().asin().times_i()
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(self) -> Self {
        let Self { re, im } = self.acos();
        self.on_own_side(Self::new(im.abs(), re))
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(self) -> Self {
        (self.log1p() - (-self).log1p()).scaled(self.re.like(0.5))
    }

    /// `1 / (1 + exp(-z))`, in a form that does not overflow.
    pub fn sigmoid(self) -> Self {
        let small = self.or_else(self.re.lt(0), -self).exp();
        small.or_else(self.re.lt(0), self.like(1.0)) / (self.like(1.0) + small)
    }
}

impl Neg for Complex<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl Sub for Complex<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
    }
}

impl Div for Complex<'_> {
    type Output = Self;

    /// Smith's method, which squares nothing. Both are first multiplied by `-i` if the divisor's
    /// imaginary part is its larger one.
    fn div(self, other: Self) -> Self {
        let is_flat = other.re.abs().ge(other.im.abs());
        let [x, y] = [self, other].map(|z| z.or_else(is_flat, -z.times_i()));
        let ratio = y.im.eq(0).select(y.im, y.im / y.re);
        let divisor = y.re + y.im * ratio;
        Self::new((x.re + x.im * ratio) / divisor, (x.im - x.re * ratio) / divisor)
    }
}
