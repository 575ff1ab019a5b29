//! The constructors that keep expressions in normal form.
//!
//! Each rule is written once, against a [`Scope`] that decides its side conditions. The operators
//! of [`Expr`] use the scope that knows only the kinds of symbols; simplification rebuilds an
//! expression in a scope that has facts and a prover.

mod choice;
mod condition;
mod division;
mod recombine;

pub(crate) use choice::Extreme;
pub(crate) use condition::Connective;

use crate::node::Kind;
use crate::poly::Poly;
use crate::{Expr, Facts, Range};

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a>(pub Option<&'a Facts>);

/// The scope without facts.
pub(crate) const FREE: Scope<'static> = Scope(None);

impl Scope<'_> {
    /// Builds `expr` again from what `f` makes of its children.
    pub fn rebuild(self, expr: Expr, f: &mut dyn FnMut(Expr) -> Expr) -> Expr {
        match *expr.kind() {
            Kind::Const(_) | Kind::Sym(_) | Kind::Unknown => expr,
            Kind::Sum(ref sum) => self.sum(sum.map(f)),
            Kind::Div(a, b) => self.quotient(f(a), f(b)),
            Kind::Mod(a, b) => self.remainder(f(a), f(b)),
            Kind::Min(a, b) => self.extreme(Extreme::Min, f(a), f(b)),
            Kind::Max(a, b) => self.extreme(Extreme::Max, f(a), f(b)),
            Kind::Select(condition, a, b) => self.select(f(condition), f(a), f(b)),
            Kind::NonNegative(a) => self.non_negative(difference(a, f)),
            Kind::IsZero(a) => self.is_zero(difference(a, f)),
            Kind::NonZero(a) => !self.is_zero(difference(a, f)),
            Kind::And(ref all) => self.connect(Connective::And, all.iter().map(|&c| f(c))),
            Kind::Or(ref any) => self.connect(Connective::Or, any.iter().map(|&c| f(c))),
        }
    }

    pub fn sum(self, sum: Poly) -> Expr {
        self.recombined(sum).intern()
    }

    /// Interns an atom, or the only value that it can take.
    fn atom(self, kind: Kind) -> Expr {
        let atom = Expr::new(kind);
        self.range(atom).as_point().map_or(atom, Expr::from)
    }

    fn range(self, expr: Expr) -> Range {
        self.0.map_or(expr.bounds(), |facts| facts.interval(expr))
    }

    fn range_of(self, sum: &Poly) -> Range {
        sum.range(&|atom| self.range(atom))
    }

    /// Whether `sum >= 0` is certain.
    pub fn proves(self, sum: &Poly) -> bool {
        let range = self.range_of(sum);
        range.lo >= 0 || (range.hi >= 0 && self.0.is_some_and(|facts| facts.proves(sum)))
    }

    /// Whether `a < b` is certain.
    fn proves_less(self, a: &Poly, b: &Poly) -> bool {
        self.proves(&(b - a).plus(-1))
    }

    fn proves_non_zero(self, expr: Expr) -> bool {
        !self.range(expr).contains(0) || (self.0.is_some() && self.is_zero(expr.poly()).is_false())
    }
}

/// What `f` makes of a comparison's operand, which need not fit an `i64` before it is reduced.
fn difference(operand: Expr, f: &mut dyn FnMut(Expr) -> Expr) -> Poly {
    f(operand).known().map_or_else(|| operand.poly().map(f), Expr::poly)
}
