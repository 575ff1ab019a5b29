//! Pooling over sliding windows.

use tensmith_ir::scalar::Inst;
use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Scalar, Scope, Value, arity, op};

use crate::check::Takes;
use crate::{Slide, cast, flat_offset, map, per, power, replaced};

/// A larger window skips its padding, so that its cost follows the image and not an attribute.
const MAX_UNCLIPPED_TAPS: i64 = 4096;

/// If an element is in this many windows along each axis, maxima are found one axis at a time.
const MIN_OVERLAPS: i64 = 4;

/// The windows over an image, however they are placed.
pub(crate) struct Windows<'a> {
    pub(crate) image: Value,
    /// The dims of a result with one element for each window.
    pub(crate) dims: Vec<Expr>,
    /// The most taps that a window has along each spatial axis.
    pub(crate) taps: Vec<Expr>,
    /// From a spatial axis, a window and a tap: the position, and the condition that the window has
    /// that tap. The position may lie outside the image.
    pub(crate) locate: &'a dyn Fn(usize, Expr, Expr) -> (Expr, Expr),
}

impl Windows<'_> {
    /// A tap's widened element or zero, the condition that it exists, and its index.
    fn tap<'s>(&self, k: &'s Scope<'s>, i: &[Expr], r: &[Expr]) -> (Scalar<'s>, Expr, Vec<Expr>) {
        let (at, in_window): (Vec<Expr>, Vec<Expr>) =
            r.iter().enumerate().map(|(n, &tap)| (self.locate)(n, i[2 + n], tap)).unzip();
        let at = [&i[..2], &at].concat();
        let exists = k.in_bounds(self.image, &at).and(Expr::all(in_window));
        (k.load_if(self.image, &at, exists).widen(), exists, at)
    }

    /// The widened sum of `term` over each window, whose missing elements are zero.
    pub(crate) fn sum(
        &self,
        b: &mut Builder,
        term: impl Fn(Scalar<'_>) -> Scalar<'_>,
    ) -> Result<Value> {
        b.reduce_unchecked(Reduction::Sum, &self.dims, &self.taps, |k, i, r| {
            term(self.tap(k, i, r).0)
        })
    }

    /// The widened largest element of each window, found along one axis after another. Where large
    /// windows overlap, that takes far fewer comparisons.
    fn max_by_axes(&self, b: &mut Builder) -> Result<Value> {
        (0..self.taps.len()).try_fold(self.image, |x, axis| {
            let dims = replaced(&b.dims(x)?, 2 + axis, self.dims[2 + axis]);
            b.reduce_unchecked(Reduction::Max, &dims, &self.taps[axis..=axis], |k, i, r| {
                let (position, in_window) = (self.locate)(axis, i[2 + axis], r[0]);
                let exists = position.within(k.dims(x)[2 + axis]).and(in_window);
                or_lowest(exists, k.load_if(x, &replaced(i, 2 + axis, position), exists).widen())
            })
        })
    }

    /// Each window's largest element and, if asked for, its first position in the image's plane.
    pub(crate) fn max(&self, b: &mut Builder, with_indices: bool) -> Result<Vec<Value>> {
        let (dtype, dims) = (b.dtype(self.image)?, b.dims(self.image)?);
        let largest = b.reduce_unchecked(Reduction::Max, &self.dims, &self.taps, |k, i, r| {
            let (element, exists, _) = self.tap(k, i, r);
            or_lowest(exists, element)
        })?;
        let mut results = vec![map(b, &[largest], |_, v| v[0].cast(dtype))?];
        if with_indices {
            results.push(b.reduce_unchecked(
                Reduction::Min,
                &self.dims,
                &self.taps,
                |k, i, r| {
                    let (element, exists, at) = self.tap(k, i, r);
                    let wins =
                        k.condition(exists) & (element.eq(k.load(largest, i)) | element.is_nan());
                    wins.select(k.index(flat_offset(&at[2..], &dims[2..])), i64::MAX)
                },
            )?);
        }
        Ok(results)
    }
}

fn or_lowest(exists: Expr, element: Scalar<'_>) -> Scalar<'_> {
    let (k, dtype) = (element.scope(), element.dtype());
    k.condition(exists).select(element, k.add(Inst::Const(Reduction::Max.identity(dtype)), dtype))
}

/// Declares a pool: the window's attributes, then its own, and what it gives for the windows.
macro_rules! pool {
    ($(#[$($doc:tt)*])* $op:ident = $name:literal { $($attrs:tt)* }
        fn($this:ident, $b:ident, $windows:ident, $slides:pat) $body:block) => {
        op! {
            $(#[$($doc)*])*
            pub struct $op = $name {
                /// The window's size, for each spatial axis.
                kernel: Vec<Expr>,
                /// The distance between windows.
                strides: Vec<Expr>,
                /// The distance between taps.
                dilations: Vec<Expr>,
                /// The padding before each spatial axis.
                pads_before: Vec<Expr>,
                /// The padding after each spatial axis.
                pads_after: Vec<Expr>,
                /// Whether a last window may overhang the padding, if it starts before the input ends.
                ceil_mode: bool,
                $($attrs)*
            }
        }

        impl Op for $op {
            fn define(&$this, $b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
                let [image] = arity(inputs)?;
                let Self { kernel, strides, dilations, pads_before, pads_after, .. } = $this;
                let mut dims = $b.dims(image)?;
                let slides = Slide::all($b, &dims, [kernel, strides, dilations, pads_before, pads_after])?;
                for (dim, slide) in dims[2..].iter_mut().zip(&slides) {
                    *dim = slide.count($b, $this.ceil_mode)?;
                }
                let is_huge = kernel.iter().product::<Expr>().greater(MAX_UNCLIPPED_TAPS);
                let is_huge = is_huge.is_true() || is_huge.is_unknown();
                let clips = |slide: Slide| is_huge && !$b.holds(slide.kernel.less_eq(slide.size));
                let clipped: Vec<bool> = slides.iter().copied().map(clips).collect();
                let taps = slides.iter().zip(&clipped);
                let taps = taps.map(|(slide, &clips)| if clips { slide.taps_inside() } else { slide.kernel });
                let locate = |n: usize, window, tap| match clipped[n] {
                    true => slides[n].locate_inside(window, tap),
                    false => (slides[n].position(window, tap), true.into()),
                };
                let $windows = Windows { image, dims, taps: taps.collect(), locate: &locate };
                let $slides = &slides;
                $body
            }
        }
    };
}

pool! {
    /// The largest element of each window. Padding never wins, and NaN always does.
    MaxPool = "max_pool" {
        /// Whether a second result gives each maximum's first position, as an `i64` offset into
        /// its channel's row-major plane.
        with_indices: bool,
    }
    fn(self, b, windows, slides) {
        let is_wide = |slide: &Slide| slide.kernel.greater_eq(slide.stride * MIN_OVERLAPS).is_true();
        if slides.len() > 1 && slides.iter().all(is_wide) && !self.with_indices {
            let (largest, dtype) = (windows.max_by_axes(b)?, b.dtype(windows.image)?);
            return Ok(vec![cast(b, largest, dtype)?]);
        }
        windows.max(b, self.with_indices)
    }
}

pool! {
    /// The mean of each window.
    AveragePool = "average_pool" {
        /// Whether padding counts as zeros. What overhangs the padding never counts.
        count_include_pad: bool,
        /// What to divide each sum by, in place of the number of elements.
        divisor: Option<i64>,
    }
    fn(self, b, windows, slides) {
        let dtype = Takes::Floats.check(b, &[windows.image])?;
        if self.divisor == Some(0) {
            return Err(b.invalid("the divisor must not be 0"));
        }
        let sum = windows.sum(b, |element| element)?;
        Ok(vec![b.compute_unchecked(&windows.dims, |k, i| {
            let counts = slides.iter().zip(&i[2..]).map(|(&slide, &at)| self.counted_taps(slide, at));
            per(k.load(sum, i), self.divisor.map_or_else(|| counts.product(), Expr::from)).cast(dtype)
        })?])
    }
}

impl AveragePool {
    /// How many taps of a window count along one axis; 1 for a window of nothing but padding.
    fn counted_taps(&self, slide: Slide, window: Expr) -> Expr {
        let is_unpadded = slide.before.is(0) && slide.after.is(0);
        if !self.ceil_mode && (self.count_include_pad || is_unpadded) {
            return slide.kernel;
        }
        let (low, high) = match self.count_include_pad {
            true => (-slide.before, slide.size + slide.after),
            false => (0.into(), slide.size),
        };
        let taps_below =
            |bound: Expr| (bound - slide.position(window, 0.into())).ceil_div(slide.dilation);
        (taps_below(high).minimum(slide.kernel) - taps_below(low).maximum(0)).maximum(1)
    }
}

pool! {
    /// The `p`-norm of each window.
    LpPool = "lp_pool" {
        /// The exponent, which must be positive.
        p: f64,
    }
    fn(self, b, windows, _) {
        let dtype = Takes::Floats.check(b, &[windows.image])?;
        crate::check_norm_exponent(b, self.p)?;
        let sum = windows.sum(b, |element| power(element.abs(), self.p))?;
        Ok(vec![map(b, &[sum], |_, sum| power(sum[0], 1.0 / self.p).cast(dtype))?])
    }
}
