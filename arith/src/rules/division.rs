//! Floor division and remainder.
//!
//! `x == d * (x / d) + x % d` holds for every `d`, zero included, and each rule follows from it.

use smallvec::SmallVec;

use super::Scope;
use crate::Expr;
use crate::eval::floor_div_rem;
use crate::node::Kind;
use crate::poly::{Poly, Term};

/// The search for a common unit is quadratic in the terms of the dividend.
const MAX_SEARCHED_TERMS: usize = 32;

/// A dividend `unit * count + rest` with `0 <= rest < unit`, over a divisor `unit * divisor`.
struct InUnits {
    unit: Poly,
    count: Expr,
    rest: Poly,
    divisor: Expr,
}

impl Scope<'_> {
    pub fn quotient(self, x: Expr, d: Expr) -> Expr {
        let simpler = match constant_div_rem(x, d) {
            Some((quotient, _)) => return Poly::constant(quotient).intern(),
            None if x.is_unknown() || d.is_unknown() => None,
            None => self.simpler_quotient(x, d),
        };
        simpler.and_then(Expr::known).unwrap_or_else(|| self.atom(Kind::Div(x, d)))
    }

    pub fn remainder(self, x: Expr, d: Expr) -> Expr {
        let simpler = match constant_div_rem(x, d) {
            Some((_, remainder)) => return Poly::constant(remainder).intern(),
            None if x.is_unknown() || d.is_unknown() => None,
            None => self.simpler_remainder(x, d),
        };
        simpler.and_then(Expr::known).unwrap_or_else(|| self.atom(Kind::Mod(x, d)))
    }

    fn simpler_quotient(self, x: Expr, d: Expr) -> Option<Expr> {
        match d.as_const() {
            Some(0) => return Some(d),
            Some(1) => return Some(x),
            Some(..0) => return Some(self.quotient((-x).known()?, (-d).known()?)),
            _ => {}
        }
        let (dividend, divisor) = (x.poly(), d.poly());
        if let Some((whole, rest)) = multiples(&dividend, &divisor)
            && self.proves_non_zero(d)
        {
            return Some(self.sum(&whole + &self.quotient(self.sum(rest), d).poly()));
        }
        if let Some(whole) = self.constant_quotient(&dividend, &divisor) {
            return Some(Poly::constant(whole).intern());
        }
        if let Some(units) = self.in_units(&dividend, &divisor) {
            return Some(self.quotient(units.count, units.divisor));
        }
        // (y % (d * n)) / d == (y / d) % n
        if let Kind::Mod(y, period) = *x.kind()
            && let Some(n) = period.poly().exact_div(&divisor)
            && self.proves(&n)
        {
            return Some(self.remainder(self.quotient(y, d), self.sum(n)));
        }
        // (y / a + rest) / d == (y + a * rest) / (a * d)
        let mut nested = unit_quotients(&dividend);
        let (atom, y, a) = nested.next().filter(|_| nested.next().is_none())?;
        let rest = &dividend - &atom.poly();
        (self.proves(&divisor) && (rest.is_zero() || self.proves_non_zero(a))).then(|| {
            let merged = &y.poly() + &(&a.poly() * &rest);
            self.quotient(self.sum(merged), self.sum(&a.poly() * &divisor))
        })
    }

    fn simpler_remainder(self, x: Expr, d: Expr) -> Option<Expr> {
        match d.as_const() {
            Some(0) => return Some(x),
            Some(1) => return Some(0.into()),
            Some(..0) => return Some(-self.remainder((-x).known()?, (-d).known()?)),
            _ if x.is(0) => return Some(x),
            _ => {}
        }
        let (dividend, divisor) = (x.poly(), d.poly());
        if let Some((_, rest)) = multiples(&dividend, &divisor) {
            return Some(self.remainder(self.sum(rest), d));
        }
        if let Some(whole) = self.constant_quotient(&dividend, &divisor) {
            return Some(self.sum(&dividend - &divisor.scaled(whole)));
        }
        if let Some(units) = self.in_units(&dividend, &divisor) {
            let count = self.remainder(units.count, units.divisor);
            return Some(self.sum(&(&units.unit * &count.poly()) + &units.rest));
        }
        // (k * (y % m) + rest) % d == (k * y + rest) % d, where d divides k * m
        dividend.atoms().into_iter().find_map(|atom| {
            let Kind::Mod(y, m) = *atom.kind() else { return None };
            let (k, rest) = dividend.split(atom);
            (&k * &m.poly()).exact_div(&divisor)?;
            Some(self.remainder(self.sum(&(&k * &y.poly()) + &rest), d))
        })
    }

    /// The quotient, if the divisor is not 0 and the dividend stays between two of its multiples.
    fn constant_quotient(self, dividend: &Poly, divisor: &Poly) -> Option<i128> {
        let (top, bottom) = (self.range_of(dividend), self.range_of(divisor));
        if let Some(whole) = top.quotient(bottom).as_point().filter(|_| !bottom.contains(0)) {
            return Some(whole.into());
        }
        if self.proves(dividend) {
            self.proves_less(dividend, divisor).then_some(0)
        } else {
            let negative = self.proves_less(dividend, &Poly::default());
            (negative && self.proves(&(dividend + divisor))).then_some(-1)
        }
    }

    /// Finds a factor of the divisor below which the dividend does not affect the quotient, as 8 is
    /// for `(8*tile + lane) / 32`.
    fn in_units(self, dividend: &Poly, divisor: &Poly) -> Option<InUnits> {
        candidate_units(dividend, divisor).into_iter().find_map(|unit| {
            let (count, rest) = dividend.div_rem(&unit);
            let smaller = divisor.exact_div(&unit)?;
            // A constant unit shrinks the divisor and any other lowers its degree, so this ends.
            let carry = self.constant_quotient(&rest, &unit)?;
            let valid = rest.is_zero() || (self.proves(&smaller) && self.proves(&unit));
            valid.then_some(())?;
            Some(InUnits {
                count: self.sum(count.plus(carry)).known()?,
                rest: &rest - &unit.scaled(carry),
                divisor: self.sum(smaller).known()?,
                unit,
            })
        })
    }
}

fn constant_div_rem(x: Expr, d: Expr) -> Option<(i128, i128)> {
    floor_div_rem(x.as_const()?.into(), d.as_const()?.into())
}

/// Splits whole multiples of `divisor` off `dividend`, unless more terms would remain.
fn multiples(dividend: &Poly, divisor: &Poly) -> Option<(Poly, Poly)> {
    let (whole, rest) = dividend.div_rem(divisor);
    let shorter =
        divisor.terms().len() == 1 || rest.variable_terms().len() < dividend.variable_terms().len();
    (shorter && !whole.is_zero()).then_some((whole, rest))
}

/// The terms of `sum` that are just a quotient, each with its dividend and divisor.
pub(super) fn unit_quotients(sum: &Poly) -> impl Iterator<Item = (Expr, Expr, Expr)> + '_ {
    let atoms = sum.terms().iter().filter(|term| term.coefficient == 1).filter_map(Term::atom);
    atoms.filter_map(|atom| match *atom.kind() {
        Kind::Div(dividend, divisor) => Some((atom, dividend, divisor)),
        _ => None,
    })
}

/// The proper factors that `divisor` shares with the strides in `dividend`, and with all of them.
fn candidate_units(dividend: &Poly, divisor: &Poly) -> SmallVec<[Poly; 4]> {
    let mut units = SmallVec::<[Poly; 4]>::new();
    if dividend.terms().len() > MAX_SEARCHED_TERMS {
        return units;
    }
    let mut offer = |unit: Poly| {
        let is_proper = unit.as_const() != Some(1) && unit != *divisor && !unit.is_unknown();
        if is_proper && !units.contains(&unit) {
            units.push(unit);
        }
    };
    let content = divisor.content();
    let mut terms: SmallVec<[&Term; 8]> = dividend.variable_terms().iter().collect();
    terms.sort_by_key(|term| std::cmp::Reverse((term.factors.len(), term.coefficient.abs())));
    let mut shared = content.clone();
    for term in terms {
        shared = shared.gcd(term);
        offer(shared.clone().into());
        offer(content.gcd(term).into());
    }
    offer(Poly::constant(content.gcd(&dividend.content()).coefficient));
    if divisor.terms().len() > 1 {
        // Strides such as `64*p + 64` are spread over several terms.
        for atom in dividend.atoms() {
            let stride = dividend.split(atom).0;
            let scale = stride.content();
            if let Some(primitive) = stride.exact_div(&scale.clone().into())
                && primitive.terms().len() > 1
            {
                offer(&primitive * &content.gcd(&scale).into());
            }
        }
    }
    units
}
