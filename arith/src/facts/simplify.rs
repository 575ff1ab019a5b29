//! The two stages of simplification: the normal form under facts, then equality saturation.

use super::Facts;
use crate::Expr;
use crate::node::Kind;
use crate::rules::Scope;
use crate::saturate;

/// Longer conjunctions and disjunctions are decided only by their operands one at a time.
const MAX_RELATED_OPERANDS: usize = 16;

impl Facts {
    fn scope(&self) -> Scope<'_> {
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

    pub(super) fn improve(&self, normalised: Expr) -> Expr {
        if normalised.0.is_plain {
            return normalised;
        }
        let compute =
            || saturate::improve(self.scope(), normalised, &mut |part| self.improve(part));
        self.memoised(|memo| &mut memo.improved, normalised, compute)
    }

    /// Whether this is a polynomial of symbols, none of which the facts equate with anything.
    fn is_settled(&self, expr: Expr) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sym;

    #[test]
    fn some_indices_need_saturation() {
        let parse = |text: &str| text.parse::<Expr>().unwrap();
        let mut facts = Facts::default();
        facts.bind(Sym::size("k"), 384);
        facts.bind(Sym::size("i"), parse("n + 2"));
        for (index, expected) in [
            // The row read by an edge pad of a flattened [n, 384].
            ("min(384*i + k, 384*n - 1) / 384", "min(i, n - 1)"),
            // The length of x[1:][1:].
            ("max(max(n - 1, 0) - 1, 0)", "max(n - 2, 0)"),
            // The length of a last tile.
            ("min(8*t + 8, n) - 8*t", "min(8, n - 8*t)"),
            // The number of windows after padding to a multiple of 7.
            ("(n + (7 - n % 7)) / 7", "n / 7 + 1"),
        ] {
            assert_ne!(facts.normalise(parse(index)), parse(expected));
            assert_eq!(facts.simplify(parse(index)), parse(expected));
        }
    }
}
