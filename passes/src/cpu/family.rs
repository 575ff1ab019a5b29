//! Which of the four schedules suits a stage.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::{Reduce, Stage};
use tensmith_ir::{DType, Expr};

use super::middle::Middle;
use crate::analysis::strides::{is_interleaved, is_short_step, step, stride, transposed_axis};
use crate::backend::Context;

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
        let is_interleaved = is_interleaved(stage, cx.target.lanes(DType::F32));
        let Some(reduce) = &stage.reduce else {
            let transposes = transposed_axis(stage).is_some_and(|at| at + 2 == stage.axes.len());
            return if transposes && !is_interleaved { Self::Stencil } else { Self::Map };
        };
        let cycles_along = |axes: &[Axis]| {
            axes.last().map_or(f64::INFINITY, |&last| cycles_per_term(cx, reduce, last))
        };
        let parallel = &stage.axes[..stage.axes.len() - usize::from(is_interleaved)];
        if reduce.packing.is_some() {
            Self::Contraction
        } else if cycles_along(&reduce.axes) < cycles_along(parallel) {
            Self::RowReduction
        } else if !is_interleaved && windows_overlap(cx, stage, reduce) {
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
    let lanes_in_use = cx.estimates.of(extent).clamp(1, cx.target.lanes(DType::F32));
    let loading = steps.map(|step| match step.and_then(Expr::as_const) {
        Some(0 | 1) => 0.0,
        Some(step) if is_short_step(step, lanes_in_use) => step as f64 / lanes_in_use as f64,
        _ => 1.0,
    });
    loading.sum::<f64>() + VECTOR_CYCLES / lanes_in_use as f64
}

/// Whether neighbours on the last axis but one read some of the same elements, as in a pool: a step
/// along it moves by at least one tap, and by less than the whole window.
fn windows_overlap(cx: &Context<'_>, stage: &Stage, reduce: &Reduce) -> bool {
    let [.., (neighbours, _), (last, _)] = stage.axes[..] else { return false };
    // Where windows slide along the last axis too, it is their ends there that need care.
    if Middle::of(stage, last).is_some() {
        return false;
    }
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
