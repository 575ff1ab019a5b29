//! Every choice that shapes a kernel for a GPU. None depends on the size of a subgroup.

pub(super) mod data;
mod teams;
pub(super) mod tiles;

pub use data::{Case, DevicePlan, KernelPlan, Reading, Schedule, StagePlan, Team, Tiles};
use tensmith_ir::axes::volume;
use tensmith_ir::fused::{Group, Stage};

use super::product::Product;
use crate::analysis::strides::transposed_axis;
use crate::backend::Context;
use data::{INVOCATIONS, SIDE};
use teams::{ENOUGH_INVOCATIONS, Teams};

/// With up to so many rows a product waits for its right factor, and a tile would be mostly empty.
const FEW_ROWS: i64 = 4;
/// So would one with fewer columns than this.
const MIN_TILED_COLUMNS: i64 = 4;
/// A smaller workgroup leaves part of the usual subgroup idle.
const MIN_INVOCATIONS: i64 = 32;
/// The shared memory for a chain's own tensors. Its teams need the rest.
const MAX_SHARED_ROWS_BYTES: i64 = 12 << 10;

/// `stages` are the group's, unpacked and legalised.
pub(super) fn choose(cx: &Context<'_>, group: &Group, stages: &[Stage]) -> DevicePlan {
    let has_codes =
        |at: usize| group.stages[at].packing().is_some_and(|packing| packing.codes.is_some());
    let plan = |(at, stage): (usize, &Stage)| {
        let axes = &stage.axes[group.rows.and_then(|rows| stage.row_axes(rows)).unwrap_or(0)..];
        let invocations = if group.rows.is_some() { INVOCATIONS } else { ENOUGH_INVOCATIONS };
        let results = cx.estimates.of(volume(axes));
        let teams = Teams { cx, stage, axes, results, invocations, has_codes: has_codes(at) };
        if group.rows.is_some() { in_teams(&teams) } else { by_itself(teams) }
    };
    let mut stages: Vec<StagePlan> = stages.iter().enumerate().map(plan).collect();
    let invocations = invocations(group, &stages);
    for stage in &mut stages {
        for schedule in stage.special.iter_mut().map(|(_, own)| own).chain([&mut stage.usual]) {
            if let Schedule::Teams(team) = schedule {
                team.size = team.size.min(invocations);
            }
        }
    }
    DevicePlan { invocations, stages, shared: shared_tensors(group) }
}

fn in_teams(teams: &Teams<'_>) -> StagePlan {
    let (usual, special) = teams.choose();
    let family = match teams.stage.reduce {
        None => "map",
        Some(_) if teams.windows_overlap() => "stencil",
        Some(_) => "reduce",
    };
    StagePlan { family, usual: Schedule::Teams(usual), special }
}

/// For a stage that is in no chain.
fn by_itself(teams: Teams<'_>) -> StagePlan {
    let Teams { cx, stage, .. } = teams;
    let is_long = |at: usize| cx.estimates.of(stage.axes[at].1) >= SIDE;
    if let Some(axis) =
        transposed_axis(stage).filter(|&at| is_long(at) && is_long(stage.axes.len() - 1))
        && stage.guard.is_true()
    {
        return StagePlan { family: "stencil", usual: Schedule::Squares(axis), special: None };
    }
    let Some(product) = Product::of(stage) else { return in_teams(&teams) };
    let (family, rows) = ("contraction", volume(&product.rows));
    if rows.less_eq(FEW_ROWS).is_true()
        || volume(&product.columns).less(MIN_TILED_COLUMNS).is_true()
    {
        return StagePlan { family, ..in_teams(&teams) };
    }
    // Each of the rows' sizes is at least 1 wherever the kernel runs.
    let may_be_few = rows.eval(&|_| Some(1)).is_none_or(|least| least <= FEW_ROWS);
    let special = may_be_few.then(|| {
        let results = cx.estimates.of(volume(&product.batch) * volume(&product.columns));
        let usual = match (Teams { results, ..teams }).choose() {
            (team, _) if volume(&product.depth).as_const().is_some() => team,
            (_, Some((_, Schedule::Teams(team)))) if team.size > 1 => team,
            (team, _) => team,
        };
        (Case::FewRows(FEW_ROWS), Schedule::Teams(usual))
    });
    StagePlan { family, usual: Schedule::Tiles(tiles::choose(cx, stage, &product)), special }
}

/// If every reduction is one result of a row's terms, the workgroup is just the largest team, which
/// then combines its totals by subgroups.
fn invocations(group: &Group, stages: &[StagePlan]) -> i64 {
    let size = |(plan, stage): (&StagePlan, &Stage)| match (plan.usual, plan.special) {
        (Schedule::Teams(team), None) if team.is_along_terms && team.size >= MIN_INVOCATIONS => {
            Some(team.size)
        }
        // In a chain, a few steps of a map go with each of a reduction's.
        _ => {
            let in_row = volume(&stage.all_axes()[stage.row_axes(group.rows?)?..]).as_const()?;
            Some(1 << (in_row / 4).clamp(MIN_INVOCATIONS, INVOCATIONS).ilog2())
        }
    };
    let sizes = stages.iter().zip(&group.stages).map(|own| size(own).unwrap_or(INVOCATIONS));
    sizes.max().unwrap_or(INVOCATIONS)
}

fn shared_tensors(group: &Group) -> Vec<usize> {
    let mut room = MAX_SHARED_ROWS_BYTES;
    let fits = |&tensor: &usize| {
        let own = &group.tensors[tensor];
        let length = group.rows.and_then(|rows| own.row_length(rows)?.as_const());
        let bytes = length.map(|length| length.saturating_mul(own.ty.dtype().size().max(4) as i64));
        bytes.filter(|&bytes| bytes <= room).inspect(|bytes| room -= bytes).is_some()
    };
    (group.arguments..group.tensors.len()).filter(fits).collect()
}
