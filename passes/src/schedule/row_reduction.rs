//! The schedule of a reduction whose vectors run along its last reduced axis.

use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr};

use super::map::{REDUCED_VECTORS, nest};
use super::reduce_loops::{BLOCK_STEPS, in_block, needs_blocks, reduce};
use super::vectorize::Point;
use super::writer::Writer;
use super::{Context, Tile};
use crate::fusion::stage::{Reduce, Stage};
use crate::structured::axes::Axis;

pub(super) fn write(cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
    let Some(reduction) = &stage.reduce else { return };
    let Some((&last, outer)) = reduction.axes.split_last() else { return };
    let width = cx.lanes(DType::F32);
    let vectors =
        last.1.as_const().map_or(REDUCED_VECTORS, |n| (n / width).clamp(1, REDUCED_VECTORS));
    // A tail of known length has lanes of its own, and so a total of its own.
    let tail = w.simplify(last.1 % width).as_const().filter(|&left| left > 0);
    let lanes: Vec<usize> =
        (0..vectors).map(|_| width).chain(tail).map(|count| count as usize).collect();
    w.repeat(0, tile.count, |w, row| {
        let point = tile.row(w, stage, row);
        nest(w, &stage.axes[tile.axes..], &point, &mut |w, point| {
            let totals = reduce(w, reduction, outer, &lanes, &mut |w, at, totals| {
                let point = Point::scalar([&point.axes[..], at].concat());
                add_row(w, reduction, &point, last, (width, vectors), totals);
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
    (axis, extent): Axis,
    shape: (i64, i64),
    totals: &[Var],
) {
    let cover = |w: &mut Writer, range: (Expr, Expr), totals: &[Var]| {
        w.vector_loop(range, extent, shape, &mut |w, indices, lanes| {
            let first =
                totals.iter().position(|&total| w.ty(total).lanes == lanes.count).unwrap_or(0);
            for (&index, &total) in indices.iter().zip(&totals[first..]) {
                if w.ty(total).lanes == lanes.count {
                    w.accumulate(
                        reduction.kind,
                        &reduction.term,
                        point.along(axis, index, lanes),
                        total,
                    );
                } else {
                    // A tail whose length only a branch has made known.
                    for lane in 0..lanes.count {
                        add_scalar(
                            w,
                            reduction,
                            point.with(axis, index.replace(lanes.symbol(), lane)),
                            total,
                        );
                    }
                }
            }
        });
    };
    let step = shape.0 * shape.1;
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

/// Combines one term with the first lane of `total`.
fn add_scalar(w: &mut Writer, reduction: &Reduce, point: Point, total: Var) {
    let ty = w.ty(total);
    let identity = Rvalue::Const(reduction.kind.identity(ty.dtype));
    let single = w.fresh(identity.clone(), ty.dtype, 1);
    w.accumulate(reduction.kind, &reduction.term, point, single);
    let single = w.read(single);
    let (term, rest) = (w.splat(single, ty.lanes), w.value(identity, ty.dtype, ty.lanes));
    let picked = (0..ty.lanes).map(|lane| if lane == 0 { 0 } else { ty.lanes + lane }).collect();
    let (before, term) =
        (w.read(total), w.value(Rvalue::Shuffle(term, rest, picked), ty.dtype, ty.lanes));
    let after = w.binary(reduction.kind.op(), before, term);
    w.push(Stmt::Assign(total, after));
}
