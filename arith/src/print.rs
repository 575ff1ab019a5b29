//! Infix text that parses back to the same expression.

use std::fmt::{self, Debug, Display, Formatter, Write};

use crate::node::Kind;
use crate::parse::{FUNCTIONS, identifier};
use crate::poly::{Poly, Term};
use crate::{Expr, Sym};

impl Display for Sym {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.is_size() {
            f.write_char('$')?;
        }
        let name = self.name();
        if identifier(name) == Some(name) && !FUNCTIONS.contains(&name) {
            return f.write_str(name);
        }
        f.write_char('"')?;
        for c in name.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                _ if c.is_control() => write!(f, "{}", c.escape_unicode())?,
                _ => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self.kind() {
            Kind::Const(value) => write!(f, "{value}"),
            Kind::Sym(sym) => write!(f, "{sym}"),
            Kind::Unknown => f.write_str("unknown()"),
            Kind::Sum(ref sum) => write!(f, "{sum}"),
            Kind::Div(a, b) => write!(f, "{} / {}", Operand(a), Operand(b)),
            Kind::Mod(a, b) => write!(f, "{} % {}", Operand(a), Operand(b)),
            Kind::Min(a, b) => write!(f, "min({a}, {b})"),
            Kind::Max(a, b) => write!(f, "max({a}, {b})"),
            Kind::Select(condition, a, b) => write!(f, "select({condition}, {a}, {b})"),
            Kind::NonNegative(difference) => write_inequality(f, difference),
            Kind::IsZero(difference) => write_equation(f, difference, "=="),
            Kind::NonZero(difference) => write_equation(f, difference, "!="),
            Kind::And(ref operands) => write_joined(f, operands, " && "),
            Kind::Or(ref operands) => write_joined(f, operands, " || "),
        }
    }
}

impl Debug for Sym {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// An expression in parentheses, unless it is a name, a number or a call.
struct Operand(Expr);

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0.kind() {
            Kind::Const(_) | Kind::Sym(_) | Kind::Min(..) | Kind::Max(..) | Kind::Select(..) => {
                write!(f, "{}", self.0)
            }
            _ => write!(f, "({})", self.0),
        }
    }
}

impl Display for Poly {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let terms = self.terms();
        if terms.is_empty() {
            return f.write_char('0');
        }
        // `n - i` reads better than `-i + n`.
        let lead = terms.iter().position(|term| term.coefficient > 0).unwrap_or(0);
        let negated = terms[lead].coefficient < 0;
        f.write_str(if negated { "-" } else { "" })?;
        write_magnitude(f, &terms[lead], negated)?;
        for term in terms[..lead].iter().chain(&terms[lead + 1..]) {
            f.write_str(if term.coefficient < 0 { " - " } else { " + " })?;
            write_magnitude(f, term, false)?;
        }
        Ok(())
    }
}

fn write_magnitude(f: &mut Formatter<'_>, term: &Term, after_unary_minus: bool) -> fmt::Result {
    let magnitude = term.coefficient.unsigned_abs();
    let mut separator = "";
    if magnitude != 1 || term.factors.is_empty() {
        write!(f, "{magnitude}")?;
        separator = "*";
    } else if let Some(atom) = term.atom()
        && !after_unary_minus
        && !atom.kind().is_condition()
    {
        return write!(f, "{atom}");
    }
    for &factor in &term.factors {
        write!(f, "{separator}{}", Operand(factor))?;
        separator = "*";
    }
    Ok(())
}

/// Writes `difference` as `plus - minus + offset`, with positive coefficients on both sides.
fn sides(difference: Expr) -> (Poly, Poly, i128) {
    let sum = difference.poly();
    let (plus, minus) = sum.variable_terms().iter().cloned().partition(|t| t.coefficient > 0);
    (Poly::new(plus), -&Poly::new(minus), sum.offset())
}

fn write_inequality(f: &mut Formatter<'_>, difference: Expr) -> fmt::Result {
    let (plus, minus, offset) = sides(difference);
    if minus.is_zero() {
        write!(f, "{plus} >= {}", -offset)
    } else if plus.is_zero() {
        write!(f, "{minus} < {}", offset + 1)
    } else if offset < 0 {
        write!(f, "{} < {plus}", minus.plus(-offset - 1))
    } else {
        write!(f, "{minus} <= {}", plus.plus(offset))
    }
}

fn write_equation(f: &mut Formatter<'_>, difference: Expr, relation: &str) -> fmt::Result {
    let (plus, minus, offset) = sides(difference);
    if plus.is_zero() {
        write!(f, "{minus} {relation} {offset}")
    } else {
        write!(f, "{plus} {relation} {}", minus.plus(-offset))
    }
}

fn write_joined(f: &mut Formatter<'_>, operands: &[Expr], connective: &str) -> fmt::Result {
    for (index, operand) in operands.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { connective })?;
        match operand.kind() {
            Kind::And(_) | Kind::Or(_) => write!(f, "({operand})")?,
            _ => write!(f, "{operand}")?,
        }
    }
    Ok(())
}
