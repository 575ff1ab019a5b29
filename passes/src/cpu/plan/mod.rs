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
pub use tasks::{ChainTasks, ColumnShare, CopiedPanels, StageTasks, TileShares};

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
            Ok((tasks, StagePlan::choose(planner, tasks.row_axes)?))
        };
        return Ok(KernelPlan::SideBySide(planners.iter().map(alone).collect::<Result<_>>()?));
    };
    let tasks = ChainTasks::choose(cx, stages, &planners, rows);
    let in_chain = |planner: &Planner<'_>| {
        StagePlan::choose(planner, super::rows::row_axes_in_chain(planner.stage, rows))
    };
    Ok(KernelPlan::Chain(tasks, planners.iter().map(in_chain).collect::<Result<_>>()?))
}

impl StagePlan {
    fn choose(planner: &Planner<'_>, row_axes: usize) -> Result<Self> {
        let has_neighbours = planner.stage.axes.len() >= row_axes + 2;
        Ok(match planner.family {
            Family::Stencil if has_neighbours => {
                Self::Stencil(StencilPlan::choose(planner, row_axes))
            }
            Family::Map | Family::Stencil => Self::Map(MapPlan::choose(planner, row_axes)),
            Family::RowReduction => Self::RowReduction(RowReductionPlan::choose(planner, row_axes)),
            Family::Contraction => Self::Contraction(ContractionPlan::choose(planner, row_axes)?),
        })
    }

    /// `tasks` are its own, unless it is in a chain.
    fn check(&self, stage: &Stage, group: &Group, tasks: Option<&StageTasks>) -> Result<()> {
        let is_contraction = matches!(self, Self::Contraction(_));
        check::require(
            is_contraction || stage.packing().is_none(),
            "the stage is a packed contraction",
        )?;
        match self {
            Self::Map(plan) => check::map(plan, stage, group),
            Self::Stencil(plan) => {
                check::require(!plan.map.is_interleaved, "a stencil is not interleaved")?;
                check::counts([plan.points]).and(check::map(&plan.map, stage, group))
            }
            Self::RowReduction(plan) => {
                check::require(!stage.reduced_axes().is_empty(), "the stage has no reduced axis")?;
                let is_simple = stage.reduced_axes().len() == 1 && plan.lanes.count_ones() == 1;
                check::require(
                    is_simple || !plan.has_short_rows,
                    "short rows have one reduced axis",
                )?;
                check::counts([plan.lanes, plan.vectors]).and(check::loops(plan.loops))
            }
            Self::Contraction(plan) => {
                let has_panels = tasks.is_some_and(|tasks| tasks.columns != ColumnShare::All);
                let is_in_place = stage.packs_in_place();
                let needs_panels = is_in_place || plan.depth_part.is_some();
                check::require(
                    has_panels || !needs_panels,
                    "its scratch memory is for a task of panels",
                )?;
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
                    plan.check(stage, group, Some(tasks))?;
                    match plan {
                        StagePlan::Map(map) => check::tasks(tasks, stage, Some(map), None),
                        StagePlan::Stencil(own) => check::tasks(tasks, stage, None, Some(own)),
                        _ => check::tasks(tasks, stage, None, None),
                    }
                })
            }
            (Self::Chain(tasks, plans), Some(_)) if plans.len() == group.stages.len() => {
                check::blocks(tasks.blocks).and(check::counts([tasks.strip_rows]))?;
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
