//! The choices for a kernel, as plain data that prints.

use std::fmt;

use tensmith_ir::runtime::program::Shader;

/// A tile's invocations are a square of this side.
pub(in crate::vulkan) const SIDE: i64 = 16;
/// The invocations of the usual workgroup, and of any that has tiles.
pub(in crate::vulkan) const INVOCATIONS: i64 = Shader::MAX_INVOCATIONS as i64;

/// Where a group runs, and how.
#[derive(Clone, Debug)]
pub enum KernelPlan<H> {
    /// On the CPU, by the plan of its back end.
    Host(H),
    /// On the GPU.
    Device(DevicePlan),
}

/// The plan of a kernel on a GPU.
#[derive(Clone, Debug)]
pub struct DevicePlan {
    /// The size of a workgroup.
    pub invocations: i64,
    /// One for each stage.
    pub stages: Vec<StagePlan>,
    /// Those of a chain's own tensors whose rows lie in shared memory. The others are in scratch.
    pub shared: Vec<usize>,
}

/// How one stage is computed.
#[derive(Clone, Debug)]
pub struct StagePlan {
    /// What profiles call it.
    pub family: &'static str,
    /// The schedule, but for sizes that have a `special` one.
    pub usual: Schedule,
    /// The kernel has both, and branches, if its sizes leave the case open.
    pub special: Option<(Case, Schedule)>,
}

/// Sizes for which a stage has a schedule of its own.
#[derive(Clone, Copy, Debug)]
pub enum Case {
    /// Its last axis is whole vectors.
    WholeVectors,
    /// A result has at most so many terms.
    FewTerms(i64),
    /// A product has at most so many rows.
    FewRows(i64),
}

/// The ways in which a workgroup computes a stage.
#[derive(Clone, Copy, Debug)]
pub enum Schedule {
    /// Each result is the work of a few invocations, or of one.
    Teams(Team),
    /// A product, in tiles.
    Tiles(Tiles),
    /// A map that reads along the axis at this position, and turns squares in shared memory.
    Squares(usize),
}

/// The invocations that share one result.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// How many they are: a power of two.
    pub size: i64,
    /// Whether they are neighbours, who read consecutive terms. Otherwise neighbours have
    /// consecutive results.
    pub is_along_terms: bool,
    /// How many of those terms or results an invocation takes at once.
    pub lanes: i64,
    /// How many of the innermost reduced axes are written out.
    pub written_out: usize,
    /// How many results along the last axis but one an invocation computes, which share their loads.
    pub neighbours: i64,
}

/// A workgroup's part of a product.
#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    /// Its rows, a multiple of 16.
    pub rows: i64,
    /// Its columns, likewise.
    pub columns: i64,
    /// How many terms of each are in shared memory at a time.
    pub depth: i64,
    /// How the left factor is read.
    pub left: Reading,
    /// How the right factor is read.
    pub right: Reading,
    /// How many consecutive results an invocation stores at once.
    pub lanes: i64,
}

/// How a factor is brought into shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Whether neighbouring invocations read along the depth, and not along the rows or columns.
    pub is_along_depth: bool,
    /// How many elements each reads at once.
    pub lanes: i64,
}

impl Team {
    /// One invocation for each result, with no vectors.
    pub const ALONE: Self =
        Self { size: 1, is_along_terms: false, lanes: 1, written_out: 0, neighbours: 1 };
}

impl DevicePlan {
    /// For a single map whose stores may lie anywhere.
    pub(in crate::vulkan) fn of_one_copy() -> Self {
        let stage = StagePlan { family: "map", usual: Schedule::Teams(Team::ALONE), special: None };
        Self { invocations: INVOCATIONS, stages: vec![stage], shared: Vec::new() }
    }
}

impl<H: fmt::Display> fmt::Display for KernelPlan<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = match self {
            Self::Host(plan) => return write!(f, "on the CPU\n{plan}"),
            Self::Device(plan) => plan,
        };
        write!(f, "workgroups of {}", plan.invocations)?;
        if !plan.shared.is_empty() {
            write!(f, ", with the tensors {:?} shared", plan.shared)?;
        }
        plan.stages.iter().try_for_each(|StagePlan { family, usual, special }| {
            write!(f, "\n{family}: {usual}")?;
            special.iter().try_for_each(|(case, schedule)| match case {
                Case::WholeVectors => write!(f, "; for whole vectors {schedule}"),
                Case::FewTerms(most) => write!(f, "; for up to {most} terms {schedule}"),
                Case::FewRows(most) => write!(f, "; for up to {most} rows {schedule}"),
            })
        })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Squares(axis) => write!(f, "squares with axis {axis}"),
            Self::Tiles(Tiles { rows, columns, depth, left, right, lanes }) => {
                let read = |own: Reading| {
                    format!("{} {}", own.lanes, if own.is_along_depth { "along" } else { "across" })
                };
                write!(
                    f,
                    "tiles of {rows} x {columns} x {depth}, reading {} and {}, storing {lanes}",
                    read(left),
                    read(right)
                )
            }
            Self::Teams(Team { size, is_along_terms, lanes, written_out, neighbours }) => {
                write!(
                    f,
                    "teams of {size}, {lanes} {} a step",
                    if is_along_terms { "terms" } else { "results" }
                )?;
                if written_out > 0 {
                    write!(f, ", {written_out} axes written out")?;
                }
                if neighbours > 1 { write!(f, ", {neighbours} neighbours") } else { Ok(()) }
            }
        }
    }
}
