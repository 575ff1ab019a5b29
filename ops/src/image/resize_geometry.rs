//! Where the elements of a resized axis come from.

use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Scope, Value, word_enum};

use super::taps::size_like;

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

/// How much larger an axis becomes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Scale {
    /// The ratio of the sizes.
    OfSizes,
    /// A number that is known now.
    Constant(f64),
    /// A float of rank 0.
    Computed(Value),
}

/// What [`resize`](crate::resize) does to one axis.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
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

/// One axis with all that its positions depend on.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub(super) to: ResizedAxis,
    pub(super) from: Expr,
    pub(super) coordinates: Coordinates,
    /// The dtype that positions are computed in.
    pub(super) dtype: DType,
    /// Whether to multiply by the rounded reciprocal of the scale.
    pub(super) rounds_step: bool,
}

impl Geometry {
    /// The scale, if it is a whole number that is known now and the sizes agree with it.
    pub(super) fn whole_factor(self, b: &Builder) -> Option<i64> {
        let factor = match self.to.scale {
            Scale::OfSizes if self.to.size == self.from => 1,
            Scale::OfSizes => self.to.size.exact_div(self.from)?.as_const()?,
            Scale::Constant(scale) if scale.fract() == 0.0 => scale as i64,
            _ => return None,
        };
        let agrees = factor > 0 && b.holds(self.to.size.equals(self.from * factor));
        (agrees && self.to.region.is_none()).then_some(factor)
    }

    /// The scale as a fraction in `f64`.
    pub(super) fn scale<'s>(self, k: &'s Scope<'s>) -> [Scalar<'s>; 2] {
        let one = k.constant(DType::F64, 1.0);
        let sizes = match self.to.scale {
            _ if self.rounds_step && self.coordinates == Coordinates::AlignCorners => {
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
        let unscaled = |x: Scalar<'s>| match self.rounds_step {
            true => x * (down / up).cast(self.dtype),
            false => x * down.cast(self.dtype) / up.cast(self.dtype),
        };
        let (from, to) = (size_like(i, self.from), size_like(i, self.to.size));
        let half_pixel = unscaled(i + 0.5) - 0.5;
        match (self.coordinates, self.to.region) {
            (Coordinates::HalfPixel, _) => half_pixel,
            (Coordinates::HalfPixelOrFirst, _) => to.gt(1).select(half_pixel, 0.0),
            (Coordinates::HalfPixelCentred, _) => (from - unscaled(to)) * 0.5 + half_pixel,
            (Coordinates::HalfPixelUnshifted, _) => unscaled(i + 0.5),
            (Coordinates::Asymmetric, _) => unscaled(i),
            (Coordinates::AlignCorners, Some(region)) => {
                let [start, end] = region.map(|bound| k.load(bound, &[]).cast(self.dtype));
                position_in_region(i, [start, end], self.from, self.to.size)
            }
            (Coordinates::AlignCorners, None) if self.rounds_step => unscaled(i),
            (Coordinates::AlignCorners, None) => i * (from - 1.0) / (to - 1.0).max(1),
        }
    }
}

/// The position in an axis of `size` of point `i` of `count`, spread evenly over a region whose
/// bounds are fractions of the axis. A single point lies in the middle.
pub(super) fn position_in_region<'s>(
    i: Scalar<'s>,
    [start, end]: [Scalar<'s>; 2],
    size: Expr,
    count: Expr,
) -> Scalar<'s> {
    let (last, steps) = (size_like(i, size - 1), size_like(i, count - 1));
    // Dividing first makes the last point exactly the end, which must not fall outside.
    let fraction = steps.gt(0).select(i / steps, 0.5);
    fraction.eq(1).select(end, start + fraction * (end - start)) * last
}

/// `floor(size * scale)`, with the product rounded to `f32`, as onnxruntime has it.
///
/// It is a plain expression if the scale is a constant that stands for a small fraction.
#[doc(hidden)]
pub fn scaled_size(b: &mut Builder, size: Expr, scale: Scale) -> Result<Expr> {
    let factor = match scale {
        Scale::OfSizes => return Err(b.invalid("the size cannot be found from itself")),
        Scale::Constant(scale) if scale <= 0.0 || !scale.is_finite() => {
            return Err(b.invalid(format!("a scale must be positive and finite, but is {scale}")));
        }
        Scale::Constant(scale) => match small_fraction(scale as f32) {
            Some((up, down)) => return Ok(b.simplify(size * up / down)),
            None => b.number(DType::F32, scale)?,
        },
        Scale::Computed(scale) => scale,
    };
    let scaled = b.compute(&[], |k, _| {
        let factor = k.load(factor, &[]).cast(DType::F32);
        let scaled = (size_like(factor, size) * factor).cast(DType::I64);
        factor.gt(0).select(scaled, -1)
    })?;
    let scaled = b.read_int(scaled)?;
    b.require(scaled.greater_eq(0), "a scale must be positive", &[])?;
    Ok(scaled)
}

/// The fraction whose whole multiples `scale` reaches when its products are rounded to `f32`.
fn small_fraction(scale: f32) -> Option<(i64, i64)> {
    const MAX_TERM: i64 = 256;
    (1..=MAX_TERM).find_map(|down| {
        let up = (f64::from(scale) * down as f64).round();
        let fraction = up / down as f64;
        let is_reached = f64::from(scale) >= fraction * (1.0 - f64::from(f32::EPSILON) / 4.0);
        (fraction as f32 == scale && is_reached && up <= MAX_TERM as f64)
            .then_some((up as i64, down))
    })
}
