//! Sampling an image at positions that a tensor lists.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, Expr, Op, Result, Scalar, Value, arity, op, word_enum};

use super::taps::{Indices, Taps, is_inside, size_like, sum_taps, tap_position, weighted};
use crate::check::{Takes, dims_of_rank, dims_with_axis, same_dims, same_size};
use crate::{Filter, cast, unfused};

const CUBIC_SLOPE: f64 = -0.75;

word_enum! {
    /// What lies outside a sampled image.
    pub enum GridPadding {
        Zeros = "zeros",
        /// The closest element.
        Border = "border",
        /// The image, mirrored at -1 and 1 again and again.
        Reflection = "reflection",
    }
}

op! {
    /// Samples `[n, c, spatial..]` at a grid of `[n, points.., axes]`, giving `[n, c, points..]`.
    ///
    /// A point's coordinates run from -1 to 1, and the last axis's comes first. The nearest element
    /// is found by rounding to even. Interpolated integers are truncated.
    pub struct GridSample = "grid_sample" {
        /// How a value between elements is found.
        filter: Filter,
        /// What lies outside the image.
        padding: GridPadding,
        /// Whether -1 and 1 are the centres of the outer elements. Else they are their outer edges.
        align_corners: bool,
        /// Whether a point is moved into the image before its taps are found, as well as each tap.
        pads_points: bool,
    }
}

impl Op for GridSample {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        Ok(vec![self.sample(b, arity(inputs)?, false)?])
    }
}

impl GridSample {
    /// The operator's result. `is_fused` rounds a point's position once, as PyTorch does in 2-D.
    #[doc(hidden)]
    pub fn sample(&self, b: &mut Builder, [x, grid]: [Value; 2], is_fused: bool) -> Result<Value> {
        Takes::Floats.check(b, &[grid])?;
        let (dtype, dims) = (b.dtype(x)?, dims_with_axis(b, x, 2)?);
        let (sizes, grid_dims) = (&dims[2..], dims_of_rank(b, "the grid", grid, dims.len())?);
        let (points, depth) = grid_dims.split_at(dims.len() - 1);
        same_size(b, "the batches of the image and the grid", dims[0], points[0])?;
        same_size(b, "the grid's last dim and the spatial rank", depth[0], sizes.len().into())?;
        let result = [&dims[..2], &points[1..]].concat();
        let point = |i: &[Expr]| [&i[..1], &i[2..]].concat();
        let mut positions = Vec::new();
        for (axis, &size) in sizes.iter().enumerate() {
            let column = Expr::from(sizes.len() - 1 - axis);
            let position = b.compute_unchecked(points, |k, i| {
                self.position(k.load(grid, &[i, &[column]].concat()).widen(), size, is_fused)
            })?;
            positions.push((position, size));
        }
        if self.filter == Filter::Nearest {
            let listed = positions.iter().map(|&(position, size)| {
                Indices::new(b, points, size, |k, i| self.pad(k.load(position, i).round(), size))
            });
            let indices = listed.collect::<Result<Vec<_>>>()?;
            return b.compute_unchecked(&result, |k, i| {
                let at: Vec<Expr> = indices.iter().map(|axis| axis.get(k, &point(i))).collect();
                let element = k.load(x, &[&i[..2], &at].concat());
                positions.iter().fold(element, |element, &(position, size)| {
                    self.or_zero(element, k.load(position, &point(i)).round(), size)
                })
            });
        }
        Takes::Numbers.check(b, &[x])?;
        let wide = compute_type(if dtype.is_float() { dtype } else { b.dtype(grid)? });
        let count = Expr::from(self.filter.width());
        let listed = positions.iter().map(|&(position, size)| {
            Taps::new(b, points, count, size, |k, i, tap| {
                let position = k.load(position, i);
                let at = tap_position(position, tap, count);
                let weight = self.filter.weight(at - position, CUBIC_SLOPE).cast(wide);
                (self.pad(at, size), self.or_zero(weight, at, size))
            })
        });
        let taps = listed.collect::<Result<Vec<_>>>()?;
        let sum = sum_taps(b, &result, &vec![count; sizes.len()], |k, i, r| {
            let taps = taps.iter().zip(r).map(|(axis, &tap)| axis.get(k, &point(i), tap));
            weighted(k, x, [&i[..2], &[]], taps)
        })?;
        cast(b, sum, dtype)
    }

    /// A coordinate in elements.
    fn position<'s>(&self, coordinate: Scalar<'s>, size: Expr, is_fused: bool) -> Scalar<'s> {
        // Far enough to be outside any image, and near enough for its taps to be distinct.
        const FAR: f64 = (1 << 22) as f64;
        let length = size_like(coordinate, size);
        let position = match self.align_corners {
            true => (coordinate + 1.0) * 0.5 * (length - 1.0),
            false if is_fused => (coordinate + 1.0).mul_add(length * 0.5, -0.5),
            false => (unfused((coordinate + 1.0) * length) - 1.0) * 0.5,
        };
        let position = position.max(-FAR).min(length + FAR);
        if self.pads_points { self.pad(position, size) } else { position }
    }

    /// The position in the image that stands for one which may be outside.
    fn pad<'s>(&self, position: Scalar<'s>, size: Expr) -> Scalar<'s> {
        let last = size_like(position, size - 1);
        let inside = match self.padding {
            GridPadding::Zeros => return position,
            GridPadding::Border => position,
            GridPadding::Reflection => {
                let margin = if self.align_corners { 0.0 } else { 0.5 };
                let (span, distance) = ((last + 2.0 * margin).max(1), (position + margin).abs());
                let phase = distance - (distance / (span * 2.0)).floor() * span * 2.0;
                phase.min(span * 2.0 - phase) - margin
            }
        };
        inside.min(last).max(0)
    }

    fn or_zero<'s>(&self, value: Scalar<'s>, position: Scalar<'s>, size: Expr) -> Scalar<'s> {
        match self.padding {
            GridPadding::Zeros => is_inside(position, size).select(value, 0),
            _ => value,
        }
    }
}

op! {
    /// The grid for [`GridSample`] that applies the affine maps `[n, axes, axes + 1]`.
    pub struct AffineGrid = "affine_grid" {
        /// The grid's spatial dims.
        sizes: Vec<Expr>,
        /// As in [`GridSample`].
        align_corners: bool,
    }
}

impl Op for AffineGrid {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [maps] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let (dims, rank) = (dims_of_rank(b, "the maps", maps, 3)?, self.sizes.len());
        let expected = [rank.into(), (rank + 1).into()];
        same_dims(b, "the dims of a map and those that the grid needs", &dims[1..], &expected)?;
        let grid = [&dims[..1], &self.sizes, &[rank.into()]].concat();
        Ok(vec![b.compute_unchecked(&grid, |k, i| {
            let entry = |column: usize| k.load(maps, &[i[0], i[rank + 1], column.into()]).widen();
            let add_term = |sum, column: usize| {
                let axis = rank - 1 - column;
                self.coordinate(sum, i[axis + 1], self.sizes[axis]).mul_add(entry(column), sum)
            };
            ((0..rank).fold(entry(rank).like(0.0), add_term) + entry(rank)).cast(dtype)
        })?])
    }
}

impl AffineGrid {
    /// Where point `i` of `size` lies between -1 and 1, in the dtype of `like`. It is rounded as in
    /// PyTorch, since halving an image puts every point on a tie between two elements.
    fn coordinate<'s>(&self, like: Scalar<'s>, i: Expr, size: Expr) -> Scalar<'s> {
        let (k, last) = (like.scope(), size_like(like, size - 1));
        let from_end = |steps: Expr| (2.0 / last).mul_add(size_like(like, steps), -1.0);
        let even = k.condition(i.less(size / 2)).select(from_end(i), 0.0 - from_end(size - 1 - i));
        let centre = if self.align_corners { even } else { even * last / size_like(like, size) };
        k.condition(size.greater(1)).select(centre, 0.0)
    }
}
