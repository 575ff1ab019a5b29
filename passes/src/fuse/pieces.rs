//! Cuts a map where its formula changes along an axis, as a concatenation's does.
//!
//! Each piece is a stage without the choice, and can be the epilogue of its own producer, which
//! then writes its part of the concatenation in place.

use tensmith_ir::arith::View;
use tensmith_ir::axes::facts_of;
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::Inst;
use tensmith_ir::{DType, Expr, Facts, Result, Scope, Sym, symbols};

use crate::analysis::estimates::Estimates;

/// Each piece has loops of its own, so this bounds a kernel's code.
const MAX_PIECES: usize = 64;

/// A smaller map is not worth the code.
const MIN_ELEMENTS: i64 = 1024;

/// Stages that together store what `stage` does; itself, if it has no place to cut.
pub(super) fn into_pieces(stage: Stage, estimates: &Estimates) -> Result<Vec<Stage>> {
    if stage.reduce.is_some() || estimates.of(stage.points()) < MIN_ELEMENTS {
        return Ok(vec![stage]);
    }
    for (at, &(axis, extent)) in stage.axes.iter().enumerate() {
        // The estimates guess the order of the cuts, and the prover must then confirm it.
        let mut cuts = thresholds(&stage, axis);
        cuts.sort_by_key(|&cut| (estimates.of(cut), cut));
        let mut edges = [&[0.into()], &cuts[..], &[extent]].concat();
        edges.dedup();
        let is_ordered =
            edges.windows(2).all(|pair| Facts::default().holds(pair[0].less_eq(pair[1])));
        if is_ordered && (2..=MAX_PIECES).contains(&(edges.len() - 1)) {
            return edges.windows(2).map(|pair| piece(&stage, at, pair[0], pair[1])).collect();
        }
    }
    Ok(vec![stage])
}

/// The sizes with which the formula compares `axis`.
fn thresholds(stage: &Stage, axis: Sym) -> Vec<Expr> {
    let threshold = |(inst, dtype): &(Inst, DType)| {
        let (Inst::Index(condition), DType::Bool) = (inst, dtype) else { return None };
        let View::NonNegative(difference) = condition.view() else { return None };
        let (step, rest) = difference.linear_in(axis)?;
        match step.as_const().filter(|_| symbols::is_uniform(rest))? {
            1 => Some(-rest),
            -1 => Some(rest + 1),
            _ => None,
        }
    };
    stage.element.insts().iter().filter_map(threshold).collect()
}

/// The part of `stage` from `start` to `end` of its axis at position `at`.
fn piece(stage: &Stage, at: usize, start: Expr, end: Expr) -> Result<Stage> {
    let mut piece = stage.clone();
    let axis = stage.axes[at].0;
    piece.axes[at].1 = end - start;
    // The last axis stays, because it is the one along which the output is consecutive.
    let is_dropped = piece.axes[at].1.is(1) && at + 1 < stage.axes.len();
    let index = if is_dropped { start } else { start + axis };
    if is_dropped {
        piece.axes.remove(at);
    }
    // Under the piece's own range the comparisons are decided, and one formula is left.
    let (scope, facts) = (Scope::default(), facts_of(&piece.axes));
    let moved = |symbol| (symbol == axis).then_some(index);
    let element =
        scope.splice(&stage.element, &moved, &|e| facts.simplify(e), &mut |load| scope.read(load));
    Ok(Stage {
        element: scope.finish(element)?,
        offset: stage.offset.replace(axis, index),
        ..piece
    })
}
