//! Where the elements of a resized axis come from.

use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Scope, Value, word_enum};

use super::taps::size_like;
use crate::unfused;

word_enum! {
    /// The position in the input of the result's element `i`.
    pub enum Coordinates {
        /// `(i + 0.5) / scale - 0.5`.
        HalfPixel = "half_pixel",
        /// As `HalfPixel`, but 0 if the result has one element.
        HalfPixelOrFirst = "half_pixel_or_first",
        /// As `HalfPixel`, centred on the input where rounding the result's size lost a part.
        HalfPixelCentred = "half_pixel_centred",
        /// `(i + 0.5) / scale`.
        HalfPixelUnshifted = "half_pixel_unshifted",
        /// `i / scale`.
        Asymmetric = "asymmetric",
        /// The first and last elements coincide with those of the input, or of its region.
        AlignCorners = "align_corners",
    }
}

/// **Unstable.** How a framework computes positions. Its rounding decides which element is nearest
/// at a tie, and along a long axis it shows in interpolated values too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// It divides by the scale in `f32`, as onnxruntime does.
    Dividing,
    /// It multiplies by the scale's reciprocal in this dtype, as PyTorch and TensorFlow do.
    Stepping(DType),
}

/// **Unstable.** How much larger an axis becomes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scale {
    /// The ratio of the sizes.
    OfSizes,
    /// A number that is known now.
    Constant(f64),
    /// A float of rank 0.
    Computed(Value),
}

/// **Unstable.** What [`resize`](crate::resize) does to one axis.
#[derive(Clone, Copy, Debug)]
pub struct ResizedAxis {
    /// The axis.
    pub axis: usize,
    /// Its size in the result.
    pub size: Expr,
    /// The scale that positions are found by.
    pub scale: Scale,
    /// With [`Coordinates::AlignCorners`], the start and end of the part that is resized: floats of
    /// rank 0 that are 0 at the first element and 1 at the last.
    pub region: Option<[Value; 2]>,
}

impl ResizedAxis {
    /// The scale, if it is a whole number that is known now and leads from a size of `from` here.
    pub(super) fn whole_factor(self, b: &Builder, from: Expr) -> Option<i64> {
        let factor = match self.scale {
            Scale::OfSizes if self.size == from => 1,
            Scale::OfSizes => self.size.exact_div(from)?.as_const()?,
            Scale::Constant(scale) if scale.fract() == 0.0 => scale as i64,
            _ => return None,
        };
        let agrees = factor > 0 && b.holds(self.size.equals(from * factor));
        (agrees && self.region.is_none()).then_some(factor)
    }
}

/// One axis with all that its positions depend on.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub(super) to: ResizedAxis,
    pub(super) from: Expr,
    pub(super) coordinates: Coordinates,
    /// The dtype that positions are computed in.
    pub(super) dtype: DType,
    pub(super) arithmetic: Arithmetic,
}

impl Geometry {
    /// The scale as a fraction in `f64`.
    pub(super) fn scale<'s>(self, k: &'s Scope<'s>) -> [Scalar<'s>; 2] {
        let one = k.constant(DType::F64, 1.0);
        let sizes = match self.to.scale {
            _ if self.arithmetic != Arithmetic::Dividing
                && self.coordinates == Coordinates::AlignCorners =>
            {
                [(self.to.size - 1).maximum(1), (self.from - 1) * self.to.size.greater(1)]
            }
            Scale::OfSizes => [self.to.size, self.from],
            Scale::Constant(scale) => return [one.like(scale), one],
            Scale::Computed(scale) => return [k.load(scale, &[]).cast(DType::F64), one],
        };
        sizes.map(|size| size_like(one, size))
    }

    /// The position in the input of the result's element `i`.
    pub(super) fn position<'s>(self, k: &'s Scope<'s>, i: Expr) -> Scalar<'s> {
        let i = k.index(i).cast(self.dtype);
        let [up, down] = self.scale(k);
        let (scale, step) = ((up / down).cast(self.dtype), (down / up).cast(self.dtype));
        let divides = self.arithmetic == Arithmetic::Dividing;
        let unscaled = |x: Scalar<'s>| if divides { x / scale } else { x * step };
        let half_pixel = unfused(unscaled(i + 0.5)) - 0.5;
        let (from, to) = (size_like(i, self.from), size_like(i, self.to.size));
        match (self.coordinates, self.to.region) {
            (Coordinates::HalfPixel, _) => half_pixel,
            (Coordinates::HalfPixelOrFirst, _) => to.gt(1).select(half_pixel, 0.0),
            (Coordinates::HalfPixelCentred, _) => {
                let offset = from * 0.5 * (1.0 - to / (scale * from));
                let [offset, i, scale] = [offset, i, scale].map(|x| x.cast(DType::F64));
                (offset + (i + 0.5) / scale - 0.5).cast(self.dtype)
            }
            // An axis that is not scaled is left alone.
            (Coordinates::HalfPixelUnshifted, _) => scale.eq(1).select(i, unscaled(i + 0.5)),
            (Coordinates::Asymmetric, _) => unscaled(i),
            (Coordinates::AlignCorners, Some(region)) => {
                let [start, end] = region.map(|bound| k.load(bound, &[]).cast(self.dtype));
                let offset = i * (end - start) * (from - 1.0) / (to - 1.0);
                position_in_region([start, end], offset, self.from, self.to.size)
            }
            (Coordinates::AlignCorners, None) if divides => i * (from - 1.0) / (to - 1.0).max(1),
            (Coordinates::AlignCorners, None) => unscaled(i),
        }
    }
}

/// The position in an axis of `size` of a point that lies `offset` into a region, whose bounds are
/// fractions of the axis. If the `count` of points is 1, it lies in the middle.
///
/// Rounding can put the last point outside the axis, and does so in the frameworks too.
pub(super) fn position_in_region<'s>(
    [start, end]: [Scalar<'s>; 2],
    offset: Scalar<'s>,
    size: Expr,
    count: Expr,
) -> Scalar<'s> {
    let last = size_like(start, size - 1);
    let is_spread = start.scope().condition(count.greater(1));
    is_spread.select(unfused(start * last) + unfused(offset), (start + end) * 0.5 * last)
}

/// `floor(size * scale)`, with the product rounded to `dtype`.
///
/// It is a plain expression if the scale is a constant with few binary digits, which never rounds.
#[doc(hidden)]
pub fn scaled_size(b: &mut Builder, size: Expr, scale: Scale, dtype: DType) -> Result<Expr> {
    const DENOMINATOR: i64 = 256;
    let factor = match scale {
        Scale::OfSizes => return Err(b.invalid("the size cannot be found from itself")),
        Scale::Constant(scale) if scale <= 0.0 || !scale.is_finite() => {
            return Err(b.invalid(format!("a scale must be positive and finite, but is {scale}")));
        }
        Scale::Constant(scale) => match scale * DENOMINATOR as f64 {
            parts if parts.fract() == 0.0 && parts <= f64::from(u32::MAX) => {
                return Ok(b.simplify(size * parts as i64 / DENOMINATOR));
            }
            _ => b.number(dtype, scale)?,
        },
        Scale::Computed(scale) => scale,
    };
    let scaled = b.compute_unchecked(&[], |k, _| {
        let factor = k.load(factor, &[]).cast(dtype);
        let scaled = (size_like(factor, size) * factor).cast(DType::I64);
        factor.gt(0).select(scaled, -1)
    })?;
    let scaled = b.read_int(scaled)?;
    b.require(scaled.greater_eq(0), "a scale must be positive", &[])?;
    Ok(scaled)
}
