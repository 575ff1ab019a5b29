//! The schedule of a stage whose vectors run along its last axis: maps, stencils, and reductions
//! across columns.

use tensmith_ir::scalar::{Body, Inst};
use tensmith_ir::tir::Var;
use tensmith_ir::{DType, Expr, symbols};

use super::prefetch::Streams;
use super::reduce_loops::reduce;
use super::vectorize::Point;
use super::writer::Writer;
use super::{Context, Family, Tile};
use crate::Knob;
use crate::fusion::stage::Stage;
use crate::structured::axes::Axis;
use crate::structured::estimate::cost;

/// How many vectors are reduced side by side, to hide the latency of each step.
pub(super) const REDUCED_VECTORS: i64 = 4;

/// With fewer runs along an axis, most of them touch its padding.
const MIN_RUNS_FOR_INTERIOR: i64 = 5;

/// How many elements of a cache line a transposition takes while it has the line.
const TRANSPOSED_POINTS: i64 = 8;

/// How far ahead a map with many streams asks for each.
const LEAD_ELEMENTS: i64 = 48;

pub(super) fn write(cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
    // Each side knows the choice, and so computes only its own formula.
    let choice = choice_by_sizes(&stage.value).unwrap_or(true.into());
    w.branch(choice, |w, _| write_rows(cx, w, stage, tile));
}

/// A condition that picks between two formulas, and is the same for all elements.
fn choice_by_sizes(body: &Body) -> Option<Expr> {
    body.insts().iter().find_map(|(inst, _)| {
        let Inst::Select(condition, ..) = *inst else { return None };
        let Inst::Index(condition) = body.insts()[condition].0 else { return None };
        symbols::is_uniform(condition).then_some(condition)
    })
}

fn write_rows(cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
    w.repeat(0, tile.count, |w, row| {
        let point = tile.row(w, stage, row);
        let Some((&last, mut middle)) = stage.axes[tile.axes..].split_last() else {
            return write_points(w, stage, &[point], &Streams::default());
        };
        let (mut neighbours, mut run) = (None, 1);
        if Family::of(cx, stage) == Family::Stencil
            && let Some((&axis, rest)) = middle.split_last()
        {
            (neighbours, middle) = (Some(axis), rest);
            let usual =
                if stage.reduce.is_some() { stencil_points(axis.1) } else { TRANSPOSED_POINTS };
            run = cx.choose(stage, Knob::StencilPoints, &[1, 2, 4, 7], usual);
        }
        nest(w, middle, &point, &mut |w, point| match neighbours {
            None => along(cx, w, stage, tile, std::slice::from_ref(point), last),
            Some(axis) => in_runs(w, stage, point, (axis, run), &mut |w, stage, points| {
                along(cx, w, stage, tile, points, last)
            }),
        });
    });
}

/// How many neighbouring points share their loads: the run that repeats least at the end.
fn stencil_points(extent: Expr) -> i64 {
    let computed = |run: i64| extent.ceil_div(run).as_const().map(|runs| runs * (2 * run + 1));
    [4, 5, 7]
        .into_iter()
        .min_by_key(|&run| computed(run).map(|cost| cost + cost * run / 32))
        .unwrap_or(4)
}

/// Plain loops over `axes`.
pub(super) fn nest(
    w: &mut Writer,
    axes: &[Axis],
    point: &Point,
    write: &mut dyn FnMut(&mut Writer, &Point),
) {
    match axes.split_first() {
        None => write(w, point),
        Some((&(axis, extent), rest)) => {
            w.repeat(0, extent, |w, n| nest(w, rest, &point.with(axis, n), write))
        }
    }
}

/// Covers an axis in runs of neighbouring points. The last run overlaps the one before it. On a
/// long axis, the runs that are clear of its padding get a version of the stage without guards.
fn in_runs(
    w: &mut Writer,
    stage: &Stage,
    point: &Point,
    ((axis, extent), most): (Axis, i64),
    write: &mut dyn FnMut(&mut Writer, &Stage, &[Point]),
) {
    let is_along = |guard: Expr| guard.uses(axis);
    let is_vector = |guard: Expr| stage.axes.last().is_some_and(|last| guard.uses(last.0));
    let clear =
        stage.reduce.as_ref().and_then(|reduction| reduction.interior(axis, most, &is_along));
    let is_worth = |clear: &Expr| {
        !clear.is_true()
            && !is_vector(*clear)
            && extent.as_const().is_none_or(|n| n >= MIN_RUNS_FOR_INTERIOR * most)
    };
    let interior = clear.filter(is_worth).zip(stage.unguarded(&is_along));
    w.branch(extent.greater_eq(most), |w, is_long| {
        let run = if is_long { most } else { 1 };
        w.repeat(0, extent.ceil_div(run), |w, n| {
            let first = w.define((n * run).minimum(extent - run), extent - run + 1);
            let points: Vec<Point> = (0..run).map(|k| point.with(axis, first + k)).collect();
            match interior.as_ref().filter(|_| is_long) {
                Some((clear, inside)) => w.branch(points[0].at(w, *clear), |w, is_clear| {
                    write(w, if is_clear { inside } else { stage }, &points);
                }),
                None => write(w, stage, &points),
            }
        });
    });
}

fn along(
    cx: &Context<'_>,
    w: &mut Writer,
    stage: &Stage,
    tile: &Tile,
    points: &[Point],
    (axis, extent): Axis,
) {
    let is_light =
        stage.value.insts().iter().map(|(inst, _)| cost(inst).max(1)).sum::<usize>() <= 32;
    let unroll = match &stage.reduce {
        Some(_) if points.len() == 1 => REDUCED_VECTORS,
        None if is_light
            && points.len() == 1
            && stage.unrolled.is_empty()
            && extent.as_const().is_some() =>
        {
            2
        }
        _ => 1,
    };
    let has_many_streams =
        !stage.unrolled.is_empty() && cx.choose(stage, Knob::PrefetchRows, &[0, 1], 1) == 1;
    let streams =
        if has_many_streams { Streams::of(cx, w, stage, axis) } else { Streams::default() };
    let span = w.span(extent, cx.lanes(DType::F32), unroll);
    w.vector_loop(tile.columns.unwrap_or((0.into(), extent)), span, &mut |w, indices, lanes| {
        let all = points
            .iter()
            .flat_map(|point| indices.iter().map(move |&index| point.along(axis, index, lanes)));
        write_points(w, stage, &all.collect::<Vec<_>>(), &streams);
    });
}

fn write_points(w: &mut Writer, stage: &Stage, points: &[Point], streams: &Streams) {
    let mut points = points.to_vec();
    for &(axis, extent) in &stage.unrolled {
        let values = 0..extent.as_const().unwrap_or(0);
        points = points
            .iter()
            .flat_map(|point| values.clone().map(move |n| point.with(axis, Expr::from(n))))
            .collect();
    }
    streams.request(w, &points, 1, &|_| LEAD_ELEMENTS.into());
    let totals: Vec<Option<Var>> = match &stage.reduce {
        None => vec![None; points.len()],
        Some(reduction) => {
            let lanes: Vec<usize> = points.iter().map(|point| point.lanes.count).collect();
            let totals = reduce(w, reduction, &reduction.axes, &lanes, &mut |w, at, totals| {
                for (point, &total) in points.iter().zip(totals) {
                    let point = Point { axes: [&point.axes[..], at].concat(), lanes: point.lanes };
                    w.accumulate(reduction.kind, &reduction.term, point, total);
                }
            });
            totals.into_iter().map(Some).collect()
        }
    };
    points.iter().zip(totals).for_each(|(point, total)| w.store(stage, point, total));
}
