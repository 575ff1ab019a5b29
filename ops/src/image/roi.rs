//! Regions of interest, each brought to one fixed size.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Scalar, Scope, Value, arity, op};

use super::resize_geometry::position_in_region;
use super::taps::{Taps, is_inside, size_like, sum_taps, tap_position, weighted};
use crate::check::{Takes, dims_of_rank, divided, positive, same_dims};
use crate::{Filter, cast, flat_offset, unfused};

/// The most samples along one side of a bin.
const MAX_SAMPLES: i64 = 4096;

op! {
    /// Pools bilinear samples from the bins of boxes, giving `[boxes, c, height, width]`.
    ///
    /// The inputs are images `[n, c, h, w]`, boxes `[boxes, 4]` as `x1, y1, x2, y2`, and the number
    /// of each box's image.
    pub struct RoiAlign = "roi_align" {
        /// The number of bins down a box.
        height: Expr,
        /// The number of bins across a box.
        width: Expr,
        /// The factor from the boxes' coordinates to the images'.
        scale: f64,
        /// The samples along each side of a bin, or 0 for one to an element.
        samples: usize,
        /// Whether elements lie at half coordinates. If not, a box is at least one element wide.
        half_pixel: bool,
        /// Whether a bin gives the largest weighted element of any sample, and not their mean.
        takes_max: bool,
    }
}

impl Op for RoiAlign {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        Ok(vec![self.pool(b, inputs, Channels::Shared)?])
    }
}

impl RoiAlign {
    /// **Unstable.** The position-sensitive form, in which each bin reads channels of its own. Gives
    /// `[boxes, c / (height * width), height, width]`.
    pub fn by_position(&self, b: &mut Builder, inputs: &[Value]) -> Result<Value> {
        self.pool(b, inputs, Channels::ByPosition)
    }

    fn pool(&self, b: &mut Builder, inputs: &[Value], channels: Channels) -> Result<Value> {
        let Regions { x, boxes, images, dims, count } = Regions::new(b, inputs)?;
        let dtype = Takes::Floats.check(b, &[x, boxes])?;
        positive(b, "the number of bins", &[self.height, self.width])?;
        let down = self.side(b, boxes, 1, self.height, dims[2])?;
        let across = self.side(b, boxes, 0, self.width, dims[3])?;
        let result = channels.result(b, [count, dims[1], self.height, self.width])?;
        let extents = [down.most, across.most, 2.into(), 2.into()];
        let kind = if self.takes_max { Reduction::Max } else { Reduction::Sum };
        let pooled = b.reduce_unchecked(kind, &result, &extents, |k, i, r| {
            let image = k.checked_index(k.load(images, &i[..1]), dims[0]);
            let taps = [
                down.taps.get(k, &[i[0], i[2], r[0]], r[2]),
                across.taps.get(k, &[i[0], i[3], r[1]], r[3]),
            ];
            let term = weighted(k, x, [&[image, channels.read(i, &result)], &[]], taps);
            let is_taken = k.index(r[0]).lt(k.load(down.samples, &i[..1]))
                & k.index(r[1]).lt(k.load(across.samples, &i[..1]));
            is_taken.select(term, term.dtype().decode(kind.identity(term.dtype())))
        })?;
        b.compute_unchecked(&result, |k, i| {
            let pooled = k.load(pooled, i);
            let samples = k.load(down.samples, &i[..1]) * k.load(across.samples, &i[..1]);
            let value = if self.takes_max { pooled } else { pooled / samples.cast(pooled.dtype()) };
            samples.gt(0).select(value, 0.0).cast(dtype)
        })
    }
}

/// How the boxes are sampled along one axis.
struct Side {
    /// The samples in a bin of each box.
    samples: Value,
    /// The largest of `samples`.
    most: Expr,
    /// For the points `[boxes, bins, most]`.
    taps: Taps,
}

impl RoiAlign {
    /// Where box `n` starts along the axis in `column`, and the length of one of its bins.
    fn bin<'s>(
        &self,
        k: &'s Scope<'s>,
        boxes: Value,
        at: [Expr; 2],
        bins: Expr,
    ) -> [Scalar<'s>; 2] {
        let shift = if self.half_pixel { 0.5 } else { 0.0 };
        let [start, end] = [0, 2]
            .map(|corner| k.load(boxes, &[at[0], at[1] + corner]).widen() * self.scale - shift);
        let length = if self.half_pixel { end - start } else { (end - start).max(1) };
        [start, length / size_like(length, bins)]
    }

    fn side(
        &self,
        b: &mut Builder,
        boxes: Value,
        column: usize,
        bins: Expr,
        size: Expr,
    ) -> Result<Side> {
        let (count, column) = (b.dims(boxes)?[0], Expr::from(column));
        let samples = b.compute_unchecked(&[count], |k, i| match self.samples {
            0 => self.bin(k, boxes, [i[0], column], bins)[1].ceil().cast(DType::I64).max(0),
            fixed => k.index(fixed),
        })?;
        let most = if self.samples == 0 { largest(b, samples)? } else { self.samples.into() };
        let message = format!("a bin needs {{}} samples along a side, more than {MAX_SAMPLES}");
        b.require(most.less_eq(MAX_SAMPLES), &message, &[most])?;
        let taps = Taps::new(b, &[count, bins, most], 2.into(), size, |k, i, tap| {
            let [start, bin] = self.bin(k, boxes, [i[0], column], bins);
            let samples = k.load(samples, &i[..1]).cast(bin.dtype());
            let position = start
                + unfused(size_like(bin, i[1]) * bin)
                + (size_like(bin, i[2]) + 0.5) * bin / samples;
            let is_near = position.ge(-1) & position.le(size_like(bin, size));
            let position = position.min(size_like(bin, size - 1)).max(0);
            let at = tap_position(position, tap, 2.into());
            (at, is_near.select(Filter::Linear.weight(at - position, 0.0), 0.0))
        })?;
        Ok(Side { samples, most, taps })
    }
}

op! {
    /// Resizes boxes with their corners aligned, giving floats `[boxes, c, height, width]`.
    ///
    /// The inputs are those of [`RoiAlign`], but a box is `y1, x1, y2, x2`, in fractions of the
    /// image. The result has the boxes' dtype.
    pub struct CropAndResize = "crop_and_resize" {
        /// The result's height.
        height: Expr,
        /// The result's width.
        width: Expr,
        /// Whether to take the nearest element, and not to interpolate linearly.
        nearest: bool,
        /// The value outside the image.
        extrapolation: f64,
    }
}

impl Op for CropAndResize {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let Regions { x, boxes, images, dims, count } = Regions::new(b, inputs)?;
        Takes::Numbers.check(b, &[x])?;
        let dtype = Takes::Floats.check(b, &[boxes])?;
        let filter = if self.nearest { Filter::Nearest } else { Filter::Linear };
        let width = Expr::from(filter.width());
        let mut sides = Vec::new();
        for (column, length) in [self.height, self.width].into_iter().enumerate() {
            let size = dims[column + 2];
            let positions = b.compute_unchecked(&[count, length], |k, i| {
                let [start, end] =
                    [column, column + 2].map(|at| k.load(boxes, &[i[0], at.into()]).widen());
                let [at, last, steps] = [i[1], size - 1, length - 1].map(|e| size_like(start, e));
                position_in_region([start, end], at * ((end - start) * last / steps), size, length)
            })?;
            let taps = Taps::new(b, &[count, length], width, size, |k, i, tap| {
                let position = k.load(positions, i);
                let at = if self.nearest {
                    round_half_away(position)
                } else {
                    tap_position(position, tap, width)
                };
                (at, filter.weight(at - position, 0.0))
            })?;
            sides.push((positions, taps));
        }
        let result = [count, dims[1], self.height, self.width];
        let sampled = sum_taps(b, &result, &[width; 2], |k, i, r| {
            let image = k.checked_index(k.load(images, &i[..1]), dims[0]);
            let taps = [0, 1].map(|n| sides[n].1.get(k, &[i[0], i[n + 2]], r[n]));
            weighted(k, x, [&[image, i[1]], &[]], taps)
        })?;
        let cropped = b.compute_unchecked(&result, |k, i| {
            let inside = |n: usize| is_inside(k.load(sides[n].0, &[i[0], i[n + 2]]), dims[n + 2]);
            (inside(0) & inside(1)).select(k.load(sampled, i), self.extrapolation)
        })?;
        Ok(vec![cast(b, cropped, dtype)?])
    }
}

/// Which channels the bins of a box read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channels {
    Shared,
    /// A channel of the result has one of the images' for each bin.
    ByPosition,
}

impl Channels {
    /// The result's dims, given those that it has if the channels are shared.
    pub fn result(self, b: &mut Builder, mut dims: [Expr; 4]) -> Result<[Expr; 4]> {
        if self == Self::ByPosition {
            dims[1] = divided(b, "the number of channels", dims[1], dims[2] * dims[3])?;
        }
        Ok(dims)
    }

    /// The channel that the result's element at `index` reads.
    pub fn read(self, index: &[Expr], result: &[Expr]) -> Expr {
        if self == Self::Shared { index[1] } else { flat_offset(&index[1..], &result[1..]) }
    }
}

/// The inputs of an operator on boxes, with their sizes checked.
pub(super) struct Regions {
    pub x: Value,
    pub boxes: Value,
    pub images: Value,
    pub dims: Vec<Expr>,
    pub count: Expr,
}

impl Regions {
    pub fn new(b: &mut Builder, inputs: &[Value]) -> Result<Self> {
        let [x, boxes, images] = arity(inputs)?;
        Takes::Integers.check(b, &[images])?;
        let dims = dims_of_rank(b, "the images", x, 4)?;
        let count = dims_of_rank(b, "the boxes' image numbers", images, 1)?[0];
        let what = "the dims of the boxes and those that their image numbers imply";
        same_dims(b, what, &b.dims(boxes)?, &[count, 4.into()])?;
        Ok(Self { x, boxes, images, dims, count })
    }
}

/// The largest of some counts, or 0, as a size.
pub(crate) fn largest(b: &mut Builder, counts: Value) -> Result<Expr> {
    let most =
        b.reduce_unchecked(Reduction::Max, &[], &b.dims(counts)?, |k, _, r| k.load(counts, r))?;
    let most = b.compute_unchecked(&[], |k, _| k.load(most, &[]).max(0))?;
    b.read_int(most)
}

/// C's `round`. Adding a half would itself round.
pub(super) fn round_half_away(x: Scalar<'_>) -> Scalar<'_> {
    x.trunc() + ((x - x.trunc()) * 2.0).trunc()
}
