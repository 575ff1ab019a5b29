//! What is known at one place in a program, and the questions that it answers.

mod learn;
mod prove;
mod simplify;
mod table;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::node::Kind;
use crate::poly::Poly;
use crate::rules::FREE;
use crate::{Expr, Range, Sym};
use table::Table;

/// The answer to "does this condition hold?".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    /// It holds wherever the facts do.
    Yes,
    /// It fails wherever the facts hold.
    No,
    /// It depends on the values, or no proof was found.
    Unknown,
}

/// Conditions that are known to hold.
///
/// Cloning takes constant time and adding a fact logarithmic time, so each region and loop can
/// have its own. Answers are remembered until a fact is added, and never depend on earlier
/// questions. Facts that contradict each other describe unreachable code: any answer may be given.
#[derive(Clone, Default)]
pub struct Facts {
    table: Table,
    memo: Arc<Mutex<Memo>>,
}

#[derive(Default)]
struct Memo {
    intervals: FxHashMap<Expr, Range>,
    ranges: FxHashMap<Expr, Range>,
    non_negative: FxHashMap<Expr, bool>,
    normalised: FxHashMap<Expr, Expr>,
    improved: FxHashMap<Expr, Expr>,
}

impl Facts {
    /// Adds `0 <= sym < extent`, and so `extent >= 1`. What was known of `sym` still holds.
    pub fn bind(&mut self, sym: Sym, extent: impl Into<Expr>) {
        self.learn_variable(sym, extent.into());
    }

    /// Adds `condition`.
    pub fn assume(&mut self, condition: Expr) {
        let condition = FREE.truth(condition);
        let normalised = self.normalise(condition);
        let simplified = self.improve(normalised);
        self.learn(normalised);
        if simplified != normalised {
            self.learn(simplified);
        }
        self.remember(condition);
    }

    /// An expression with the same value wherever the facts hold, and usually fewer operations.
    pub fn simplify(&self, expr: Expr) -> Expr {
        self.improve(self.normalise(expr))
    }

    /// Decides `condition`, if it can.
    pub fn prove(&self, condition: Expr) -> Proof {
        match self.decide(self.simplify(FREE.truth(condition))) {
            Some(true) => Proof::Yes,
            Some(false) => Proof::No,
            None => Proof::Unknown,
        }
    }

    /// Whether `condition` is proved.
    pub fn holds(&self, condition: Expr) -> bool {
        self.prove(condition) == Proof::Yes
    }

    /// A range that contains every value of `expr` wherever the facts hold.
    pub fn range(&self, expr: Expr) -> Range {
        let compute = || {
            let simpler = self.normalise(expr);
            self.tighten(simpler, self.interval(simpler).narrowed(self.interval(expr)))
        };
        self.memoised(|memo| &mut memo.ranges, expr, compute)
    }

    /// The range by interval arithmetic alone. It never calls the prover, which relies on it.
    pub(crate) fn interval(&self, expr: Expr) -> Range {
        if expr.0.depth == 0 {
            return self.recorded(expr);
        }
        let compute = || {
            let range = expr.kind().range(&|child| self.interval(child));
            match expr.kind() {
                Kind::Sum(sum) => range.narrowed(self.recorded_for(sum)),
                _ => range.narrowed(self.recorded(expr)),
            }
        };
        self.memoised(|memo| &mut memo.intervals, expr, compute)
    }

    fn recorded(&self, expr: Expr) -> Range {
        self.table.get(expr).map_or(expr.bounds(), |entry| entry.range)
    }

    /// What is recorded of a sum, at any scale and offset.
    fn recorded_for(&self, sum: &Poly) -> Range {
        if !self.table.has_sums() {
            return Range::ALL;
        }
        let (scale, base, offset) = sum.affine();
        self.recorded(base.intern()).times(Range::point(scale)).plus(Range::point(offset))
    }

    fn memoised<T: Copy>(
        &self,
        answers: fn(&mut Memo) -> &mut FxHashMap<Expr, T>,
        question: Expr,
        compute: impl FnOnce() -> T,
    ) -> T {
        if let Some(&answer) = answers(&mut self.memo()).get(&question) {
            return answer;
        }
        let answer = compute();
        answers(&mut self.memo()).insert(question, answer);
        answer
    }

    fn memo(&self) -> MutexGuard<'_, Memo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.table.sorted()).finish()
    }
}
