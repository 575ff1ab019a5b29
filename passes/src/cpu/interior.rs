//! The interior of a padded reduction: the points whose windows touch no padding, and so need no
//! guards. A schedule may write a second version of its loops for them.

use tensmith_ir::arith::View;
use tensmith_ir::fused::{Reduce, Stage};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Scope, Sym};

/// A stage without some of its guards, and where it may stand in for the real one.
pub(super) struct Interior {
    /// Whether some neighbouring points, from the axes' values on, are all in the interior.
    pub condition: Expr,
    pub stage: Stage,
}

impl Interior {
    /// The interior for `count` neighbours along `axis`, without the guards that `is_dropped`
    /// picks. `None` if one of those is not linear in the axis and the taps.
    pub fn of(
        stage: &Stage,
        axis: Sym,
        count: i64,
        is_dropped: &dyn Fn(Expr) -> bool,
    ) -> Option<Self> {
        let reduce = stage.reduce.as_ref()?;
        let guards = reduce.term.loads().flat_map(|load| load.guard.conjuncts());
        let dropped = guards.filter(|&guard| !guard.is_true() && is_dropped(guard));
        let conditions: Option<Vec<Expr>> =
            dropped.map(|guard| at_worst(guard, reduce, axis, count)).collect();
        let condition = Expr::all(conditions?);

        let scope = Scope::default();
        let term = scope.splice(&reduce.term, &|_| None, &|e| e, &mut |load| {
            let kept = load.guard.conjuncts().into_iter().filter(|&guard| !is_dropped(guard));
            scope.read(Access { guard: Expr::all(kept), ..load })
        });
        let reduce = Reduce { term: scope.finish(term).ok()?, ..reduce.clone() };
        Some(Self { condition, stage: Stage { reduce: Some(reduce), ..stage.clone() } })
    }
}

/// `guard` at the tap and the neighbour that come closest to breaking it. A guard that is linear
/// holds everywhere if it holds there.
fn at_worst(guard: Expr, reduce: &Reduce, axis: Sym, count: i64) -> Option<Expr> {
    let View::NonNegative(mut slack) = guard.view() else { return None };
    if reduce.term.is_from_data(slack) {
        return None;
    }
    let taps = reduce.axes.iter().map(|&(tap, extent)| (tap, 0.into(), extent - 1));
    for (symbol, first, last) in taps.chain([(axis, axis.into(), axis + (count - 1))]) {
        let step = slack.linear_in(symbol)?.0.as_const()?;
        slack = slack.replace(symbol, if step < 0 { last } else { first });
    }
    Some(slack.greater_eq(0))
}
