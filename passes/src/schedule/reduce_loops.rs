//! The loops of a reduction. Short ones are written out, and long sums of floats are added up in
//! blocks, so that small terms are not lost against a large total.

use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Reduction, Sym};

use super::writer::Writer;
use crate::fusion::stage::Reduce;
use crate::structured::axes::{Axis, volume};

/// The most steps that are written out.
const MAX_UNROLLED_STEPS: i64 = 9;

/// The most steps that are added into one partial sum.
pub(super) const BLOCK_STEPS: i64 = 512;

/// Adds the terms at these values of the reduced axes to these totals.
type Step<'a> = &'a mut dyn FnMut(&mut Writer, &[(Sym, Expr)], &[Var]);

/// Runs `step` over `axes`, on totals with these numbers of lanes. Gives their final values.
pub(super) fn reduce(
    w: &mut Writer,
    reduction: &Reduce,
    axes: &[Axis],
    lanes: &[usize],
    step: Step<'_>,
) -> Vec<Var> {
    let totals = new_totals(w, reduction, lanes);
    loops(w, reduction, axes, &[], &totals, step);
    totals.into_iter().map(|total| w.read(total)).collect()
}

fn new_totals(w: &mut Writer, reduction: &Reduce, lanes: &[usize]) -> Vec<Var> {
    let dtype = reduction.term.dtype();
    lanes
        .iter()
        .map(|&lanes| w.fresh(Rvalue::Const(reduction.kind.identity(dtype)), dtype, lanes))
        .collect()
}

/// Whether `steps` additions could lose digits that blocks would keep.
pub(super) fn needs_blocks(reduction: &Reduce, steps: Expr) -> bool {
    reduction.kind == Reduction::Sum
        && reduction.term.dtype().is_float()
        && steps.as_const().is_none_or(|steps| steps > BLOCK_STEPS)
}

/// Runs `write` on totals of its own, and adds those to `totals`.
pub(super) fn in_block(
    w: &mut Writer,
    reduction: &Reduce,
    totals: &[Var],
    write: impl FnOnce(&mut Writer, &[Var]),
) {
    let lanes: Vec<usize> = totals.iter().map(|&total| w.ty(total).lanes).collect();
    let partial = new_totals(w, reduction, &lanes);
    write(w, &partial);
    for (&total, part) in totals.iter().zip(partial) {
        let (before, part) = (w.read(total), w.read(part));
        let after = w.binary(reduction.kind.op(), before, part);
        w.push(Stmt::Assign(total, after));
    }
}

fn loops(
    w: &mut Writer,
    reduction: &Reduce,
    axes: &[Axis],
    at: &[(Sym, Expr)],
    totals: &[Var],
    step: Step<'_>,
) {
    let Some((&(axis, extent), rest)) = axes.split_first() else { return step(w, at, totals) };
    let mut inner = |w: &mut Writer, n: Expr, totals: &[Var]| {
        loops(w, reduction, rest, &[at, &[(axis, n)]].concat(), totals, step);
    };
    let is_small = reduction.term.insts().len() <= 16;
    match (volume(axes).as_const(), extent.as_const()) {
        (Some(1..=MAX_UNROLLED_STEPS), Some(count)) if is_small => {
            (0..count).for_each(|n| inner(w, n.into(), totals))
        }
        _ if !needs_blocks(reduction, volume(axes)) => {
            w.repeat(0, extent, |w, n| inner(w, n, totals))
        }
        _ => {
            let block =
                volume(rest).as_const().map_or(1, |steps| (BLOCK_STEPS / steps.max(1)).max(1));
            w.repeat(0, extent.ceil_div(block), |w, n| {
                let end = if block == 1 { n + 1 } else { ((n + 1) * block).minimum(extent) };
                in_block(w, reduction, totals, |w, partial| {
                    w.repeat(n * block, end, |w, n| inner(w, n, partial))
                });
            });
        }
    }
}
