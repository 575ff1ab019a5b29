//! The nodes of the e-graph, and their translation to and from expressions.

use egg::{Id, define_language};

use crate::Expr;
use crate::node::Kind;
use crate::poly::Poly;
use crate::rules::{Connective, Extreme, Scope};

define_language! {
    pub(super) enum Op {
        // `k * x + rest`. A sum has one such node for each term that a rule may rewrite.
        "*+" = MulAdd([Id; 3]),
        "-" = Sub([Id; 2]),
        "/" = Div([Id; 2]),
        "%" = Mod([Id; 2]),
        "min" = Min([Id; 2]),
        "max" = Max([Id; 2]),
        "select" = Select([Id; 3]),
        ">=0" = NonNegative(Id),
        "==0" = IsZero(Id),
        "&&" = And([Id; 2]),
        "||" = Or([Id; 2]),
        Leaf(Expr),
    }
}

impl Op {
    /// The normal form of this node, given those of its children.
    pub(super) fn build(&self, scope: Scope<'_>, of: &dyn Fn(Id) -> Expr) -> Expr {
        match *self {
            Op::MulAdd([k, x, rest]) => {
                scope.sum(&(&of(k).poly() * &of(x).poly()) + &of(rest).poly())
            }
            Op::Sub([a, b]) => scope.sum(&of(a).poly() - &of(b).poly()),
            Op::Div([a, b]) => scope.quotient(of(a), of(b)),
            Op::Mod([a, b]) => scope.remainder(of(a), of(b)),
            Op::Min([a, b]) => scope.extreme(Extreme::Min, of(a), of(b)),
            Op::Max([a, b]) => scope.extreme(Extreme::Max, of(a), of(b)),
            Op::Select([condition, a, b]) => scope.select(of(condition), of(a), of(b)),
            Op::NonNegative(a) => scope.non_negative(of(a).poly()),
            Op::IsZero(a) => scope.is_zero(of(a).poly()),
            Op::And(operands) => scope.connect(Connective::And, operands.map(of)),
            Op::Or(operands) => scope.connect(Connective::Or, operands.map(of)),
            Op::Leaf(expr) => expr,
        }
    }

    /// The nodes that equal `expr`, one for each operand that can take the place a rule looks at.
    pub(super) fn spellings(expr: Expr, id: &mut dyn FnMut(Expr) -> Id) -> Vec<Op> {
        match *expr.kind() {
            Kind::Sum(ref sum) => {
                let spelling = |(coefficient, atom): (i128, Expr)| {
                    let rest = (sum - &atom.poly().scaled(coefficient)).intern();
                    Op::MulAdd([id(Poly::constant(coefficient).intern()), id(atom), id(rest)])
                };
                compound_terms(sum).map(spelling).collect()
            }
            Kind::Div(a, b) => vec![Op::Div([id(a), id(b)])],
            Kind::Mod(a, b) => vec![Op::Mod([id(a), id(b)])],
            Kind::Min(a, b) => vec![Op::Min([id(a), id(b)]), Op::Min([id(b), id(a)])],
            Kind::Max(a, b) => vec![Op::Max([id(a), id(b)]), Op::Max([id(b), id(a)])],
            Kind::Select(condition, a, b) => vec![Op::Select([id(condition), id(a), id(b)])],
            Kind::NonNegative(a) => vec![Op::NonNegative(id(a))],
            Kind::IsZero(a) => vec![Op::IsZero(id(a))],
            Kind::NonZero(_) => vec![Op::IsZero(id(!expr))],
            Kind::And(_) | Kind::Or(_) | Kind::Const(_) | Kind::Sym(_) | Kind::Unknown => {
                Vec::new()
            }
        }
    }
}

/// The terms that are a constant times one atom other than a symbol.
pub(super) fn compound_terms(sum: &Poly) -> impl Iterator<Item = (i128, Expr)> + '_ {
    let terms = sum.terms().iter().filter_map(|term| Some((term.coefficient, term.atom()?)));
    terms.filter(|(_, atom)| !atom.0.is_plain)
}
