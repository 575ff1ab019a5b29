//! The middle of an axis: the points at which indices that bend near its ends are straight.
//!
//! Padding of every mode, and windows that overhang, make an index or a guard change its formula near
//! the ends. A vector of such points needs masks or a gather. So each comparison, minimum, maximum and
//! remainder is replaced by what it is halfway along a long axis, and the conditions for that are
//! collected. They are all linear, so they hold for a vector if they hold for its two end lanes.

use tensmith_ir::arith::View;
use tensmith_ir::fused::Stage;
use tensmith_ir::{Expr, Sym, symbols};

/// What dynamic sizes are taken to be in finding the middle. Any value gives right results.
const LONG: i64 = 1 << 10;

/// A stage with straight indices, and where it may stand in for the real one.
pub(super) struct Middle {
    pub stage: Stage,
    axis: Sym,
    /// Each is linear in the axis, and not negative in the middle.
    slacks: Vec<Expr>,
}

impl Middle {
    /// `None` if nothing bends along `axis`.
    pub fn of(stage: &Stage, axis: Sym) -> Option<Self> {
        let mut finder = Finder { stage, axis, slacks: Vec::new() };
        let mut straight = stage.clone();
        straight.element = stage.element.map_exprs(&mut |e| finder.straighten(e));
        if let Some(reduce) = &mut straight.reduce {
            reduce.term = reduce.term.map_exprs(&mut |e| finder.straighten(e));
        }
        (!finder.slacks.is_empty()).then_some(Self { stage: straight, axis, slacks: finder.slacks })
    }

    /// Whether all points from `first` to `last` are in the middle. It uses the stage's other axes.
    pub fn holds(&self, first: Expr, last: Expr) -> Expr {
        Expr::all(self.slacks.iter().map(|slack| {
            let falls = slack.linear_in(self.axis).is_some_and(|(step, _)| step.less(0).is_true());
            slack.replace(self.axis, if falls { last } else { first }).greater_eq(0)
        }))
    }
}

struct Finder<'a> {
    stage: &'a Stage,
    axis: Sym,
    slacks: Vec<Expr>,
}

impl Finder<'_> {
    fn straighten(&mut self, expr: Expr) -> Expr {
        if !expr.uses(self.axis) {
            return expr;
        }
        let mut each = |all: Vec<Expr>| -> Vec<Expr> {
            all.into_iter().map(|operand| self.straighten(operand)).collect()
        };
        match expr.view() {
            View::Sum(terms) => each(terms).into_iter().sum(),
            View::Product(factors) => each(factors).into_iter().product(),
            View::And(all) => Expr::all(each(all)),
            View::Or(all) => Expr::any(each(all)),
            View::Select(condition, a, b) => match self.straighten(condition).as_const() {
                Some(holds) => self.straighten(if holds != 0 { a } else { b }),
                None => expr,
            },
            View::NonNegative(a) => {
                let a = self.straighten(a);
                self.settle(a).map_or(a.greater_eq(0), Expr::from)
            }
            View::Min(a, b) => {
                let (a, b) = (self.straighten(a), self.straighten(b));
                self.settle(b - a).map_or(a.minimum(b), |is_first| if is_first { a } else { b })
            }
            View::Max(a, b) => {
                let (a, b) = (self.straighten(a), self.straighten(b));
                self.settle(a - b).map_or(a.maximum(b), |is_first| if is_first { a } else { b })
            }
            View::Mod(a, b) => {
                let a = self.straighten(a);
                let bounds = [a, b - 1 - a].map(|slack| self.with_margin(slack));
                let [Some(low), Some(high)] = bounds else { return a % b };
                self.slacks.extend([low, high]);
                a
            }
            _ => expr,
        }
    }

    /// Whether `difference` is at least 0 in the middle, if that can be made a condition.
    fn settle(&mut self, difference: Expr) -> Option<bool> {
        let sides = [(true, difference), (false, -difference - 1)];
        let (holds, slack) =
            sides.into_iter().find_map(|(holds, slack)| Some((holds, self.with_margin(slack)?)))?;
        self.slacks.push(slack);
        Some(holds)
    }

    /// `slack` at the worst point of the axes that a vector covers whole, if it is linear and is not
    /// negative in most of the axis.
    fn with_margin(&self, mut slack: Expr) -> Option<Expr> {
        for &(inner, extent) in self.stage.reduced_axes().iter().chain(&self.stage.unrolled) {
            let step = slack.linear_in(inner)?.0.as_const()?;
            slack = slack.replace(inner, if step < 0 { extent - 1 } else { 0.into() });
        }
        slack.linear_in(self.axis)?.0.as_const().filter(|&step| step != 0)?;
        let extent_of = |symbol: Sym| self.stage.axes.iter().find(|axis| axis.0 == symbol);
        let at = |quarters: i64| {
            slack.eval(&|symbol| match extent_of(symbol) {
                Some(&(_, extent)) if symbol == self.axis => {
                    Some(extent.eval(&|_| Some(LONG))?.checked_mul(quarters)? / 4)
                }
                Some(_) => Some(0),
                // An index from data is not known before the formula reads it.
                None if symbols::is_kernel_local(symbol) => None,
                // A signed number, such as a pad that comes from data, is mostly small.
                None => Some(if symbol.is_size() { LONG } else { 1 }),
            })
        };
        (at(1)? >= 0 && at(3)? >= 0).then_some(slack)
    }
}
