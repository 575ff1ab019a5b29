//! Regions of interest whose bins are made of whole elements.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, op};

use super::roi::{Channels, Regions, largest, round_half_away};
use super::taps::size_like;
use crate::check::{Takes, positive};

op! {
    /// The largest element in each bin of boxes that are rounded to whole elements, or 0 if it has
    /// none. Inputs and result are those of [`RoiAlign`](crate::RoiAlign).
    pub struct MaxRoiPool = "max_roi_pool" {
        /// The number of bins down a box.
        height: Expr,
        /// The number of bins across a box.
        width: Expr,
        /// The factor from the boxes' coordinates to the images'.
        scale: f64,
    }
}

impl Op for MaxRoiPool {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        Ok(vec![self.pool(b, inputs, Channels::Shared)?])
    }
}

impl MaxRoiPool {
    /// **Unstable.** R-FCN's position-sensitive pool on these bins: means, with channels as in
    /// [`RoiAlign::by_position`](crate::RoiAlign::by_position). It leaves out the last row and
    /// column of each box, and of the images.
    pub fn means_by_position(&self, b: &mut Builder, inputs: &[Value]) -> Result<Value> {
        self.pool(b, inputs, Channels::ByPosition)
    }

    fn pool(&self, b: &mut Builder, inputs: &[Value], channels: Channels) -> Result<Value> {
        let takes_max = channels == Channels::Shared;
        let Regions { x, boxes, images, dims, count } = Regions::new(b, inputs)?;
        let dtype = Takes::Floats.check(b, &[x, boxes])?;
        positive(b, "the number of bins", &[self.height, self.width])?;
        let [tops, heights] = self.bins(b, boxes, 1, self.height, dims[2], takes_max)?;
        let [lefts, widths] = self.bins(b, boxes, 0, self.width, dims[3], takes_max)?;
        let extents = [largest(b, heights)?, largest(b, widths)?];
        let result = channels.result(b, [count, dims[1], self.height, self.width])?;
        let (kind, idle) =
            if takes_max { (Reduction::Max, f64::NEG_INFINITY) } else { (Reduction::Sum, 0.0) };
        let pooled = b.reduce_unchecked(kind, &result, &extents, |k, i, r| {
            let image = k.checked_index(k.load(images, &i[..1]), dims[0]);
            let (row, column) = ([i[0], i[2]], [i[0], i[3]]);
            let top = k.unchecked_index(k.load(tops, &row));
            let left = k.unchecked_index(k.load(lefts, &column));
            let at = [image, channels.read(i, &result), top + r[0], left + r[1]];
            let is_in_bin =
                k.index(r[0]).lt(k.load(heights, &row)) & k.index(r[1]).lt(k.load(widths, &column));
            is_in_bin.select(k.load_or_zero(x, &at).widen(), idle)
        })?;
        b.compute_unchecked(&result, |k, i| {
            let area = k.load(heights, &[i[0], i[2]]) * k.load(widths, &[i[0], i[3]]);
            let pooled = k.load(pooled, i);
            let value = if takes_max { pooled } else { pooled / area.cast(pooled.dtype()) };
            area.gt(0).select(value, 0.0).cast(dtype)
        })
    }

    /// The first element and the length of each bin of each box, along the axis in `column`.
    fn bins(
        &self,
        b: &mut Builder,
        boxes: Value,
        column: usize,
        bins: Expr,
        size: Expr,
        includes_end: bool,
    ) -> Result<[Value; 2]> {
        let dims = [b.dims(boxes)?[0], bins];
        let (last, limit) = if includes_end { (1.0, size) } else { (0.0, size - 1) };
        let bounds = b.compute_unchecked(&[dims[0], bins, 2.into()], |k, i| {
            let [start, end] = [column, column + 2].map(|corner| {
                round_half_away(k.load(boxes, &[i[0], corner.into()]).widen() * self.scale)
            });
            let bin = (end - start + last).max(1) / size_like(start, bins);
            let offset = size_like(bin, i[1] + i[2]) * bin;
            let offset = k.condition(i[2].equals(0)).select(offset.floor(), offset.ceil());
            (start + offset).cast(DType::I64).min(k.index(limit)).max(0)
        })?;
        let bound = |i: &[Expr], which: usize| [i[0], i[1], which.into()];
        Ok([
            b.compute_unchecked(&dims, |k, i| k.load(bounds, &bound(i, 0)))?,
            b.compute_unchecked(&dims, |k, i| {
                (k.load(bounds, &bound(i, 1)) - k.load(bounds, &bound(i, 0))).max(0)
            })?,
        ])
    }
}
