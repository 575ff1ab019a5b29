//! Axes as frameworks write them.

use tensmith_ir::{Builder, Expr, Result};

/// An axis of a tensor of `rank`, counted from the end if it is negative.
pub fn normalize_axis(b: &Builder, axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + rank as i64 } else { axis };
    let found = usize::try_from(from_start).ok().filter(|&axis| axis < rank);
    found.ok_or_else(|| b.invalid(format!("axis {axis} is out of range for rank {rank}")))
}

/// [`normalize_axis`] for each of `axes`.
pub fn normalize_axes(b: &Builder, axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    axes.iter().map(|&axis| normalize_axis(b, axis, rank)).collect()
}

/// **Unstable.** For each axis of a tensor of `rank`, the condition that `axes` names it.
///
/// The axes may be symbolic, count from the end if negative, and must be distinct.
pub fn axis_mask(
    b: &mut Builder,
    axes: &[impl Into<Expr> + Copy],
    rank: usize,
) -> Result<Vec<Expr>> {
    let axes: Vec<Expr> = axes.iter().map(|&axis| axis.into()).collect();
    let rank = rank as i64;
    for &axis in &axes {
        let message = format!("axis {{}} is out of range for rank {rank}");
        b.require(axis.greater_eq(-rank).and(axis.less(rank)), &message, &[axis])?;
    }
    let names = |n: i64| axes.iter().map(move |axis| axis.equals(n).or(axis.equals(n - rank)));
    let mask: Vec<Expr> = (0..rank).map(|n| b.simplify(Expr::any(names(n)))).collect();
    if axes.len() > 1 {
        b.require(mask.iter().sum::<Expr>().equals(axes.len()), "an axis is named twice", &[])?;
    }
    Ok(mask)
}
