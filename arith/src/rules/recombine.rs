//! Joins the digits of an index that was split by division and remainder.
//!
//! ```text
//! x % c + c * (x / c)       == x
//! x % c + c * ((x / c) % d) == x % (c * d)
//! ```

use smallvec::SmallVec;

use super::Scope;
use super::division::unit_quotients;
use crate::Expr;
use crate::node::Kind;
use crate::poly::Poly;

/// The search is quadratic in the number of digits, so longer sums are left as they are.
const MAX_DIGITS: usize = 32;

impl Scope<'_> {
    pub(super) fn recombined(self, mut sum: Poly) -> Poly {
        for _ in 0..MAX_DIGITS {
            match self.join_two_digits(&sum) {
                Some(joined) => sum = joined,
                None => break,
            }
        }
        sum
    }

    /// Writes `d * (x / d)` as `x` where the facts say that `d` divides `x`. Only comparisons want
    /// this: in an index it would hide the factors of a stride.
    pub(super) fn without_exact_quotients(self, sum: Poly) -> Poly {
        if self.0.is_none() {
            return sum;
        }
        let cancel = |sum: &Poly, atom: Expr| {
            let Kind::Div(x, d) = *atom.kind() else { return None };
            let (stride, rest) = sum.split(atom);
            let count = stride.exact_div(&d.poly())?;
            (self.range(x % d).as_point() == Some(0)).then(|| &(&count * &x.poly()) + &rest)
        };
        sum.atoms().into_iter().fold(sum, |sum, atom| cancel(&sum, atom).unwrap_or(sum))
    }

    fn join_two_digits(self, sum: &Poly) -> Option<Poly> {
        if sum.terms().len() < 2 || !sum.factors().any(|it| matches!(it.kind(), Kind::Mod(..))) {
            return None;
        }
        let is_digit = |atom: &Expr| matches!(atom.kind(), Kind::Div(..) | Kind::Mod(..));
        let digits: SmallVec<[Expr; 8]> = sum.atoms().into_iter().filter(is_digit).collect();
        if !(2..=MAX_DIGITS).contains(&digits.len()) {
            return None;
        }
        digits.iter().find_map(|&low| {
            let Kind::Mod(_, base) = *low.kind() else { return None };
            let (stride, others) = sum.split(low);
            let next_stride = &stride * &base.poly();
            let related = digits.iter().filter(|&&high| high != low && high.shares_symbol(low));
            related.copied().find_map(|high| {
                let (high_stride, rest) = others.split(high);
                let joined = (high_stride == next_stride).then(|| self.join(low, base, high))??;
                Some(&rest + &(&stride * &joined)).filter(|sum| !sum.is_unknown())
            })
        })
    }

    /// `low + base * high` with fewer divisions.
    fn join(self, low: Expr, base: Expr, high: Expr) -> Option<Poly> {
        let Kind::Mod(upper, count) = *high.kind() else { return self.undivide(low, high) };
        if !self.proves(&base.poly()) || !self.proves(&count.poly()) {
            return None;
        }
        let whole = self.sum(self.undivide(low, upper)?);
        Some(self.remainder(whole, self.sum(&base.poly() * &count.poly())).poly())
    }

    /// `low + base * upper`, if `low` is `x % base` and `upper` has the term `x / base`.
    fn undivide(self, low: Expr, upper: Expr) -> Option<Poly> {
        let Kind::Mod(x, base) = *low.kind() else { return None };
        let upper = upper.poly();
        unit_quotients(&upper).find_map(|(atom, dividend, divisor)| {
            // A remainder drops multiples of its divisor, so the quotient may know more of `x`.
            let (x, quotient) = if divisor == base && self.remainder(dividend, base) == low {
                (dividend, atom.poly())
            } else {
                (x, self.quotient(x, base).poly())
            };
            let beyond = &upper - &quotient;
            let cancels = !beyond.factors().any(|factor| factor == atom);
            cancels.then(|| &x.poly() + &(&base.poly() * &beyond))
        })
    }
}
