//! Evaluation.

use crate::node::Kind;
use crate::{Expr, Sym};

impl Expr {
    /// The value, given those of the symbols.
    ///
    /// `None` if a symbol that is needed has no value, if the result does not fit an `i64`, or if a
    /// step towards it does not fit an `i128`.
    pub fn eval(self, value_of: &dyn Fn(Sym) -> Option<i64>) -> Option<i64> {
        self.value(value_of)?.try_into().ok()
    }

    #[inline]
    fn value(self, value_of: &dyn Fn(Sym) -> Option<i64>) -> Option<i128> {
        match *self.kind() {
            Kind::Const(value) => Some(value.into()),
            Kind::Sym(sym) => value_of(sym).map(i128::from),
            _ => self.compound_value(value_of),
        }
    }

    fn compound_value(self, value_of: &dyn Fn(Sym) -> Option<i64>) -> Option<i128> {
        let value = |expr: Expr| expr.value(value_of);
        Some(match *self.kind() {
            Kind::Const(_) | Kind::Sym(_) => value(self)?,
            Kind::Unknown => return None,
            Kind::Sum(ref sum) => {
                let mut total = 0i128;
                for term in sum.terms() {
                    let mut product = term.coefficient;
                    for &factor in &term.factors {
                        product = product.checked_mul(value(factor)?)?;
                    }
                    total = total.checked_add(product)?;
                }
                total
            }
            Kind::Div(a, b) => floor_div_rem(value(a)?, value(b)?)?.0,
            Kind::Mod(a, b) => floor_div_rem(value(a)?, value(b)?)?.1,
            Kind::Min(a, b) => value(a)?.min(value(b)?),
            Kind::Max(a, b) => value(a)?.max(value(b)?),
            Kind::NonNegative(a) => (value(a)? >= 0).into(),
            Kind::IsZero(a) => (value(a)? == 0).into(),
            Kind::NonZero(a) => (value(a)? != 0).into(),
            Kind::And(ref all) => all.iter().try_fold(1, |so_far, &c| Some(so_far & value(c)?))?,
            Kind::Or(ref any) => any.iter().try_fold(0, |so_far, &c| Some(so_far | value(c)?))?,
            Kind::Select(condition, a, b) => value(if value(condition)? != 0 { a } else { b })?,
        })
    }
}

pub(crate) fn floor_div_rem(a: i128, b: i128) -> Option<(i128, i128)> {
    if b == 0 {
        return Some((0, a));
    }
    // Nearly every index takes this path, which is one instruction.
    if let (Ok(a), Ok(b)) = (u64::try_from(a), u64::try_from(b)) {
        return Some(((a / b).into(), (a % b).into()));
    }
    let (quotient, remainder) = (a.checked_div(b)?, a % b);
    let rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    Some(if rounded_up { (quotient - 1, remainder + b) } else { (quotient, remainder) })
}
