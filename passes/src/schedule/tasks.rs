//! Cuts the work of a stage or a group into tasks, and runs the schedules inside one.

use tensmith_ir::{DType, Expr, Value};

use super::choices::{STREAMED_PANELS, tile_rows};
use super::grid::Grid;
use super::map::REDUCED_VECTORS;
use super::writer::{Place, Writer};
use super::{Context, Family, Tile};
use crate::Knob;
use crate::fusion::group::Group;
use crate::fusion::stage::Stage;
use crate::structured::axes::volume;

/// About how many terms a task of maps and reductions has.
const TASK_TERMS: i64 = 8192;

/// How many rows pass together through the stages between two contractions.
const RUN_ROWS: i64 = 4;

/// The rows of a group's contractions that share one reading of their panels.
const GROUP_ROWS: i64 = 36;

/// From this many rows on, threads share the rows before the panels. Each then reads all weights,
/// but keeps its own rows from one kernel to the next.
const MIN_SPLIT_ROWS: i64 = 96;

/// With fewer tasks than this, one more for one thread is a noticeable loss.
const FEW_TASKS: i64 = 32;

/// Writes stages that do not depend on each other, each with tasks of its own, and gives the
/// number of all tasks.
pub(super) fn write_side_by_side(cx: &Context<'_>, w: &mut Writer, mut stages: Vec<Stage>) -> Expr {
    if stages.len() == 1 {
        return write_alone(cx, w, stages.remove(0));
    }
    stages
        .into_iter()
        .fold(0.into(), |first, stage| first + w.tasks_from(first, |w| write_alone(cx, w, stage)))
}

fn write_alone(cx: &Context<'_>, w: &mut Writer, mut stage: Stage) -> Expr {
    if let Some(width) = stage.panel_width() {
        return write_contraction(cx, w, stage, width);
    }
    stage.merge_axes(0);
    let family = Family::of(cx, &stage);
    let inner_axes = match family {
        Family::RowReduction => 0,
        Family::Stencil => 2,
        _ => 1,
    };
    let terms = cx.estimates.of(volume(stage.reduced_axes()) * volume(&stage.unrolled)).max(1);
    let most = stage.axes.len().saturating_sub(inner_axes);
    let row_terms =
        |count: usize| cx.estimates.of(volume(&stage.axes[count..])).saturating_mul(terms).max(1);
    let is_small = |count: usize| {
        volume(&stage.axes[count..]).as_const().is_some() && row_terms(count) <= TASK_TERMS
    };
    let count = (0..most).find(|&count| is_small(count)).unwrap_or(most);
    let step = cx.lanes(DType::F32) * REDUCED_VECTORS;
    let chunk = (TASK_TERMS / terms / step).max(1) * step;
    let cut = stage
        .axes
        .last()
        .map(|&(_, extent)| extent)
        .filter(|_| inner_axes == 1 && !is_small(count));
    let grid = Grid::new(
        1.into(),
        volume(&stage.axes[..count]),
        (TASK_TERMS / row_terms(count)).max(1),
        1,
    )
    .with_columns(cut.map_or(1.into(), |extent| extent.ceil_div(chunk)));
    let (mut tile, share) = grid.tile(w, count);
    tile.columns = cut.map(|extent| (share * chunk, ((share + 1) * chunk).minimum(extent)));
    family.write(cx, w, &stage, &tile);
    grid.tasks()
}

/// A task is one panel of one block of rows, and the block stays in cache while the panels pass.
/// If all panels fit in cache and the rows are many, a task has them all.
fn write_contraction(cx: &Context<'_>, w: &mut Writer, mut stage: Stage, width: i64) -> Expr {
    let Some(column) = stage.axes.pop() else { return 0.into() };
    let (rows, batch): (Vec<_>, Vec<_>) =
        stage.axes.iter().partition(|&&(axis, _)| stage.shares_panels_along(axis));
    stage.axes = [&batch[..], &rows, &[column]].concat();
    stage.merge_axes(stage.axes.len());
    let dtype = stage.reduce.as_ref().map_or(DType::F32, |reduction| reduction.term.dtype());
    let height = tile_rows(cx.target, dtype, width / cx.lanes(dtype));
    let depth = cx.estimates.of(volume(stage.reduced_axes())).max(1);
    let panels_fit = depth.saturating_mul(cx.estimates.of(column.1)).saturating_mul(4)
        <= cx.target.l2_bytes as i64 / 4;
    let most = match panels_fit {
        true => (cx.target.l1_bytes as i64 / 8 / depth).clamp(4 * height, 96),
        false => (cx.target.l2_bytes as i64 / 8 / depth).clamp(200, 256),
    };
    let most = cx.choose(&stage, Knob::BlockRows, &[24, 48, 96, 200, 400], most);
    let (period, panels) = (volume(&rows), column.1.ceil_div(width));
    let has_many_blocks = panels_fit && cx.estimates.of(period) >= 16 * most;
    let may_be_one_row = period.eval(&|_| Some(1)) == Some(1) && (period.is(1) || !panels_fit);
    let is_one_row = period.equals(1).and(may_be_one_row);
    let share = if has_many_blocks { panels } else { is_one_row.select(STREAMED_PANELS, 1) };
    let columns = if has_many_blocks { 1.into() } else { panels.ceil_div(share) };
    let mut grid = Grid::new(volume(&batch), period, most, height).with_columns(columns);
    if batch.is_empty() && !has_many_blocks && cx.choose(&stage, Knob::SplitRows, &[0, 1], 1) == 1 {
        grid = grid.halved(MIN_SPLIT_ROWS);
    }
    let (tile, number) = grid.tile(w, stage.axes.len() - 1);
    let end = if share.is(1) { number + 1 } else { ((number + 1) * share).minimum(panels) };
    Family::Contraction.write(
        cx,
        w,
        &stage,
        &Tile { columns: Some((number * share, end)), is_one_row, ..tile },
    );
    grid.tasks()
}

/// Writes a group whose stages share `rows`, and gives the number of tasks. The results that are
/// not in `w.places` yet are kept in scratch memory.
pub(super) fn write_group(cx: &Context<'_>, w: &mut Writer, mut group: Group, rows: Expr) -> Expr {
    let period = group.period(rows).unwrap_or(rows);
    let counts: Vec<usize> =
        group.stages.iter().map(|stage| stage.row_axes(rows).unwrap_or(0)).collect();
    group.stages.iter_mut().zip(&counts).for_each(|(stage, &count)| stage.merge_axes(count));
    let families: Vec<Family> = group.stages.iter().map(|stage| Family::of(cx, stage)).collect();
    let most = match families.iter().position(|&family| family == Family::Contraction) {
        Some(n) => {
            let stage = &group.stages[n];
            let each = cx.estimates.of(volume(stage.inner_rows(counts[n]))).max(1);
            (cx.choose(stage, Knob::BlockRows, &[12, 24, 36, 48, 96], GROUP_ROWS) / each).max(1)
        }
        None => {
            let terms =
                group.stages.iter().map(|stage| cx.estimates.of(stage.points())).max().unwrap_or(1);
            (TASK_TERMS / (terms / cx.estimates.of(rows).max(1)).max(1)).clamp(1, 1024)
        }
    };
    let periods =
        if period == rows { 1.into() } else { rows.exact_div(period).unwrap_or(rows / period) };
    let mut grid = Grid::new(periods, period, most, 1);
    if (3..FEW_TASKS).contains(&cx.estimates.of(grid.tasks())) {
        grid = grid.balanced();
    }
    let (tile, _) = grid.tile(w, 0);

    let keep = |w: &mut Writer, value: Value, tile: &Tile, most: i64| {
        if !w.places.contains_key(&value.index()) {
            let length = Group::row_length(cx, value, rows).unwrap_or(0.into());
            let buffer = w.scratch(cx.dtype(value), length * most);
            w.places.insert(
                value.index(),
                Place { buffer, first: (tile.outer * period + tile.start) * length },
            );
        }
    };
    let positions: Vec<usize> = (0..families.len()).collect();
    let is_plain = |n: usize| families[n] != Family::Contraction;
    for run in positions.chunk_by(|&a, &b| is_plain(a) && is_plain(b)) {
        let later = &group.stages[run[run.len() - 1] + 1..];
        for value in run.iter().map(|&n| group.stages[n].output) {
            if later.iter().flat_map(Stage::loads).any(|load| load.input == value.index()) {
                keep(w, value, &tile, most);
            }
        }
        let write_run = |w: &mut Writer, tile: &Tile, most: i64| {
            for &n in run {
                let stage = &group.stages[n];
                keep(w, stage.output, tile, most);
                let inner = if is_plain(n) { &[] } else { stage.inner_rows(counts[n]) };
                w.isolated(|w| {
                    families[n].write(
                        cx,
                        w,
                        stage,
                        &tile.refined(counts[n] + inner.len(), volume(inner)),
                    )
                });
            }
        };
        if run.len() == 1 || most <= RUN_ROWS {
            write_run(w, &tile, most);
            continue;
        }
        w.repeat(0, tile.count.ceil_div(RUN_ROWS), |w, n| {
            let start = w.define(tile.start + n * RUN_ROWS, period);
            let count =
                w.define((tile.count - n * RUN_ROWS).minimum(RUN_ROWS), (RUN_ROWS + 1).into());
            write_run(w, &Tile { start, count, ..tile }, RUN_ROWS);
        });
    }
    grid.tasks()
}
