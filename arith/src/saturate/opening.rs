//! A quick test of whether the rules could gain anything, as most indices offer them nothing.

use super::language::compound_terms;
use crate::Expr;
use crate::node::Kind;

/// Whether a rule matches at the top of `expr` and brings together parts that may cancel.
pub(super) fn exists(expr: Expr) -> bool {
    match *expr.kind() {
        Kind::Sum(ref sum) => compound_terms(sum).any(|(_, atom)| {
            let mut others = sum.factors().filter(|&other| other != atom);
            match *atom.kind() {
                Kind::Div(x, _) | Kind::Mod(x, _) => {
                    let inner = x.poly().atoms();
                    others.any(|other| inner.contains(&other))
                }
                _ => is_choice(atom) && others.any(|other| other.shares_symbol(atom)),
            }
        }),
        Kind::Div(x, _) | Kind::Mod(x, _) | Kind::IsZero(x) | Kind::NonZero(x) => {
            has_term(x, is_choice)
        }
        Kind::NonNegative(x) => has_term(x, |atom| is_choice(atom) || is_quotient(atom)),
        Kind::Min(a, b) | Kind::Max(a, b) => {
            has_term(a, is_choice) || has_term(b, is_choice) || (is_quotient(a) && is_quotient(b))
        }
        Kind::Select(condition, a, b) => match condition.kind() {
            Kind::NonNegative(x) => x.poly().atoms() == (&a.poly() - &b.poly()).atoms(),
            _ => false,
        },
        Kind::And(_) | Kind::Or(_) | Kind::Const(_) | Kind::Sym(_) | Kind::Unknown => false,
    }
}

fn has_term(expr: Expr, test: impl Fn(Expr) -> bool) -> bool {
    match expr.kind() {
        Kind::Sum(sum) => compound_terms(sum).any(|(_, atom)| test(atom)),
        _ => test(expr),
    }
}

fn is_choice(atom: Expr) -> bool {
    matches!(atom.kind(), Kind::Min(..) | Kind::Max(..) | Kind::Select(..))
}

fn is_quotient(atom: Expr) -> bool {
    matches!(atom.kind(), Kind::Div(..))
}
