//! Resizing by area, as OpenCV's `INTER_AREA` does it.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Scope, Value};

use super::taps::{Taps, size_like, sum_taps, weighted};
use crate::check::{Takes, dims_with_axis};
use crate::{ResizedAxis, Scale, cast, replaced, unfused};

/// An element of which a cell covers no more than this is left out.
const SLIVER: f64 = 1e-3;

/// **Unstable.** Each element of the result is the mean of the input over its cell. If any axis
/// grows, a cell is instead shared between its first two elements along every axis. A result of the
/// input's dims is a copy, whatever the scales.
pub fn resize_by_area(b: &mut Builder, x: Value, axes: &[ResizedAxis]) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[x])?;
    let (mut grows, mut stays) = (Expr::from(false), Expr::from(true));
    for axis in axes {
        let from = dims_with_axis(b, x, axis.axis)?[axis.axis];
        stays = stays.and(axis.size.equals(from));
        grows = grows.or(match axis.scale {
            Scale::OfSizes => axis.size.greater(from),
            Scale::Constant(factor) => (factor > 1.0).into(),
            Scale::Computed(_) => return Err(b.invalid("the scales must be constants")),
        });
    }
    let (grows, stays, mut image) = (b.simplify(grows), b.simplify(stays), x);
    for &ResizedAxis { axis, size, scale, .. } in axes {
        let dims = b.dims(image)?;
        let from = dims[axis];
        let count = b.simplify(grows.select(2, from.ceil_div(size.maximum(1)) + 1));
        let taps = Taps::new(b, &[size], count, from, |k, i, tap| {
            let factor = match scale {
                Scale::Constant(factor) => k.condition(stays).select(float(k, 1.into()), factor),
                _ => float(k, size) / float(k, from),
            };
            let cell = Cell { number: float(k, i[0]), factor };
            let at = cell.start().floor() + float(k, tap);
            let weight = k.condition(grows).select(cell.split(tap), cell.share(at, from));
            (at, weight.cast(compute_type(dtype)))
        })?;
        image = sum_taps(b, &replaced(&dims, axis, size), &[count], |k, i, r| {
            weighted(k, image, [&i[..axis], &i[axis + 1..]], [taps.get(k, &[i[axis]], r[0])])
        })?;
    }
    cast(b, image, dtype)
}

fn float<'s>(k: &'s Scope<'s>, size: Expr) -> Scalar<'s> {
    k.index(size).cast(DType::F64)
}

/// The part of the input's axis that one element of the result covers.
#[derive(Clone, Copy)]
struct Cell<'s> {
    number: Scalar<'s>,
    /// The result's elements for each of the input's.
    factor: Scalar<'s>,
}

impl<'s> Cell<'s> {
    fn start(self) -> Scalar<'s> {
        unfused(self.number * (1.0 / self.factor))
    }

    /// How much of it the element `at` of `count` fills.
    fn share(self, at: Scalar<'s>, count: Expr) -> Scalar<'s> {
        let end = (self.start() + 1.0 / self.factor).min(size_like(at, count));
        let covered = (at + 1.0).min(end) - at.max(self.start());
        covered.gt(SLIVER).select(covered / (end - self.start()), 0.0)
    }

    /// The weight of its first element or of the next, which gets what lies beyond the first.
    fn split(self, tap: Expr) -> Scalar<'s> {
        let beyond = self.number + 1.0 - unfused((self.start().floor() + 1.0) * self.factor);
        let second = beyond.gt(0).select(beyond - beyond.floor(), 0.0);
        second.scope().condition(tap.equals(0)).select(1.0 - second, second)
    }
}
