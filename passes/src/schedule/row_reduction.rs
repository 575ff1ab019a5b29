//! The schedule of a reduction whose vectors run along its last reduced axis.

use tensmith_ir::tir::{Rvalue, Var};
use tensmith_ir::{DType, Expr, Sym};

use super::lanes::Span;
use super::map::{REDUCED_VECTORS, nest};
use super::reduce_loops::{BLOCK_STEPS, in_block, needs_blocks, reduce};
use super::vectorize::Point;
use super::writer::Writer;
use super::{Context, Tile};
use crate::fusion::stage::{Reduce, Stage};

pub(super) fn write(cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
    let Some(reduction) = &stage.reduce else { return };
    let Some((&last, outer)) = reduction.axes.split_last() else { return };
    let width = cx.lanes(DType::F32);
    let vectors =
        last.1.as_const().map_or(REDUCED_VECTORS, |n| (n / width).clamp(1, REDUCED_VECTORS));
    let span = w.span(last.1, width, vectors);
    // A tail of known length has lanes of its own, and so a total of its own.
    let tail = span.left.as_const().filter(|&left| left > 0);
    let lanes: Vec<usize> =
        (0..vectors).map(|_| width).chain(tail).map(|count| count as usize).collect();
    w.repeat(0, tile.count, |w, row| {
        let point = tile.row(w, stage, row);
        nest(w, &stage.axes[tile.axes..], &point, &mut |w, point| {
            let totals = reduce(w, reduction, outer, &lanes, &mut |w, at, totals| {
                let point = Point::scalar([&point.axes[..], at].concat());
                add_row(w, reduction, &point, (last.0, span), totals);
            });
            let (op, dtype) = (reduction.kind.op(), reduction.term.dtype());
            let (whole, tail) = totals.split_at(vectors as usize);
            let whole = whole[1..].iter().fold(whole[0], |sum, &total| w.binary(op, sum, total));
            let mut across = |var: Var| match w.ty(var).lanes {
                1 => var,
                _ => w.value(Rvalue::Reduce(reduction.kind, var), dtype, 1),
            };
            let (whole, tail) = (across(whole), tail.first().map(|&tail| across(tail)));
            let total = tail.map_or(whole, |tail| w.binary(op, whole, tail));
            w.store(stage, point, Some(total));
        });
    });
}

fn add_row(
    w: &mut Writer,
    reduction: &Reduce,
    point: &Point,
    (axis, span): (Sym, Span),
    totals: &[Var],
) {
    let cover = |w: &mut Writer, range: (Expr, Expr), totals: &[Var]| {
        w.vector_loop(range, span, &mut |w, indices, lanes| {
            let first = if lanes.count == span.width as usize { 0 } else { totals.len() - 1 };
            for (&index, &total) in indices.iter().zip(&totals[first..]) {
                let point = point.along(axis, index, lanes);
                w.accumulate(reduction.kind, &reduction.term, point, total);
            }
        });
    };
    let (extent, step) = (span.extent, span.width * span.unroll);
    if !needs_blocks(reduction, extent / step) {
        return cover(w, (0.into(), extent), totals);
    }
    let block = step * BLOCK_STEPS;
    w.repeat(0, extent.ceil_div(block), |w, n| {
        in_block(w, reduction, totals, |w, partial| {
            cover(w, (n * block, ((n + 1) * block).minimum(extent)), partial)
        });
    });
}
