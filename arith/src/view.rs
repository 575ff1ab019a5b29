//! The structure of an expression, for code generators and analyses.

use crate::node::Kind;
use crate::poly::Poly;
use crate::{Expr, Sym};

/// The top level of an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// A constant.
    Const(i64),
    /// A symbol.
    Sym(Sym),
    /// Two or more terms, none of them a sum. A constant term is last.
    Sum(Vec<Expr>),
    /// Two or more factors, none of them a sum or a product. A constant factor is first.
    Product(Vec<Expr>),
    /// The quotient rounded down; 0 where the divisor is 0.
    Div(Expr, Expr),
    /// The remainder with the sign of the divisor; the dividend where the divisor is 0.
    Mod(Expr, Expr),
    /// The smaller operand.
    Min(Expr, Expr),
    /// The larger operand.
    Max(Expr, Expr),
    /// 1 where the operand is at least 0, else 0. The operand is the difference of the two sides
    /// of a comparison, so it may need more than 64 bits even where both sides fit.
    NonNegative(Expr),
    /// 1 where the operand is 0, else 0.
    IsZero(Expr),
    /// 0 where the operand is 0, else 1.
    NonZero(Expr),
    /// 1 where all of two or more conditions hold, else 0.
    And(Vec<Expr>),
    /// 1 where any of two or more conditions holds, else 0.
    Or(Vec<Expr>),
    /// A condition, the value where it holds, and the value elsewhere.
    Select(Expr, Expr, Expr),
    /// See [`Expr::is_unknown`].
    Unknown,
}

impl Expr {
    /// The top level of this expression.
    pub fn view(self) -> View {
        match *self.kind() {
            Kind::Const(value) => View::Const(value),
            Kind::Sym(sym) => View::Sym(sym),
            Kind::Sum(ref sum) => match sum.terms() {
                [term] => {
                    let coefficient = Poly::constant(term.coefficient).intern();
                    let coefficient = (!coefficient.is(1)).then_some(coefficient);
                    View::Product(coefficient.into_iter().chain(sum.factors()).collect())
                }
                terms => View::Sum(terms.iter().map(|t| Poly::from(t.clone()).intern()).collect()),
            },
            Kind::Div(a, b) => View::Div(a, b),
            Kind::Mod(a, b) => View::Mod(a, b),
            Kind::Min(a, b) => View::Min(a, b),
            Kind::Max(a, b) => View::Max(a, b),
            Kind::NonNegative(a) => View::NonNegative(a),
            Kind::IsZero(a) => View::IsZero(a),
            Kind::NonZero(a) => View::NonZero(a),
            Kind::And(ref operands) => View::And(operands.clone()),
            Kind::Or(ref operands) => View::Or(operands.clone()),
            Kind::Select(condition, a, b) => View::Select(condition, a, b),
            Kind::Unknown => View::Unknown,
        }
    }
}
