//! Resizing, one axis after another.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Value, word_enum};

use super::resize_geometry::Geometry;
use super::taps::{Taps, is_inside, size_like, sum_taps, tap_position, weighted};
use crate::check::{Takes, dims_of_rank, dims_with_axis};
use crate::{
    Arithmetic, Coordinates, Filter, ResizedAxis, Scale, cast, map, replaced, resize_by_copying,
};

word_enum! {
    /// Which element is nearest to a position.
    pub enum NearestRounding {
        Floor = "floor",
        Ceil = "ceil",
        /// The closer one, or the lower of two.
        HalfDown = "half_down",
        /// The closer one, or the higher of two.
        HalfUp = "half_up",
        /// `Ceil` along an axis that shrinks, and else `Floor`.
        CeilIfShrinking = "ceil_if_shrinking",
    }
}

/// **Unstable.** How [`resize`] finds its elements. Start from [`Interpolation::new`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Interpolation {
    /// How a value between elements is found.
    pub filter: Filter,
    /// Where each element comes from.
    pub coordinates: Coordinates,
    /// For [`Filter::Nearest`]; `Floor` at first.
    pub rounding: NearestRounding,
    /// For [`Filter::Cubic`], its slope at a distance of 1; -0.75 at first.
    pub cubic_slope: f64,
    /// Whether the filter widens along an axis that shrinks, to cover all of the input.
    pub antialias: bool,
    /// Whether taps outside the input are dropped and the rest weigh more. Else they read the edge.
    pub excludes_outside: bool,
    /// The value where a region leaves the input; 0 at first.
    pub extrapolation: f64,
    /// How positions are computed; `Dividing` at first.
    pub arithmetic: Arithmetic,
    /// How far from halfway between two elements a position still counts as a tie; 0 at first.
    pub tie_margin: f64,
    /// If given, interpolated positions are rounded to this many parts of an element.
    pub position_parts: Option<f64>,
}

impl Interpolation {
    /// The plainest use of this filter at these coordinates.
    pub fn new(filter: Filter, coordinates: Coordinates) -> Self {
        Self {
            filter,
            coordinates,
            rounding: NearestRounding::Floor,
            cubic_slope: -0.75,
            antialias: false,
            excludes_outside: false,
            extrapolation: 0.0,
            arithmetic: Arithmetic::Dividing,
            tie_margin: 0.0,
            position_parts: None,
        }
    }
}

/// **Unstable.** `x` with new sizes along some axes. Interpolated integers round to nearest and
/// saturate.
pub fn resize(
    b: &mut Builder,
    x: Value,
    how: &Interpolation,
    axes: &[ResizedAxis],
) -> Result<Value> {
    let mut geometries: Vec<Geometry> = Vec::new();
    for &to in axes {
        if geometries.iter().any(|earlier| earlier.to.axis == to.axis) {
            return Err(b.invalid(format!("axis {} is named twice", to.axis)));
        }
        geometries.push(how.geometry(b, x, to)?);
    }
    geometries.retain(|axis| axis.to.whole_factor(b, axis.from) != Some(1));
    // The last axis needs gathers, so it is done while the image is smallest. One that is brought
    // to a fixed size mostly shrinks.
    let shrinks = |axis: &Geometry| match (axis.from.as_const(), axis.to.scale) {
        (None, Scale::Constant(scale)) => scale < 1.0,
        (None, _) if how.antialias || axis.to.size.as_const().is_some() => true,
        _ => b.holds(axis.to.size.less(axis.from)),
    };
    geometries.sort_by_key(|axis| std::cmp::Reverse(axis.to.axis));
    if geometries.iter().all(shrinks) {
        geometries.reverse();
        // A batch that is given its size mostly has it already.
        geometries.sort_by_key(|axis| axis.to.axis == 0 && axis.to.size.is(1));
    }
    let mut y = match how.filter {
        Filter::Nearest => how.pick_nearest(b, x, &geometries)?,
        _ if geometries.is_empty() => x,
        _ => how.interpolate(b, x, &geometries)?,
    };
    for axis in geometries.iter().filter(|axis| axis.to.region.is_some()) {
        let inside = b.compute_unchecked(&[axis.to.size], |k, i| {
            is_inside(axis.position(k, i[0]), axis.from)
        })?;
        y = b.compute_unchecked(&b.dims(y)?, |k, i| {
            k.load(inside, &[i[axis.to.axis]]).select(k.load(y, i), how.extrapolation)
        })?;
    }
    Ok(y)
}

impl Interpolation {
    fn geometry(&self, b: &mut Builder, x: Value, to: ResizedAxis) -> Result<Geometry> {
        let from = dims_with_axis(b, x, to.axis)?[to.axis];
        b.require(to.size.greater_eq(0), "a size is negative: {}", &[to.size])?;
        if to.region.is_some() && self.coordinates != Coordinates::AlignCorners {
            return Err(b.invalid("a region can only be resized with its corners aligned"));
        }
        let computed = if let Scale::Computed(scale) = to.scale { Some(scale) } else { None };
        for number in to.region.into_iter().flatten().chain(computed) {
            Takes::Floats.check(b, &[number])?;
            dims_of_rank(b, "a scale or a region's bound", number, 0)?;
        }
        let dtype = match self.arithmetic {
            Arithmetic::Stepping(dtype) => dtype,
            _ if self.filter != Filter::Nearest && b.dtype(x)? == DType::F64 => DType::F64,
            Arithmetic::Dividing => DType::F32,
        };
        if !matches!(dtype, DType::F32 | DType::F64) {
            return Err(b.invalid(format!("positions cannot be computed in {dtype}")));
        }
        let to = ResizedAxis { size: b.simplify(to.size), ..to };
        Ok(Geometry { to, from, coordinates: self.coordinates, dtype, arithmetic: self.arithmetic })
    }

    /// Whether enlarging by a whole factor repeats each element that many times.
    fn repeats_evenly(&self) -> bool {
        use NearestRounding::{CeilIfShrinking, Floor, HalfDown, HalfUp};
        match self.coordinates {
            Coordinates::AlignCorners => false,
            Coordinates::Asymmetric | Coordinates::HalfPixelUnshifted => {
                matches!(self.rounding, Floor | CeilIfShrinking)
            }
            _ => matches!(self.rounding, HalfDown | HalfUp),
        }
    }

    fn pick_nearest(&self, b: &mut Builder, x: Value, axes: &[Geometry]) -> Result<Value> {
        let resized: Vec<ResizedAxis> = axes.iter().map(|axis| axis.to).collect();
        resize_by_copying(b, x, &resized, self.repeats_evenly(), |k, n, i| {
            let [up, down] = axes[n].scale(k);
            self.round(axes[n].position(k, i), up.lt(down))
        })
    }

    fn round<'s>(&self, position: Scalar<'s>, shrinks: Scalar<'s>) -> Scalar<'s> {
        let (below, above) = (position.floor(), position.ceil());
        let past_half = position - below - 0.5;
        match self.rounding {
            NearestRounding::Floor => below,
            NearestRounding::Ceil => above,
            NearestRounding::HalfDown => past_half.le(self.tie_margin).select(below, above),
            NearestRounding::HalfUp => past_half.lt(-self.tie_margin).select(below, above),
            NearestRounding::CeilIfShrinking => shrinks.select(above, below),
        }
    }

    fn interpolate(&self, b: &mut Builder, x: Value, axes: &[Geometry]) -> Result<Value> {
        let dtype = Takes::Numbers.check(b, &[x])?;
        let fits_f32 = dtype.size() < 4 || dtype == DType::F32;
        let wide = if fits_f32 { DType::F32 } else { DType::F64 };
        let mut y = x;
        for &geometry in axes {
            let (axis, count) = (geometry.to.axis, self.tap_count(b, geometry)?);
            let taps = self.taps(b, geometry, count, wide)?;
            let dims = replaced(&b.dims(y)?, axis, geometry.to.size);
            y = sum_taps(b, &dims, &[count], |k, i, r| {
                weighted(k, y, [&i[..axis], &i[axis + 1..]], [taps.get(k, &[i[axis]], r[0])])
            })?;
        }
        let Some((least, greatest)) = dtype.int_range() else { return cast(b, y, dtype) };
        map(b, &[y], |_, y| y[0].round().max(least as f64).min(greatest as f64).cast(dtype))
    }

    fn tap_count(&self, b: &mut Builder, axis: Geometry) -> Result<Expr> {
        let reach = self.filter.width() / 2;
        if !self.antialias {
            return Ok((reach * 2).into());
        }
        let widened = b.compute_unchecked(&[], |k, _| {
            let [up, down] = axis.scale(k);
            // Only a scale that leaves no elements can reach further.
            let most = k.index((axis.from * 2 + 1) * reach);
            (down * reach as f64 / up).ceil().cast(DType::I64).min(most).max(reach as i64)
        })?;
        Ok(b.read_int(widened)? * 2)
    }

    fn taps(&self, b: &mut Builder, axis: Geometry, count: Expr, wide: DType) -> Result<Taps> {
        let size = axis.to.size;
        let mut taps = Taps::new(b, &[size], count, axis.from, |k, i, tap| {
            let mut position = axis.position(k, i[0]);
            if let Some(parts) = self.position_parts {
                position = (position * parts).round() / parts;
            }
            let at = tap_position(position, tap, count);
            let [up, down] = axis.scale(k);
            let squeeze = if self.antialias { (up / down).min(1) } else { size_like(up, 1.into()) };
            let distance = (at - position) * squeeze.cast(at.dtype());
            let weight = self.filter.weight(distance, self.cubic_slope).cast(wide);
            match self.excludes_outside {
                true => (at, is_inside(at, axis.from).select(weight, 0.0)),
                false => (at, weight),
            }
        })?;
        if self.antialias || self.excludes_outside {
            let weights = taps.weights;
            let totals =
                b.reduce_unchecked(Reduction::Sum, &[size, 1.into()], &[count], |k, i, r| {
                    k.load(weights, &[i[0], r[0]])
                })?;
            taps.weights = map(b, &[weights, totals], |_, v| v[1].ne(0).select(v[0] / v[1], v[0]))?;
        }
        Ok(taps)
    }
}
