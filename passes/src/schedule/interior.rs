//! Finds where a run of points is clear of all padding, so that its loads need no guards.

use tensmith_ir::arith::View;
use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Scope, Sym};

use super::Context;
use crate::fusion::stage::{Reduce, Stage};
use crate::structured::axes::{Axis, position, volume};

/// With more terms than this, finding a row's pointers is a small part of a tile's work.
const MAX_TERMS: i64 = 640;

/// With fewer tiles along a line of the image, too few of them are clear.
const MIN_TILES_PER_LINE: i64 = 8;

/// A second version of a contraction's register tile, for rows that lie on one line of the image
/// and clear of its padding. Their pointers are one base and constant steps.
pub(super) struct Interior {
    /// The axis along the line.
    pub axis: Axis,
    /// Whether the tile that starts at the axes' values is clear of padding.
    pub clear: Expr,
    pub stage: Stage,
}

impl Interior {
    /// The interior of tiles of `height` out of `rows`, if it is worth its code.
    pub fn of(cx: &Context<'_>, stage: &Stage, rows: &[Axis], height: i64) -> Option<Self> {
        let (&axis, reduction) = (rows.last()?, stage.reduce.as_ref()?);
        let is_evenly_spaced = |load: Access<'_>| {
            let rows: Vec<Axis> =
                rows.iter().copied().filter(|row| stage.shares_panels_along(row.0)).collect();
            let rest = load.indices[0]
                .linear_in(axis.0)
                .map(|(step, _)| load.indices[0] - step * position(&rows));
            load.guard.is_true()
                && rest.is_some_and(|rest| rows.iter().all(|row| !rest.uses(row.0)))
        };
        // Rows that share elements within the inner loop would keep them in registers, and spill.
        let overlaps = |load: Access<'_>| {
            let step =
                |axis: Sym| load.indices[0].linear_in(axis).and_then(|(step, _)| step.as_const());
            let inner = reduction
                .axes
                .last()
                .and_then(|&(inner, extent)| Some(step(inner)? * extent.as_const()?));
            step(axis.0).zip(inner).is_some_and(|(row, span)| 0 < row && row < span)
        };
        let is_worth = stage.shares_panels_along(axis.0)
            && cx.estimates.of(axis.1) >= MIN_TILES_PER_LINE * height
            && cx.estimates.of(volume(&reduction.axes)) <= MAX_TERMS
            && (reduction.axes.len() > 1
                || !reduction.term.loads().all(|load| load.guard.is_true())
                || axis.1.as_const().is_some())
            && !reduction.term.loads().all(is_evenly_spaced)
            && !reduction.term.loads().any(overlaps);
        let clear = reduction.interior(axis.0, height, &|_| true).filter(|_| is_worth)?;
        Some(Self { axis, clear, stage: stage.unguarded(&|_| true)? })
    }
}

impl Reduce {
    /// A condition under which the guards that `is_wanted` picks hold for every term, at `count`
    /// points along `axis` from its own value on. `None` if a guard is not linear in those.
    pub fn interior(
        &self,
        axis: Sym,
        count: i64,
        is_wanted: &dyn Fn(Expr) -> bool,
    ) -> Option<Expr> {
        let guards = self.term.loads().flat_map(|load| load.guard.conjuncts());
        let at_worst = |guard: Expr| {
            let View::NonNegative(mut slack) = guard.view() else { return None };
            if self.term.bound_symbols().any(|(symbol, _)| slack.uses(symbol)) {
                return None;
            }
            let spans = self.axes.iter().map(|&(tap, extent)| (tap, 0.into(), extent - 1));
            for (symbol, first, last) in spans.chain([(axis, axis.into(), axis + (count - 1))]) {
                let step = slack.linear_in(symbol)?.0.as_const()?;
                slack = slack.replace(symbol, if step < 0 { last } else { first });
            }
            Some(slack.greater_eq(0))
        };
        let conditions: Option<Vec<Expr>> =
            guards.filter(|&guard| !guard.is_true() && is_wanted(guard)).map(at_worst).collect();
        conditions.map(Expr::all)
    }
}

impl Stage {
    /// This stage without the guards of its reduction that `is_wanted` picks.
    pub fn unguarded(&self, is_wanted: &dyn Fn(Expr) -> bool) -> Option<Self> {
        let (reduce, scope) = (self.reduce.clone()?, Scope::default());
        let term = scope.splice(&reduce.term, &|_| None, &|e| e, &mut |load| {
            let kept = load.guard.conjuncts().into_iter().filter(|&guard| !is_wanted(guard));
            scope.read(Access { guard: Expr::all(kept), ..load })
        });
        Some(Self {
            reduce: Some(Reduce { term: scope.finish(term).ok()?, ..reduce }),
            ..self.clone()
        })
    }
}
