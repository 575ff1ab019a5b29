//! The normal form under facts: one pass from the leaves up.

use super::Facts;
use crate::Expr;
use crate::node::Kind;
use crate::rules::Scope;

/// Longer conjunctions and disjunctions are decided only by their operands one at a time.
const MAX_RELATED_OPERANDS: usize = 16;

impl Facts {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope(Some(self))
    }

    pub(super) fn normalise(&self, expr: Expr) -> Expr {
        if self.is_settled(expr) {
            return expr;
        }
        let compute = || {
            if let Some(value) = self.interval(expr).as_point() {
                return value.into();
            }
            let result = match *expr.kind() {
                Kind::Sym(_) => self.replacement(expr).map_or(expr, |equal| self.normalise(equal)),
                Kind::Select(condition, a, b) => self.normalise_select(condition, a, b),
                _ => self.scope().rebuild(expr, &mut |child| self.normalise(child)),
            };
            self.interval(result).as_point().map(Expr::from).or(result.known()).unwrap_or(expr)
        };
        self.memoised(|memo| &mut memo.normalised, expr, compute)
    }

    /// Whether this is a polynomial of symbols, none of which the facts equate with anything.
    pub(super) fn is_settled(&self, expr: Expr) -> bool {
        let is_free = |expr: Expr| {
            let entry = self.table.get(expr);
            entry.is_none_or(|it| it.replacement.is_none() && it.range.as_point().is_none())
        };
        expr.0.is_plain && is_free(expr) && expr.symbols().iter().all(|&sym| is_free(sym.into()))
    }

    fn replacement(&self, sym: Expr) -> Option<Expr> {
        self.table.get(sym)?.replacement
    }

    fn normalise_select(&self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        let condition = self.normalise(condition);
        if let Some(holds) = self.decide(condition) {
            return self.normalise(if holds { then } else { otherwise });
        }
        let (taken, skipped) = (self.given(condition), self.given(!condition));
        let (then, otherwise) = (taken.normalise(then), skipped.normalise(otherwise));
        if taken.agree(then, otherwise) {
            otherwise
        } else if skipped.agree(otherwise, then) {
            then
        } else {
            self.scope().select(condition, then, otherwise)
        }
    }

    /// Whether `other` equals `normalised`. Visiting nested selects twice would be exponential.
    fn agree(&self, normalised: Expr, other: Expr) -> bool {
        let other = if other.0.has_select { other } else { self.normalise(other) };
        let difference = &normalised.poly() - &other.poly();
        self.scope().proves(&difference) && self.scope().proves(&-&difference)
    }

    fn given(&self, normalised: Expr) -> Facts {
        let mut facts = self.clone();
        facts.learn(normalised);
        facts
    }

    /// The value of a normalised condition, taking its operands in the light of each other.
    pub(super) fn decide(&self, condition: Expr) -> Option<bool> {
        let contradict = |operands: &[Expr], negate: bool| {
            let related = operands.iter().filter(|operand| !operand.0.has_select);
            let mut facts = self.clone();
            related.take(MAX_RELATED_OPERANDS).any(|&operand| {
                let operand = facts.normalise(if negate { !operand } else { operand });
                facts.learn(operand);
                operand.is_false()
            })
        };
        match condition.kind() {
            Kind::Const(value) => Some(*value != 0),
            Kind::And(all) => contradict(all, false).then_some(false),
            Kind::Or(any) => contradict(any, true).then_some(true),
            _ => None,
        }
    }
}
