//! Resizing by copying elements.

use tensmith_ir::{Builder, Expr, Result, Scalar, Scope, Value};

use super::taps::Indices;
use crate::ResizedAxis;

/// `x` with new sizes along `axes`. Along the `n`th of them, element `i` is a copy of the one at
/// `source(k, n, i)`, which is clamped.
///
/// `repeats_evenly` says that, but for rounding, a whole factor repeats each element that many
/// times. Only a power of two is trusted to: 41 times 1/41 is below 1 in `f32`.
#[doc(hidden)]
pub fn resize_by_copying(
    b: &mut Builder,
    x: Value,
    axes: &[ResizedAxis],
    repeats_evenly: bool,
    source: impl for<'s> Fn(&'s Scope<'s>, usize, Expr) -> Scalar<'s>,
) -> Result<Value> {
    enum Source {
        Repeated(i64),
        Listed(Indices),
    }
    let (mut dims, mut sources) = (b.dims(x)?, Vec::new());
    for (n, axis) in axes.iter().enumerate() {
        let size = b.simplify(axis.size);
        let from = std::mem::replace(&mut dims[axis.axis], size);
        let is_exact = |&factor: &i64| factor == 1 || repeats_evenly && factor.count_ones() == 1;
        sources.push(match axis.whole_factor(b, from).filter(is_exact) {
            Some(factor) => Source::Repeated(factor),
            None => Source::Listed(Indices::new(b, &[size], from, |k, i| source(k, n, i[0]))?),
        });
    }
    b.compute_unchecked(&dims, |k, i| {
        let mut at = i.to_vec();
        for (axis, source) in axes.iter().map(|axis| axis.axis).zip(&sources) {
            at[axis] = match source {
                Source::Repeated(factor) => i[axis] / *factor,
                Source::Listed(indices) => indices.get(k, &[i[axis]]),
            };
        }
        k.load(x, &at)
    })
}
