//! Plans: every choice that shapes a CPU kernel, as plain data.
//!
//! A plan is chosen from the target, the estimates and the tuning, and from nothing else. Each
//! family's file has its type, the numbers that steer it with their reasons, and how it prints.
//! `tensmith opt MODEL --dump-after plan-kernels --passes all` shows the plans of a model.

mod contraction;
mod map;
mod reduction;
mod shared;
mod tasks;

use std::fmt::{self, Display, Formatter};

use tensmith_ir::Result;
use tensmith_ir::fused::{Group, Stage};

use super::family::Family;
pub use super::grid::{BlockCount, Blocks};
use crate::backend::Context;
pub use contraction::{ContractionPlan, Epilogue, NextPanel};
pub use map::{MapPlan, StencilPlan};
pub use reduction::{ReducedLoops, RowReductionPlan};
use shared::Planner;
pub use shared::Prefetch;
pub use tasks::{ChainTasks, ColumnShare, StageTasks};

/// How one kernel is computed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelPlan {
    /// One stage, or several that do not read each other. Each has tasks of its own.
    SideBySide(Vec<(StageTasks, StagePlan)>),
    /// Each task takes a block of rows through all stages.
    Chain(ChainTasks, Vec<StagePlan>),
}

/// The loops of one stage inside a task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StagePlan {
    /// Vectors go along the last axis.
    Map(MapPlan),
    /// Likewise, for several neighbouring points at once.
    Stencil(StencilPlan),
    /// Vectors go along the last reduced axis.
    RowReduction(RowReductionPlan),
    /// Register tiles over a packed factor.
    Contraction(ContractionPlan),
}

/// The plan of `group`, whose `stages` have been legalised.
pub(super) fn choose(cx: &Context<'_>, group: &Group, stages: &[Stage]) -> Result<KernelPlan> {
    let planners: Vec<Planner<'_>> = stages.iter().map(|s| Planner::new(cx, group, s)).collect();
    let Some(rows) = group.rows else {
        let alone = |planner: &Planner<'_>| {
            let tasks = StageTasks::choose(planner)?;
            Ok((tasks, StagePlan::choose(planner, tasks.row_axes, tasks.single_row_panels())?))
        };
        return Ok(KernelPlan::SideBySide(planners.iter().map(alone).collect::<Result<_>>()?));
    };
    let tasks = ChainTasks::choose(cx, stages, &planners, rows);
    let in_chain = |planner: &Planner<'_>| {
        StagePlan::choose(planner, super::rows::row_axes_in_chain(planner.stage, rows), None)
    };
    Ok(KernelPlan::Chain(tasks, planners.iter().map(in_chain).collect::<Result<_>>()?))
}

impl StagePlan {
    fn choose(planner: &Planner<'_>, row_axes: usize, single_row: Option<i64>) -> Result<Self> {
        let has_neighbours = planner.stage.axes.len() >= row_axes + 2;
        Ok(match planner.family {
            Family::Stencil if has_neighbours => Self::Stencil(StencilPlan::choose(planner)),
            Family::Map | Family::Stencil => Self::Map(MapPlan::choose(planner)),
            Family::RowReduction => Self::RowReduction(RowReductionPlan::choose(planner)),
            Family::Contraction => {
                Self::Contraction(ContractionPlan::choose(planner, row_axes, single_row)?)
            }
        })
    }

    /// The name of its family.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map(_) => Family::Map,
            Self::Stencil(_) => Family::Stencil,
            Self::RowReduction(_) => Family::RowReduction,
            Self::Contraction(_) => Family::Contraction,
        }
        .name()
    }
}

impl KernelPlan {
    /// What a profile calls the kernel, such as `reduce+reduce+map`.
    pub fn name(&self) -> String {
        match self {
            Self::SideBySide(stages) => {
                stages.iter().map(|(_, plan)| plan.name()).collect::<Vec<_>>().join("|")
            }
            Self::Chain(_, stages) => {
                stages.iter().map(StagePlan::name).collect::<Vec<_>>().join("+")
            }
        }
    }
}

impl Display for KernelPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::SideBySide(stages) => {
                stages.iter().try_for_each(|(tasks, plan)| writeln!(f, "tasks: {tasks}\n{plan}"))
            }
            Self::Chain(tasks, stages) => {
                writeln!(f, "tasks: {tasks}")?;
                stages.iter().try_for_each(|plan| writeln!(f, "{plan}"))
            }
        }
    }
}

impl Display for StagePlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan: &dyn Display = match self {
            Self::Map(plan) => plan,
            Self::Stencil(plan) => plan,
            Self::RowReduction(plan) => plan,
            Self::Contraction(plan) => plan,
        };
        write!(f, "{}: {plan}", self.name())
    }
}
