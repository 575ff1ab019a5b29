//! Changes of shape that keep the elements in order.

use tensmith_ir::{Builder, Error, Expr, MAX_RANK, Result, Value};

use crate::axis_mask;

/// `x` reshaped to `dims`, of which one may be -1 and then takes the elements that are left.
/// Which one may be decided at run time.
pub fn reshape(b: &mut Builder, x: Value, dims: &[Expr]) -> Result<Value> {
    check_rank(b, dims.len())?;
    for &dim in dims {
        b.require(dim.greater_eq(-1), "cannot reshape to a dim of {}", &[dim])?;
    }
    let inferred: Vec<Expr> = dims.iter().map(|dim| b.simplify(dim.less(0))).collect();
    b.require(inferred.iter().sum::<Expr>().less_eq(1), "more than one dim is -1", &[])?;
    let given: Expr = dims.iter().zip(&inferred).map(|(dim, open)| open.select(1, dim)).product();
    let total: Expr = b.dims(x)?.iter().product();
    let before_rest = dims.windows(2).find(|pair| pair[1].is(-1)).map(|pair| pair[0]);
    let (given, total) = with_common_factors(b, given, total, before_rest)?;
    let rest = match total.exact_div(given) {
        Some(rest) => rest,
        None => {
            let is_decided = given.differs(0).or(!Expr::any(inferred.iter().copied()));
            b.require(is_decided, "a dim of -1 beside a dim of 0 could be anything", &[])?;
            total / given
        }
    };
    let dims: Vec<Expr> =
        dims.iter().zip(&inferred).map(|(dim, open)| open.select(rest, dim)).collect();
    b.reshape(x, &dims)
}

/// `divisor` and `total`, once the names of the inputs' dims have settled which factors they share.
/// `before_rest` is the dim that stands before the -1.
fn with_common_factors(
    b: &mut Builder,
    divisor: Expr,
    total: Expr,
    before_rest: Option<Expr>,
) -> Result<(Expr, Expr)> {
    let only_in = |own: Expr, other: Expr| {
        own.symbols().iter().copied().filter(|&symbol| !other.uses(symbol)).collect::<Vec<_>>()
    };
    let (ours, theirs) = (only_in(divisor, total), only_in(total, divisor));
    if ours.is_empty() {
        return Ok((divisor, total));
    }
    for &our in ours.iter().filter(|&&symbol| divisor.exact_div(symbol).is_some()) {
        // In `crops.view(batch, -1, 512)`, the -1 is there because the two batches differ.
        if theirs.len() > ours.len() || before_rest != Some(our.into()) {
            theirs.iter().try_for_each(|&their| b.settle_by_names(our.into(), their.into()))?;
        }
    }
    Ok((b.simplify(divisor), b.simplify(total)))
}

/// `x` with the axes in `axes` merged into one. An empty range adds a dim of 1.
pub fn flatten(b: &mut Builder, x: Value, axes: std::ops::Range<usize>) -> Result<Value> {
    let dims = b.dims(x)?;
    let merged = dims.get(axes.clone());
    let merged = merged.ok_or_else(|| b.invalid(format!("{} has no axes {axes:?}", b.ty(x))))?;
    b.reshape(x, &[&dims[..axes.start], &[merged.iter().product()], &dims[axes.end..]].concat())
}

/// `x` without `axes`, whose dims must be 1. They are read as by [`axis_mask`].
pub fn squeeze(b: &mut Builder, x: Value, axes: &[impl Into<Expr> + Copy]) -> Result<Value> {
    let dims = b.dims(x)?;
    let mask = axis_mask(b, axes, dims.len())?;
    for (&dim, &dropped) in dims.iter().zip(&mask) {
        b.require(dim.equals(1).or(!dropped), "cannot squeeze a dim of {}", &[dim])?;
    }
    let places = places_of_kept(&mask);
    let kept = |place: usize| {
        let candidates = (place..=place + axes.len()).rev();
        let chosen = |axis: usize| places[axis].equals(place).and(!mask[axis]);
        candidates.fold(1.into(), |other: Expr, axis| chosen(axis).select(dims[axis], other))
    };
    b.reshape(x, &(0..dims.len().saturating_sub(axes.len())).map(kept).collect::<Vec<_>>())
}

/// **Unstable.** `x` without its dims of 1. Whether a symbolic dim is one is for
/// [`Builder::decide`] to say.
pub fn squeeze_all(b: &mut Builder, x: Value) -> Result<Value> {
    let message = "a dynamic dim is 1, so a squeeze with no axes would change the rank; \
        pin the inputs' shapes with --shape";
    let mut kept = Vec::new();
    for dim in b.dims(x)? {
        kept.extend(b.decide(dim.differs(1), message)?.then_some(dim));
    }
    b.reshape(x, &kept)
}

/// `x` with dims of 1 at `axes` of the result, which are read as by [`axis_mask`].
pub fn unsqueeze(b: &mut Builder, x: Value, axes: &[impl Into<Expr> + Copy]) -> Result<Value> {
    let dims = b.dims(x)?;
    let rank = dims.len() + axes.len();
    check_rank(b, rank)?;
    let mask = axis_mask(b, axes, rank)?;
    let dim = |(added, place): (&Expr, Expr)| {
        let own = dims.iter().enumerate();
        added.select(
            1,
            own.fold(1.into(), |other: Expr, (n, dim)| place.equals(n).select(dim, other)),
        )
    };
    b.reshape(x, &mask.iter().zip(places_of_kept(&mask)).map(dim).collect::<Vec<_>>())
}

/// The builder would refuse the result too, but working out that many dims takes minutes.
fn check_rank(b: &Builder, rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::limit(format!("a tensor has more than {MAX_RANK} dims")).at(b.source()));
    }
    Ok(())
}

/// For each axis, how many of those before it are outside `mask`.
fn places_of_kept(mask: &[Expr]) -> Vec<Expr> {
    (0..mask.len()).map(|axis| Expr::from(axis) - mask[..axis].iter().sum::<Expr>()).collect()
}
