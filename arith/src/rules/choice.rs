//! Minimum, maximum and select.

use smallvec::SmallVec;

use super::Scope;
use crate::Expr;
use crate::node::Kind;
use crate::poly::Poly;

/// Operands are compared in pairs, so longer chains are left nested as they were written.
const MAX_OPERANDS: usize = 32;

/// Each comparison of the arms of a select substitutes into both, nested selects included.
const MAX_COMPARED_WEIGHT: u32 = 64;

type Operands = SmallVec<[Expr; 4]>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extreme {
    Min,
    Max,
}

impl Extreme {
    fn of(self, a: Expr, b: Expr) -> Kind {
        if self == Extreme::Min { Kind::Min(a, b) } else { Kind::Max(a, b) }
    }

    fn opposite(self) -> Extreme {
        if self == Extreme::Min { Extreme::Max } else { Extreme::Min }
    }

    /// The leaves of a nest of this operation.
    fn operands(self, expr: Expr) -> Operands {
        match (self, expr.kind()) {
            (Extreme::Min, &Kind::Min(a, b)) | (Extreme::Max, &Kind::Max(a, b)) => {
                let mut operands = self.operands(a);
                operands.extend(self.operands(b));
                operands
            }
            _ => Operands::from_slice(&[expr]),
        }
    }
}

impl Scope<'_> {
    pub fn extreme(self, extreme: Extreme, a: Expr, b: Expr) -> Expr {
        if a.is_unknown() || b.is_unknown() {
            return Expr::unknown();
        }
        let (mut kept, mut added) = (extreme.operands(a), extreme.operands(b));
        if kept.len() + added.len() > MAX_OPERANDS {
            return if a == b { a } else { self.atom(extreme.of(a.min(b), a.max(b))) };
        }
        added.retain(|new| !kept.iter().any(|&old| self.wins(extreme, old, *new)));
        kept.retain(|old| !added.iter().any(|&new| self.wins(extreme, new, *old)));
        kept.extend(added);
        kept.sort();
        kept[1..].iter().fold(kept[0], |chain, &next| self.atom(extreme.of(chain, next)))
    }

    /// Whether `a` is always at least as extreme as `b`.
    fn wins(self, extreme: Extreme, a: Expr, b: Expr) -> bool {
        let (low, high) = if extreme == Extreme::Min { (a, b) } else { (b, a) };
        extreme.opposite().operands(b).contains(&a) || self.proves(&(&high.poly() - &low.poly()))
    }

    pub fn select(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        let condition = self.truth(condition);
        if [condition, then, otherwise].iter().any(|operand| operand.is_unknown()) {
            return Expr::unknown();
        }
        if condition.is_true() || then == otherwise {
            return then;
        }
        match (condition.kind(), then.kind(), otherwise.kind()) {
            (Kind::Const(_), ..) => otherwise,
            (Kind::NonZero(_), ..) => self.select(!condition, otherwise, then),
            (_, &Kind::Select(same, a, _), _) if same == condition => {
                self.select(same, a, otherwise)
            }
            (.., &Kind::Select(same, _, b)) if same == condition => self.select(same, then, b),
            (_, Kind::Const(1), Kind::Const(0)) => condition,
            (_, Kind::Const(0), Kind::Const(1)) => !condition,
            (&Kind::IsZero(zero), ..) if agree_where_zero(zero, then, otherwise) => otherwise,
            _ => self.atom(Kind::Select(condition, then, otherwise)),
        }
    }
}

/// Whether `a == b` wherever `zero == 0`.
fn agree_where_zero(zero: Expr, a: Expr, b: Expr) -> bool {
    let (zero, difference) = (zero.poly(), &a.poly() - &b.poly());
    if difference.exact_div(&zero).is_some() {
        return true;
    }
    let [term] = zero.variable_terms() else { return false };
    let Some(sym) = term.atom().and_then(Expr::as_sym).filter(|_| term.coefficient == 1) else {
        return false;
    };
    if a.0.weight + b.0.weight > MAX_COMPARED_WEIGHT {
        return false;
    }
    let value = Poly::constant(-zero.offset()).intern();
    a.replace(sym, value).known() == Some(b.replace(sym, value))
}
