//! Interpolation along one axis as two small tables: which elements to read, and their weights.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Scope, Value, word_enum};

/// The most terms of a sum that are written out, rather than reduced over.
const MAX_UNROLLED_TERMS: i64 = 16;

word_enum! {
    /// How a value between elements is found.
    pub enum Filter {
        /// From one element.
        Nearest = "nearest",
        /// From the two around it.
        Linear = "linear",
        /// From the four around it, by Keys's cubic convolution.
        Cubic = "cubic",
    }
}

impl Filter {
    /// How many elements it reads.
    pub(super) fn width(self) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
        }
    }

    /// The weight of an element at `distance`. `slope` is the cubic's at a distance of 1.
    pub(super) fn weight(self, distance: Scalar<'_>, slope: f64) -> Scalar<'_> {
        let t = distance.abs();
        match self {
            Self::Nearest => t.like(1.0),
            Self::Linear => (1.0 - t).max(0),
            Self::Cubic => {
                let near = (t - 1.0) * ((t * (slope + 2.0) - 1.0) * t - 1.0);
                let far = t.min(2) - 2.0;
                t.le(1).select(near, (t.min(2) - 1.0) * far * far * slope)
            }
        }
    }
}

/// Where tap number `tap` lies, of an even `count` of them around `position`.
pub(super) fn tap_position<'s>(position: Scalar<'s>, tap: Expr, count: Expr) -> Scalar<'s> {
    position.floor() + size_like(position, tap + 1 - count / 2)
}

/// An index or a size in the dtype of `other`.
pub(super) fn size_like(other: Scalar<'_>, size: Expr) -> Scalar<'_> {
    other.scope().index(size).cast(other.dtype())
}

/// Whether `position` lies between the first and last elements of an axis of `size`.
pub(super) fn is_inside(position: Scalar<'_>, size: Expr) -> Scalar<'_> {
    position.ge(0) & position.le(size_like(position, size - 1))
}

/// A table of positions along one axis.
#[derive(Clone, Copy)]
pub(super) struct Indices {
    table: Value,
    size: Expr,
}

impl Indices {
    /// The whole numbers that `position` gives, clamped into an axis of `size`.
    pub(super) fn new(
        b: &mut Builder,
        dims: &[Expr],
        size: Expr,
        position: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr]) -> Scalar<'s>,
    ) -> Result<Self> {
        let has_source = size.greater(0).or(Expr::any(dims.iter().map(|dim| dim.equals(0))));
        b.require(has_source, "cannot interpolate along an empty axis", &[])?;
        let table = b.compute_unchecked(dims, |k, i| {
            position(k, i).cast(DType::I64).min(k.index(size - 1)).max(0)
        })?;
        Ok(Self { table, size })
    }

    pub(super) fn get(self, k: &Scope<'_>, at: &[Expr]) -> Expr {
        k.bind(k.load(self.table, at).id(), Some(self.size))
    }
}

/// The elements of one axis that make up each of some points.
#[derive(Clone, Copy)]
pub(super) struct Taps {
    indices: Indices,
    /// `[points.., taps]`.
    pub(super) weights: Value,
}

impl Taps {
    /// `tap` gives the position, which is then clamped, and the weight of one tap of one point.
    pub(super) fn new(
        b: &mut Builder,
        points: &[Expr],
        count: Expr,
        size: Expr,
        tap: impl for<'s> Fn(&'s Scope<'s>, &[Expr], Expr) -> (Scalar<'s>, Scalar<'s>),
    ) -> Result<Self> {
        let (dims, last) = ([points, &[count]].concat(), points.len());
        let indices = Indices::new(b, &dims, size, |k, i| tap(k, &i[..last], i[last]).0)?;
        Ok(Self {
            indices,
            weights: b.compute_unchecked(&dims, |k, i| tap(k, &i[..last], i[last]).1)?,
        })
    }

    /// The index and the weight of one tap of one point.
    pub(super) fn get<'s>(self, k: &'s Scope<'s>, point: &[Expr], tap: Expr) -> (Expr, Scalar<'s>) {
        let at = [point, &[tap]].concat();
        (self.indices.get(k, &at), k.load(self.weights, &at))
    }
}

/// The element of `x` at `before`, then the taps' indices, then `after`, times the taps' weights.
/// An element of no weight gives 0, even if it is not finite.
pub(super) fn weighted<'s>(
    k: &'s Scope<'s>,
    x: Value,
    [before, after]: [&[Expr]; 2],
    taps: impl IntoIterator<Item = (Expr, Scalar<'s>)>,
) -> Scalar<'s> {
    let (indices, weights): (Vec<Expr>, Vec<Scalar<'s>>) = taps.into_iter().unzip();
    let element = k.load(x, &[before, &indices, after].concat());
    let Some(weight) = weights.into_iter().reduce(|a, b| a * b) else { return element.widen() };
    weight.ne(0).select(element.cast(weight.dtype()) * weight, 0.0)
}

/// The sum of `term` over `counts` taps for each axis. A few terms are written out as one map.
pub(super) fn sum_taps(
    b: &mut Builder,
    dims: &[Expr],
    counts: &[Expr],
    term: impl for<'s> Fn(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
) -> Result<Value> {
    let Some(total @ 1..=MAX_UNROLLED_TERMS) = counts.iter().product::<Expr>().as_const() else {
        return b.reduce_unchecked(Reduction::Sum, dims, counts, term);
    };
    let taps = |flat: i64| -> Vec<Expr> {
        let inner = |axis: usize| counts[axis + 1..].iter().product::<Expr>();
        (0..counts.len()).map(|axis| Expr::from(flat) / inner(axis) % counts[axis]).collect()
    };
    b.compute_unchecked(dims, |k, i| {
        (1..total).fold(term(k, i, &taps(0)), |sum, flat| sum + term(k, i, &taps(flat)))
    })
}
