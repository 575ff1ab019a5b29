//! Packs a task's panels in its scratch memory, for a right factor that is read where it lies.
//!
//! The loops follow the factor's memory. If its columns are neighbours:
//!
//! ```text
//! for each step of the depth: for each panel: copy its vectors
//! ```
//!
//! If it lies along the depth, as a transposed matrix does:
//!
//! ```text
//! for each panel: for each of its vectors: for each square of that many steps: transpose it
//! ```

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Reduce, is_packed, panel, panel_column};
use tensmith_ir::scalar::{Access, Body, Inst};
use tensmith_ir::tir::Stmt;
use tensmith_ir::{Expr, Scope, Target};

use crate::analysis::strides::is_consecutive;
use crate::cpu::plan::ContractionPlan;
use crate::structured::operands::copy_part;
use crate::write::{Point, Writer};

/// How many steps of the depth ahead the factor is asked for. Each is a stream too short to be foreseen.
const LEAD_STEPS: i64 = 8;

/// Some panels, over a part of the depth.
#[derive(Clone, Copy)]
pub(super) struct PanelCopy<'a> {
    pub target: &'a Target,
    pub plan: &'a ContractionPlan,
    pub reduce: &'a Reduce,
    /// How many columns the factor has.
    pub columns: Expr,
    /// The tensor in scratch memory.
    pub copy: usize,
    pub panels: (Expr, Expr),
    /// The range of the only reduced axis; all of them if `None`.
    pub depth: Option<(Expr, Expr)>,
    /// The steps that each panel has room for.
    pub room: Expr,
}

impl PanelCopy<'_> {
    fn width(&self) -> i64 {
        self.plan.vectors * self.plan.lanes
    }

    fn offset(&self) -> Expr {
        let step = position(&self.reduce.axes) - self.depth.map_or(0.into(), |(first, _)| first);
        ((panel() - self.panels.0) * self.room + step) * self.width() + panel_column()
    }

    /// The reduction that reads the copy.
    pub fn reader(&self) -> Option<Reduce> {
        let (term, scope, (_, right)) = (&self.reduce.term, Scope::default(), self.factors()?);
        let term = copy_part(&scope, term, term.result(), &|e| e, &mut |id, _| {
            let (indices, dtype) = (&[self.offset()], term.dtype());
            (id == right).then(|| {
                scope.read(Access { input: self.copy, indices, guard: true.into(), dtype })
            })
        });
        Some(Reduce { term: scope.finish(term).ok()?, ..self.reduce.clone() })
    }

    fn factors(&self) -> Option<(usize, usize)> {
        match self.reduce.term.insts()[self.reduce.term.result()].0 {
            Inst::Binary(_, left, right) => Some((left, right)),
            _ => None,
        }
    }

    /// The right factor, which is read only where `exists` holds.
    fn factor(&self, exists: Expr) -> Option<Body> {
        let (term, scope) = (&self.reduce.term, Scope::default());
        let factor = copy_part(&scope, term, self.factors()?.1, &|e| e, &mut |id, _| {
            term.load(id).map(|load| scope.read(Access { guard: load.guard.and(exists), ..load }))
        });
        scope.finish(factor).ok()
    }

    /// Copies the panels of the batch that `row` is in.
    pub fn write(&self, w: &mut Writer<'_>, row: &Point) {
        let exists = (panel() * self.width() + panel_column()).less(self.columns);
        let source = self.reduce.term.loads().find(|&load| is_packed(load));
        let (Some(whole), Some(partial), Some(source)) =
            (self.factor(true.into()), self.factor(exists), source)
        else {
            return;
        };
        let (first, end) = self.panels;
        let end_of_whole =
            w.define(end.minimum(self.columns / self.width()).maximum(first), end + 1);
        match self.reduce.axes[..] {
            [axis] if is_consecutive(source.indices[0], axis.0) && source.guard.is_true() => {
                w.repeat(first, end_of_whole, |w, number| {
                    self.transpose(w, (&whole, source), &row.with(panel(), number), axis);
                });
            }
            _ => self.copy_steps(w, (&whole, source), row, (first, end_of_whole)),
        }
        if !w.simplify(self.columns % self.width()).is(0) {
            self.copy_steps(w, (&partial, source), row, (end_of_whole, end));
        }
    }

    fn store(&self, w: &mut Writer<'_>, factor: &Body, point: &Point) {
        let (value, offset) =
            (w.evaluate(factor, point, None), point.in_first_lane(w, self.offset()));
        w.push(Stmt::Store(w.address(self.copy, offset), value, None));
    }

    fn prefetch(&self, w: &mut Writer<'_>, source: Access<'_>, point: &Point) {
        w.push(Stmt::Prefetch(w.address(source.input, point.at(w, source.indices[0]))));
    }

    fn for_each_vector(
        &self,
        w: &mut Writer<'_>,
        point: &Point,
        mut write: impl FnMut(&mut Writer<'_>, &Point),
    ) {
        let lanes = w.lanes(self.plan.lanes);
        for first in (0..self.width()).step_by(lanes.count) {
            write(w, &point.along(panel_column(), lanes.index() + first, lanes));
        }
    }

    fn copy_steps(
        &self,
        w: &mut Writer<'_>,
        (factor, source): (&Body, Access<'_>),
        row: &Point,
        panels: (Expr, Expr),
    ) {
        let axes = &self.reduce.axes;
        let (first, end) = self.depth.unwrap_or((0.into(), volume(axes)));
        let per_line = self.target.cache_line_bytes / source.dtype.size();
        let at = |step: Expr| row.and(&Point::scalar(tensmith_ir::axes::coordinates(step, axes)));
        w.repeat(first, panels.0.less(panels.1).select(end, first), |w, step| {
            w.repeat(panels.0, panels.1, |w, number| {
                for column in (0..self.width()).step_by(per_line) {
                    let ahead =
                        at(step + LEAD_STEPS).with(panel(), number).with(panel_column(), column);
                    self.prefetch(w, source, &ahead);
                }
                self.for_each_vector(w, &at(step).with(panel(), number), |w, point| {
                    self.store(w, factor, point)
                });
            });
        });
    }

    fn transpose(
        &self,
        w: &mut Writer<'_>,
        (factor, source): (&Body, Access<'_>),
        row: &Point,
        (axis, extent): Axis,
    ) {
        let ((first, end), side) = (self.depth.unwrap_or((0.into(), extent)), self.plan.lanes);
        let squares = w.simplify((end - first) / side);
        w.repeat(0, self.plan.vectors, |w, vector| {
            let lanes = w.lanes(side);
            let point = row.along(panel_column(), vector * side + lanes.index(), lanes);
            w.repeat(0, squares, |w, square| {
                let step = first + square * side;
                // The next vector's columns.
                for column in side..2 * side {
                    self.prefetch(
                        w,
                        source,
                        &row.with(panel_column(), vector * side + column).with(axis, step),
                    );
                }
                for neighbour in point.neighbours(axis, step, side as usize) {
                    self.store(w, factor, &neighbour);
                }
            });
            w.repeat(first + squares * side, end, |w, step| {
                self.store(w, factor, &point.with(axis, step))
            });
        });
    }
}
