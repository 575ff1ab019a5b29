//! The plan of a row reduction, and of any reduction's loops but a contraction's.

use std::fmt::{self, Display, Formatter};

use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Reduction};

use super::shared::Planner;
use crate::tuning::Knob;

/// How many vectors are reduced side by side. A step's result takes about four cycles to come, in
/// which the others go ahead. A map that reduces takes as many.
pub(super) const REDUCED_VECTORS: i64 = 4;

/// The most steps that are written out: those of a 3x3 window.
const MAX_UNROLLED_STEPS: i64 = 9;

/// Beside a longer term, a loop costs nothing.
const MAX_UNROLLED_INSTS: usize = 16;

/// The steps in one partial sum. Fewer would add work, and more would lose digits.
const PARTIAL_SUM_STEPS: i64 = 512;

/// The vectors in a step of a reduction. Tasks are cut at multiples of [`REDUCED_VECTORS`], so the
/// candidates divide that.
pub(super) fn reduced_vectors(planner: &Planner<'_>, usual: i64) -> i64 {
    planner.choose(Knob::ReducedVectors, &[2, REDUCED_VECTORS], usual)
}

/// How the loops over a reduction's axes are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReducedLoops {
    /// Inner loops of up to this many steps in all are written out.
    pub unrolled_steps: i64,
    /// For a sum of floats: after how many steps it starts a new partial sum, so that small terms
    /// are not lost against a large total.
    pub partial_sum_steps: Option<i64>,
}

impl ReducedLoops {
    pub(super) fn choose(stage: &Stage) -> Self {
        let Some(reduce) = &stage.reduce else { return Self::default() };
        let is_small = reduce.term.insts().len() <= MAX_UNROLLED_INSTS;
        let rounds = reduce.kind == Reduction::Sum && reduce.term.dtype().is_float();
        Self {
            unrolled_steps: if is_small { MAX_UNROLLED_STEPS } else { 0 },
            partial_sum_steps: rounds.then_some(PARTIAL_SUM_STEPS),
        }
    }

    /// The steps in a partial sum, if a loop of `steps` may need more than one.
    pub fn partial_sums(&self, steps: Expr) -> Option<i64> {
        self.partial_sum_steps.filter(|&most| steps.as_const().is_none_or(|steps| steps > most))
    }
}

/// A reduction whose vectors go along its last reduced axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowReductionPlan {
    /// The lanes of a vector.
    pub lanes: i64,
    /// The vectors in a step, each with a total of its own.
    pub vectors: i64,
    /// The loops over the reduced axes.
    pub loops: ReducedLoops,
    /// Whether rows that turn out to fit in one vector get a version that combines many rows' lanes at once.
    pub has_short_rows: bool,
}

impl RowReductionPlan {
    pub(super) fn choose(planner: &Planner<'_>, row_axes: usize) -> Self {
        let (stage, lanes) = (planner.stage, planner.lanes());
        let terms = stage.reduced_axes().last().and_then(|(_, extent)| extent.as_const());
        let usual = terms.map_or(REDUCED_VECTORS, |n| (n / lanes).clamp(1, REDUCED_VECTORS));
        let vectors = reduced_vectors(planner, usual);
        let has_short_rows = terms.is_none()
            && stage.reduced_axes().len() == 1
            && row_axes == stage.axes.len()
            && row_axes > 0;
        Self { lanes, vectors, loops: ReducedLoops::choose(stage), has_short_rows }
    }
}

impl Display for RowReductionPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} lanes a step{}", self.vectors, self.lanes, self.loops)?;
        if self.has_short_rows { f.write_str(", short rows together") } else { Ok(()) }
    }
}

/// Each part begins with a comma, so that it can follow its plan's own.
impl Display for ReducedLoops {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.unrolled_steps > 0 {
            write!(f, ", unrolled up to {}", self.unrolled_steps)?;
        }
        self.partial_sum_steps.map_or(Ok(()), |steps| write!(f, ", partial sums of {steps}"))
    }
}
