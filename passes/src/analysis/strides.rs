//! How loads move through memory as their axes advance.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Sym};

use super::estimates::{Estimates, HUGE};

/// Over how many steps a stride is averaged, since an index may divide its axis.
const SAMPLED_STEPS: i64 = 8;

/// A transposing formula is written out for each lane. A longer one is bound by its arithmetic.
const MAX_TRANSPOSING_INSTS: usize = 20;

/// With shorter rows, several share a cache line, and reading across them wastes little.
const MIN_TRANSPOSED_ROW: i64 = 5;

/// About how far `offset` moves for one step along `axis`; 0 if it does not use it.
///
/// Strides put axes in order, so every size counts as long here: a batch of one would tie them.
pub(crate) fn stride(offset: Expr, axis: Sym, axes: &[Axis]) -> f64 {
    let size = |e: Expr| e.eval(&|_| Some(Estimates::LENGTH));
    let at = |position: i64| {
        offset.eval(&|symbol| match symbol {
            _ if symbol == axis => Some(position),
            _ if axes.iter().any(|(other, _)| *other == symbol) => Some(0),
            _ => Some(Estimates::LENGTH),
        })
    };
    let extent =
        axes.iter().find(|(other, _)| *other == axis).and_then(|&(_, extent)| size(extent));
    let steps = (extent.unwrap_or(2) - 1).clamp(1, SAMPLED_STEPS);
    let moved = (0..steps).map(|n| Some((at(n + 1)? as f64 - at(n)? as f64).abs()));
    moved.sum::<Option<f64>>().map_or(HUGE as f64, |moved| moved / steps as f64)
}

/// Exactly how far `offset` moves for one step along `axis`, if every step is the same.
pub(crate) fn step(offset: Expr, axis: Sym) -> Option<Expr> {
    offset.linear_in(axis).map(|(step, _)| step)
}

/// Whether `offset` moves by one element for each step along `axis`.
pub(crate) fn is_consecutive(offset: Expr, axis: Sym) -> bool {
    step(offset, axis).is_some_and(|step| step.is(1))
}

/// Whether elements this far apart are best taken from whole vectors of so many `lanes`, and put
/// into such.
pub(crate) fn is_short_step(step: i64, lanes: i64) -> bool {
    (2..=lanes / 2).contains(&step)
}

/// If `stage` is a short formula that reads across its input's rows, the position of the axis that
/// goes along them. Neighbours on it share their cache lines.
pub(crate) fn transposed_axis(stage: &Stage) -> Option<usize> {
    let is_copy = stage.reduce.is_none()
        && stage.unrolled.is_empty()
        && stage.element.insts().len() <= MAX_TRANSPOSING_INSTS;
    let (&(last, columns), others) = stage.axes.split_last().filter(|_| is_copy)?;
    let is_long = |size: Expr| size.as_const().is_none_or(|size| size >= MIN_TRANSPOSED_ROW);
    stage.loads().find_map(|load| {
        let offset = load.indices[0];
        // A step of at most 1 is that of a dim that may broadcast.
        let is_across =
            step(offset, last).is_some_and(|step| is_long(step) && step.bounds().max() != Some(1));
        let is_along = |&(axis, extent): &Axis| is_consecutive(offset, axis) && is_long(extent);
        others
            .iter()
            .position(is_along)
            .filter(|_| is_across && is_long(columns) && load.guard.is_true())
    })
}

/// Whether `stage`'s last axis is a few points that take turns in its output, and its loads allow
/// vectors along the axis before it.
pub(crate) fn is_interleaved(stage: &Stage, lanes: i64) -> bool {
    let [.., (axis, extent), (_, turns)] = stage.axes[..] else { return false };
    let is_near = |step: i64| matches!(step, 0 | 1) || is_short_step(step, lanes);
    let is_from_data = |offset: Expr| stage.bodies().any(|body| body.is_from_data(offset));
    turns.as_const().is_some_and(|turns| is_short_step(turns, lanes))
        && extent.as_const().is_none_or(|extent| extent >= lanes)
        && step(stage.offset, axis) == Some(turns)
        && stage.guard.is_true()
        && stage.loads().map(|load| load.indices[0]).all(|offset| {
            !is_from_data(offset)
                && step(offset, axis).and_then(Expr::as_const).is_some_and(is_near)
        })
}
