//! Which of the four schedules suits a stage.

use tensmith_ir::DType;
use tensmith_ir::axes::Axis;
use tensmith_ir::fused::{Reduce, Stage};

use crate::analysis::strides::{step, stride, transposed_axis};
use crate::backend::Context;

/// A smaller transposition stays in the first-level cache however it is ordered.
const MIN_TILED_TRANSPOSITION: i64 = 1 << 16;

/// About how many cycles one vector of terms takes, if its loads are consecutive.
const VECTOR_CYCLES: f64 = 2.0;

/// The kinds of schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// Vectors go along the last axis.
    Map,
    /// A map whose neighbouring points share a window, or the cache lines that it transposes.
    Stencil,
    /// Vectors go along the last reduced axis.
    RowReduction,
    /// Register tiles over a packed factor.
    Contraction,
}

impl Family {
    pub fn of(cx: &Context<'_>, stage: &Stage) -> Self {
        let Some(reduce) = &stage.reduce else {
            let transposes = transposed_axis(stage).is_some_and(|at| at + 2 == stage.axes.len());
            let is_large = cx.estimates.of(stage.points()) >= MIN_TILED_TRANSPOSITION;
            return if transposes && is_large { Self::Stencil } else { Self::Map };
        };
        let cycles_along = |axes: &[Axis]| {
            axes.last().map_or(f64::INFINITY, |&last| cycles_per_term(cx, reduce, last))
        };
        if reduce.packing.is_some() {
            Self::Contraction
        } else if cycles_along(&reduce.axes) < cycles_along(&stage.axes) {
            Self::RowReduction
        } else if windows_overlap(cx, stage, reduce) {
            Self::Stencil
        } else {
            Self::Map
        }
    }

    /// What profiles and tuning records call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Stencil => "stencil",
            Self::RowReduction => "reduce",
            Self::Contraction => "contraction",
        }
    }
}

/// About how many cycles a term takes with vectors along an axis. A gather takes one for each lane.
fn cycles_per_term(cx: &Context<'_>, reduce: &Reduce, (axis, extent): Axis) -> f64 {
    let steps = reduce.term.loads().map(|load| step(load.indices[0], axis));
    let gathers = steps.filter(|step| step.is_none_or(|step| !step.is(0) && !step.is(1))).count();
    let lanes_in_use = cx.estimates.of(extent).clamp(1, cx.target.lanes(DType::F32));
    gathers as f64 + VECTOR_CYCLES / lanes_in_use as f64
}

/// Whether neighbours on the last axis but one read some of the same elements, as in a pool: a step
/// along it moves by at least one tap, and by less than the whole window.
fn windows_overlap(cx: &Context<'_>, stage: &Stage, reduce: &Reduce) -> bool {
    let [.., (neighbours, _), _] = stage.axes[..] else { return false };
    let all = stage.all_axes();
    reduce.term.loads().any(|load| {
        let to_neighbour = stride(load.indices[0], neighbours, &all);
        reduce.axes.iter().any(|&(tap, taps)| {
            let to_next_tap = stride(load.indices[0], tap, &all);
            let window = to_next_tap * cx.estimates.of(taps) as f64;
            to_next_tap > 0.0 && (to_next_tap..window).contains(&to_neighbour)
        })
    })
}
