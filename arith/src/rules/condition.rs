//! Comparisons and logic. Negation is pushed down to the comparisons, which absorb it.

use super::{FREE, Scope};
use crate::Expr;
use crate::node::Kind;
use crate::poly::Poly;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Connective {
    And,
    Or,
}

impl Scope<'_> {
    /// The condition `difference >= 0`.
    pub fn non_negative(self, difference: Poly) -> Expr {
        let difference = self.without_exact_quotients(self.recombined(difference)).tightened();
        if self.proves(&difference) {
            return true.into();
        }
        if self.proves_less(&difference, &Poly::default()) {
            return false.into();
        }
        two_valued(&difference, |value| value >= 0)
            .unwrap_or_else(|| self.atom(Kind::NonNegative(difference.intern())))
    }

    /// The condition `difference == 0`.
    pub fn is_zero(self, difference: Poly) -> Expr {
        let difference = self.without_exact_quotients(self.recombined(difference));
        if let Some(value) = difference.as_const() {
            return (value == 0).into();
        }
        let (scale, base, offset) = difference.affine();
        if offset % scale != 0 {
            return false.into();
        }
        let difference = base.plus(offset / scale);
        let opposite = -&difference;
        if self.proves(&difference.plus(-1)) || self.proves(&opposite.plus(-1)) {
            return false.into();
        }
        if self.proves(&difference) && self.proves(&opposite) {
            return true.into();
        }
        two_valued(&difference, |value| value == 0).unwrap_or_else(|| {
            // `x == i64::MIN` fits only with the other sign.
            let operand = difference.intern().known().unwrap_or_else(|| opposite.intern());
            self.atom(Kind::IsZero(operand))
        })
    }

    /// The condition `expr != 0`.
    pub fn truth(self, expr: Expr) -> Expr {
        if expr.kind().is_condition() { expr } else { !self.is_zero(expr.poly()) }
    }

    pub fn negation(self, expr: Expr) -> Expr {
        let negations = |all: &'static [Expr]| all.iter().map(move |&it| self.negation(it));
        match *expr.kind() {
            Kind::NonNegative(a) => self.atom(Kind::NonNegative((-&a.poly()).plus(-1).intern())),
            Kind::IsZero(a) => self.atom(Kind::NonZero(a)),
            Kind::NonZero(a) => self.atom(Kind::IsZero(a)),
            Kind::And(ref all) => self.connect(Connective::Or, negations(all)),
            Kind::Or(ref any) => self.connect(Connective::And, negations(any)),
            _ => self.is_zero(expr.poly()),
        }
    }

    pub fn connect(self, connective: Connective, operands: impl IntoIterator<Item = Expr>) -> Expr {
        let deciding = Expr::from(connective == Connective::Or);
        let mut flat = Vec::new();
        for operand in operands {
            let operand = self.truth(operand);
            match (operand.kind(), connective) {
                (Kind::And(inner), Connective::And) | (Kind::Or(inner), Connective::Or) => {
                    flat.extend(inner);
                }
                _ => flat.push(operand),
            }
        }
        flat.sort();
        flat.dedup();
        let has = |operand: Expr| flat.binary_search(&operand).is_ok();
        if flat.iter().any(|operand| operand.is_unknown()) {
            return Expr::unknown();
        }
        let is_comparison =
            |it: &&Expr| matches!(it.kind(), Kind::NonNegative(_) | Kind::IsZero(_));
        if has(deciding) || flat.iter().filter(is_comparison).any(|&operand| has(!operand)) {
            return deciding;
        }
        flat.retain(|operand| operand.as_const().is_none());
        match (&flat[..], connective) {
            ([], _) => (connective == Connective::And).into(),
            ([only], _) => *only,
            (_, Connective::And) => self.atom(Kind::And(flat)),
            (_, Connective::Or) => self.atom(Kind::Or(flat)),
        }
    }
}

/// Applies `test` to a sum that takes one of two constant values, depending on a condition.
fn two_valued(sum: &Poly, test: impl Fn(i128) -> bool) -> Option<Expr> {
    let [term] = sum.variable_terms() else { return None };
    let atom = term.atom()?;
    let (condition, then, otherwise) = match *atom.kind() {
        Kind::Select(condition, a, b) => (condition, a.as_const()?, b.as_const()?),
        ref kind if kind.is_condition() => (atom, 1, 0),
        _ => return None,
    };
    let outcome = |value: i64| {
        Some(test(term.coefficient.checked_mul(value.into())?.checked_add(sum.offset())?))
    };
    Some(match (outcome(then)?, outcome(otherwise)?) {
        (true, false) => condition,
        (false, true) => FREE.negation(condition),
        (both, _) => both.into(),
    })
}
