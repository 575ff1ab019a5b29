//! Several axes counted as one, in steps of a few consecutive points. That is how invocations and
//! workgroups share them out.

use tensmith_ir::axes::{Axis, coordinates, facts_of, volume};
use tensmith_ir::fused::TOTAL;
use tensmith_ir::scalar::{Body, Inst};
use tensmith_ir::symbols::Role;
use tensmith_ir::{Expr, Sym};

use crate::analysis::strides::{step, stride};
use crate::write::{Point, Writer};

/// The most elements that a GPU loads at once.
pub(super) const VECTOR: i64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub axes: &'a [Axis],
    /// The points in a step. It divides the last axis.
    pub lanes: i64,
}

impl Walk<'_> {
    /// The axes, with the last counting steps.
    fn in_steps(self) -> Vec<Axis> {
        let mut axes = self.axes.to_vec();
        axes.last_mut().into_iter().for_each(|(_, extent)| *extent = *extent / self.lanes);
        axes
    }

    pub fn steps(self) -> Expr {
        volume(&self.in_steps())
    }

    /// `outer` at the step of this `number`, which must exist.
    pub fn point(self, w: &mut Writer<'_>, outer: &Point, number: Expr) -> Point {
        let number = w.define(number, self.steps());
        let mut point = outer.and(&Point::scalar(coordinates(number, &self.in_steps())));
        if let Some((_, last)) = point.axes.last_mut().filter(|_| self.lanes > 1) {
            point.lanes = w.lanes(self.lanes);
            *last = *last * self.lanes + point.lanes.index();
        }
        point
    }
}

/// Whether `axes` end in one that is sure to be whole vectors.
pub(super) fn has_whole_vectors(axes: &[Axis]) -> bool {
    axes.last().is_some_and(|&(_, extent)| (extent % VECTOR).is(0))
}

/// How far `expr` moves from lane to lane of any vector along `axis`, if it moves evenly.
pub(super) fn step_in_vector(expr: Expr, axis: Sym) -> Option<Expr> {
    step(expr, axis).or_else(|| {
        let lane = Role::Lane.size(VECTOR as usize);
        step(
            facts_of(&[(lane, VECTOR.into())]).simplify(expr.replace(axis, axis * VECTOR + lane)),
            lane,
        )
    })
}

/// Whether `formula` gains by vectors along `axis`: each load is of one element or of consecutive
/// ones, and nothing else differs between lanes.
pub(super) fn suits_vectors(formula: &Body, axis: Sym) -> bool {
    let is_fixed = |expr: Expr| step_in_vector(expr, axis).is_some_and(|step| step.is(0));
    formula.insts().iter().all(|(inst, _)| match *inst {
        Inst::Load { input: TOTAL, .. } => true,
        // The step of a dim that may broadcast is 0 or 1.
        Inst::Load { ref indices, guard, .. } => {
            is_fixed(guard)
                && step_in_vector(indices[0], axis).is_some_and(|step| step.within(2).is_true())
        }
        Inst::Index(index) => is_fixed(index),
        Inst::Bind { value, .. } => !formula.symbols_of(value).contains(&axis),
        _ => true,
    })
}

/// How many of a formula's loads skip through memory if neighbouring invocations go along `along`.
/// The others are coalesced.
pub(super) fn scattered_loads(formula: &Body, along: Option<&Axis>, all: &[Axis]) -> usize {
    let Some(&(axis, _)) = along else { return usize::MAX };
    let loads = formula.loads().filter(|load| load.input != TOTAL);
    loads.filter(|load| stride(load.indices[0], axis, all) > 1.0).count()
}
