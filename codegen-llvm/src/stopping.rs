//! Which loops look at the run's stop flag.
//!
//! The runtime looks between tasks, but one task can be as long as its inputs make it. So a loop
//! looks after each trip, unless it is known to be short, or is an innermost loop that walks through
//! a buffer. Those are the hot ones, and they end within one pass over memory.

use tensmith_ir::tir::{Rvalue, Stmt};
use tensmith_ir::{Expr, Sym};

/// This many statements take about a millisecond.
const MAX_UNWATCHED_STEPS: u64 = 1 << 22;

/// What is known of a loop once its body has been written.
pub(crate) struct Loop<'a> {
    pub(crate) counter: Sym,
    pub(crate) trips: Expr,
    pub(crate) body: &'a [Stmt],
    /// The most statements that one trip runs without looking.
    pub(crate) steps: u64,
}

impl Loop<'_> {
    /// The most statements that the whole loop runs without looking, or `None` if it must look.
    pub(crate) fn unwatched_steps(&self) -> Option<u64> {
        let trips = self.trips.bounds().max().map_or(u64::MAX, |trips| trips.max(0) as u64);
        let steps = trips.saturating_mul(self.steps);
        let is_innermost = self.steps < MAX_UNWATCHED_STEPS;
        (steps <= MAX_UNWATCHED_STEPS || trips <= 1 || (is_innermost && self.walks_a_buffer()))
            .then_some(steps.min(MAX_UNWATCHED_STEPS))
    }

    /// Whether each trip reaches elements that the one before did not.
    fn walks_a_buffer(&self) -> bool {
        let moves = |offset: Expr, with: &[Sym]| {
            with.iter().any(|&symbol| {
                offset.uses(symbol) && offset.linear_in(symbol).is_some_and(|(step, _)| !step.is(0))
            })
        };
        let mut moving = vec![self.counter];
        self.body.iter().any(|stmt| match *stmt {
            Stmt::Define(symbol, value) => {
                moving.extend(moves(value, &moving).then_some(symbol));
                false
            }
            // A masked load may lie outside its buffer, as in padding.
            Stmt::Let(_, Rvalue::Load(address, None)) | Stmt::Store(address, ..) => {
                moves(address.offset, &moving)
            }
            _ => false,
        })
    }
}
