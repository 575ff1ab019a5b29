//! Cuts a map where its formula changes along an axis, as a concatenation's does.
//!
//! Each piece is a stage without the choice, and can be the epilogue of its own producer, which
//! then writes its part of the concatenation in place.

use tensmith_ir::arith::View;
use tensmith_ir::scalar::Inst;
use tensmith_ir::{DType, Expr, Facts, Result, Scope, Sym, symbols};

use super::stage::Stage;
use crate::structured::axes::facts_of;
use crate::structured::estimate::Estimates;

const MAX_PIECES: usize = 64;

/// A smaller map is not worth the code.
const MIN_ELEMENTS: i64 = 1024;

impl Stage {
    /// Stages that together store what this one does; itself, if it has no place to cut.
    pub fn into_pieces(self, estimates: &Estimates) -> Result<Vec<Self>> {
        if self.reduce.is_some() || estimates.of(self.points()) < MIN_ELEMENTS {
            return Ok(vec![self]);
        }
        for (at, &(axis, extent)) in self.axes.iter().enumerate() {
            let mut edges = self.thresholds(axis);
            edges.sort_by_key(|&edge| (estimates.of(edge), edge));
            let mut edges = [&[0.into()], &edges[..], &[extent]].concat();
            edges.dedup();
            let is_ordered =
                edges.windows(2).all(|pair| Facts::default().holds(pair[0].less_eq(pair[1])));
            if is_ordered && (3..=MAX_PIECES + 1).contains(&edges.len()) {
                return edges.windows(2).map(|pair| self.piece(at, pair[0], pair[1])).collect();
            }
        }
        Ok(vec![self])
    }

    /// The sizes with which the formula compares `axis`.
    fn thresholds(&self, axis: Sym) -> Vec<Expr> {
        let threshold = |(inst, dtype): &(Inst, DType)| {
            let (Inst::Index(condition), DType::Bool) = (inst, dtype) else { return None };
            let View::NonNegative(difference) = condition.view() else { return None };
            let (step, rest) = difference.linear_in(axis)?;
            let is_size = symbols::is_uniform(rest);
            match step.as_const().filter(|_| is_size)? {
                1 => Some(-rest),
                -1 => Some(rest + 1),
                _ => None,
            }
        };
        self.value.insts().iter().filter_map(threshold).collect()
    }

    fn piece(&self, at: usize, start: Expr, end: Expr) -> Result<Self> {
        let mut piece = self.clone();
        let axis = self.axes[at].0;
        piece.axes[at].1 = end - start;
        // The last axis stays, because it is the one along which the output is consecutive.
        let is_dropped = piece.axes[at].1.is(1) && at + 1 < self.axes.len();
        let index = if is_dropped { start } else { start + axis };
        if is_dropped {
            piece.axes.remove(at);
        }
        let (scope, facts) = (Scope::default(), facts_of(&piece.axes));
        let moved = |symbol| (symbol == axis).then_some(index);
        let result =
            scope.splice(&self.value, &moved, &|e| facts.simplify(e), &mut |load| scope.read(load));
        Ok(Self { value: scope.finish(result)?, offset: self.offset.replace(axis, index), ..piece })
    }
}
