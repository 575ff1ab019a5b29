//! Plans: every choice that shapes a CPU kernel, as plain data.
//!
//! A plan is chosen from the target, the estimates and the tuning, and from nothing else. Each
//! family's file has its type, the numbers that steer it with their reasons, and how it prints.
//! `tensmith opt MODEL --dump-after plan-kernels --passes all` shows the plans of a model.

mod check;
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
pub(super) use contraction::COLD_WEIGHTS_SHARE;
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

    /// `single_row` is the number of panels that the tasks give to a single row.
    fn check(&self, stage: &Stage, group: &Group, single_row: Option<i64>) -> Result<()> {
        let is_contraction = matches!(self, Self::Contraction(_));
        check::require(
            is_contraction || stage.packing().is_none(),
            "the stage is a packed contraction",
        )?;
        match self {
            Self::Map(plan) => check::map(plan, group),
            Self::Stencil(plan) => check::counts([plan.points]).and(check::map(&plan.map, group)),
            Self::RowReduction(plan) => {
                check::require(!stage.reduced_axes().is_empty(), "the stage has no reduced axis")?;
                check::counts([plan.lanes, plan.vectors]).and(check::loops(plan.loops))
            }
            Self::Contraction(plan) => {
                let agrees = plan.single_row_panels == single_row;
                check::require(agrees, "a single row must read the panels that its task has")?;
                check::contraction(plan, stage, group)
            }
        }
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
    /// Makes sure that the writers can follow it for `group`.
    pub(super) fn check(&self, group: &Group) -> Result<()> {
        match (self, group.rows) {
            (Self::SideBySide(plans), None) if plans.len() == group.stages.len() => {
                group.stages.iter().zip(plans).try_for_each(|(stage, (tasks, plan))| {
                    plan.check(stage, group, tasks.single_row_panels())?;
                    let step = if let StagePlan::Map(map) = plan {
                        Some(map.lanes * map.vectors)
                    } else {
                        None
                    };
                    check::tasks(tasks, stage, step)
                })
            }
            (Self::Chain(tasks, plans), Some(_)) if plans.len() == group.stages.len() => {
                check::blocks(tasks.blocks).and(check::counts([tasks.strip_rows]))?;
                check::require(tasks.blocks.tile_rows == 1, "a chain's blocks are not rounded up")?;
                group
                    .stages
                    .iter()
                    .zip(plans)
                    .try_for_each(|(stage, plan)| plan.check(stage, group, None))
            }
            _ => check::require(false, "it is that of another group"),
        }
    }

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
