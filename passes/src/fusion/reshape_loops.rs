//! Splits and merges a stage's axes, so that its loops follow its memory.

use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Result, Scope, Sym};

use super::stage::Stage;
use crate::structured::axes::{Axis, divisors, volume};

/// The most copies of a formula that unrolled axes may make.
const MAX_UNROLLED: i64 = 64;

/// The longest axis that is unrolled.
const MAX_UNROLLED_EXTENT: i64 = 8;

/// A vector axis is not split into runs shorter than this, unless they are whole vectors.
const MIN_VECTOR_RUN: i64 = 32;

/// The longest formula, and the shortest rows, for which a transposition is done in blocks.
const MAX_TRANSPOSED_INSTS: usize = 6;
const MIN_TRANSPOSED_RUN: i64 = 16;

const MAX_SPLITS: usize = 8;

impl Stage {
    /// Splits axes where they are divided, and sets apart the short ones that pick a formula.
    pub fn split_axes(&mut self, lanes: i64) -> Result<()> {
        if self.panel_width().is_some() {
            return Ok(());
        }
        for count in 0..MAX_SPLITS {
            let inner = tensmith_ir::symbols::Role::SplitAxis.size(count);
            let mut candidates = self.all_axes().into_iter();
            let Some(split) =
                candidates.find_map(|axis| self.split(axis, inner, lanes).transpose())
            else {
                break;
            };
            *self = split?;
        }
        self.order_reduced_axes();
        for n in (0..self.axes.len().saturating_sub(1)).rev() {
            let (axis, extent) = self.axes[n];
            let copies = (volume(&self.unrolled) * extent).as_const();
            if is_short(extent)
                && self.selects_by(axis)
                && copies.is_some_and(|copies| copies <= MAX_UNROLLED)
            {
                self.unrolled.insert(0, self.axes.remove(n));
            }
        }
        if let Some(at) = self.transposed_axis() {
            let last = self.axes.len() - 1;
            self.axes[at..last].rotate_left(1);
        }
        Ok(())
    }

    /// If this is a plain copy that reads across its input's rows, the position of the axis that
    /// runs along them. Neighbours on it share their cache lines.
    pub fn transposed_axis(&self) -> Option<usize> {
        if self.reduce.is_some()
            || !self.unrolled.is_empty()
            || self.value.insts().len() > MAX_TRANSPOSED_INSTS
        {
            return None;
        }
        let (&(last, _), others) = self.axes.split_last()?;
        self.loads().find_map(|load| {
            let step = |axis: Sym| load.indices[0].linear_in(axis).map(|(step, _)| step);
            let is_across = step(last).is_some_and(|step| {
                step.as_const().is_none_or(|n| n >= MIN_TRANSPOSED_RUN)
                    && step.bounds().max() != Some(1)
            });
            let is_along = |&(axis, extent): &Axis| {
                step(axis).is_some_and(|step| step.is(1))
                    && extent.as_const().is_none_or(|n| n >= MIN_TRANSPOSED_RUN)
            };
            others.iter().position(is_along).filter(|_| is_across)
        })
    }

    /// Puts last the reduced axis along which most loads are consecutive.
    fn order_reduced_axes(&mut self) {
        if let Some(reduce) = &mut self.reduce {
            let is_consecutive = |load: &Access<'_>, axis| {
                load.indices[0].linear_in(axis).is_some_and(|(step, _)| step.is(1))
            };
            reduce.axes.sort_by_key(|&(axis, _)| {
                reduce.term.loads().filter(|load| is_consecutive(load, axis)).count()
            });
        }
    }

    fn split(&self, (axis, extent): Axis, inner: Sym, lanes: i64) -> Result<Option<Self>> {
        let is_last = |axes: &[Axis]| axes.last().is_some_and(|last| last.0 == axis);
        let may_be_vector = is_last(&self.axes) || is_last(self.reduced_axes());
        for run in divisors(self.exprs(), axis) {
            let too_short = run.as_const().is_some_and(|run| {
                run < 2 || (may_be_vector && run % lanes != 0 && run < MIN_VECTOR_RUN)
            });
            let exact = extent.exact_div(run);
            if too_short || run == extent || (exact.is_none() && (!is_short(run) || may_be_vector))
            {
                continue;
            }
            let mut split = self.clone();
            let axes = match &mut split.reduce {
                Some(reduce) if reduce.axes.contains(&(axis, extent)) => &mut reduce.axes,
                _ => &mut split.axes,
            };
            let Some(at) = axes.iter().position(|other| other.0 == axis) else { continue };
            axes.splice(at..=at, [(axis, exact.unwrap_or(extent.ceil_div(run))), (inner, run)]);
            let whole = axis * run + inner;
            split.substitute(&[(axis, whole)]);
            if exact.is_some() {
                return Ok(Some(split));
            }
            // A last, partial run is worth its guards only to unroll a choice of formulas.
            if split.selects_by(inner)
                && !split.value.is_fallible()
                && split.value.bound_symbols().next().is_none()
            {
                split.guard_by(inner, whole.less(extent))?;
                return Ok(Some(split));
            }
        }
        Ok(None)
    }

    /// Keeps the store, and the loads that move with `axis`, to where `exists` holds.
    fn guard_by(&mut self, axis: Sym, exists: Expr) -> Result<()> {
        let scope = Scope::default();
        let result = scope.splice(&self.value, &|_| None, &|e| e, &mut |load| {
            let moves = load.indices[0].uses(axis) || load.guard.uses(axis);
            scope.read(Access {
                guard: if moves { load.guard.and(exists) } else { load.guard },
                ..load
            })
        });
        self.value = scope.finish(result)?;
        self.guard = self.guard.and(exists);
        Ok(())
    }

    /// Merges neighbouring axes that only ever act as one, leaving the first `kept` alone.
    pub fn merge_axes(&mut self, kept: usize) {
        let last = self.axes.len().saturating_sub(usize::from(self.panel_width().is_some()));
        for n in (kept + 1..last).rev() {
            let (outer, inner) = (self.axes[n - 1], self.axes[n]);
            if self.act_as_one(outer, inner) {
                self.axes.splice(n - 1..=n, [(inner.0, outer.1 * inner.1)]);
                self.substitute(&[(outer.0, 0.into())]);
            }
        }
        for n in (1..self.reduced_axes().len()).rev() {
            let (outer, inner) = (self.reduced_axes()[n - 1], self.reduced_axes()[n]);
            if self.act_as_one(outer, inner)
                && let Some(reduce) = &mut self.reduce
            {
                reduce.axes.splice(n - 1..=n, [(inner.0, outer.1 * inner.1)]);
                self.substitute(&[(outer.0, 0.into())]);
            }
        }
    }

    fn act_as_one(&self, (outer, _): Axis, (inner, run): Axis) -> bool {
        let both = outer * run + inner;
        self.exprs().into_iter().all(|e| e.replace(outer, 0).replace(inner, both) == e)
    }
}

fn is_short(extent: Expr) -> bool {
    extent.as_const().is_some_and(|extent| extent <= MAX_UNROLLED_EXTENT)
}
