//! Polynomials over atoms: the working form of sums and products.
//!
//! Coefficients are `i128`, so only a result has to fit an `i64`, not the steps towards it.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use smallvec::{SmallVec, smallvec};

use crate::node::Kind;
use crate::{Expr, Range};

const MAX_TERMS: usize = 1024;
const MAX_DEGREE: usize = 64;
const MAX_COEFFICIENT: u128 = 1 << 120;

/// Sorted atoms, repeated for powers.
pub(crate) type Factors = SmallVec<[Expr; 2]>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Term {
    pub factors: Factors,
    pub coefficient: i128,
}

impl Term {
    /// The atom, if it is the only factor.
    pub fn atom(&self) -> Option<Expr> {
        if let [atom] = self.factors[..] { Some(atom) } else { None }
    }

    fn times(&self, other: &Term) -> Option<Term> {
        let mut factors: Factors = self.factors.iter().chain(&other.factors).copied().collect();
        factors.sort();
        let coefficient = self.coefficient.checked_mul(other.coefficient)?;
        (factors.len() <= MAX_DEGREE).then_some(Term { factors, coefficient })
    }

    fn exact_div(&self, divisor: &Term) -> Option<Term> {
        if self.coefficient % divisor.coefficient != 0 {
            return None;
        }
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|own| own == factor)?);
        }
        Some(Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }

    /// The greatest common divisor, with a positive coefficient.
    pub fn gcd(&self, other: &Term) -> Term {
        let mut unmatched = other.factors.clone();
        let mut factors = self.factors.clone();
        factors.retain(|own| {
            unmatched.iter().position(|it| it == own).map(|at| unmatched.remove(at)).is_some()
        });
        Term { factors, coefficient: gcd(self.coefficient, other.coefficient) }
    }

    /// Higher degrees first. Multiplication preserves this order, as long division requires.
    fn order(&self, other: &Term) -> Ordering {
        other.factors.len().cmp(&self.factors.len()).then_with(|| self.factors.cmp(&other.factors))
    }
}

pub(crate) fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

/// Sorted terms with distinct factors and non-zero coefficients; a constant term is last.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Poly {
    terms: Vec<Term>,
    /// A limit was passed and the terms mean nothing.
    unknown: bool,
}

impl Poly {
    const UNKNOWN: Poly = Poly { terms: Vec::new(), unknown: true };

    pub fn new(mut terms: Vec<Term>) -> Poly {
        if terms.iter().any(|term| term.coefficient.unsigned_abs() > MAX_COEFFICIENT) {
            return Poly::UNKNOWN;
        }
        terms.sort_by(Term::order);
        let mut overflowed = false;
        terms.dedup_by(|next, kept| {
            let alike = next.factors == kept.factors;
            if alike {
                kept.coefficient += next.coefficient;
                overflowed |= kept.coefficient.unsigned_abs() > MAX_COEFFICIENT;
                kept.coefficient *= i128::from(!overflowed);
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0);
        if overflowed || terms.len() > MAX_TERMS {
            return Poly::UNKNOWN;
        }
        Poly { terms, unknown: false }
    }

    pub fn constant(value: i128) -> Poly {
        Term { factors: Factors::new(), coefficient: value }.into()
    }

    pub fn sum(parts: impl IntoIterator<Item = Poly>) -> Poly {
        let mut terms = Vec::new();
        for part in parts {
            if part.unknown {
                return part;
            }
            terms.extend(part.terms);
        }
        Poly::new(terms)
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    pub fn is_unknown(&self) -> bool {
        self.unknown
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && !self.unknown
    }

    pub fn as_const(&self) -> Option<i128> {
        (self.variable_terms().is_empty() && !self.unknown).then(|| self.offset())
    }

    /// The constant term.
    pub fn offset(&self) -> i128 {
        self.terms.last().filter(|last| last.factors.is_empty()).map_or(0, |last| last.coefficient)
    }

    pub fn variable_terms(&self) -> &[Term] {
        &self.terms[..self.terms.len() - usize::from(self.offset() != 0)]
    }

    /// Every occurrence of an atom.
    pub fn factors(&self) -> impl Iterator<Item = Expr> + '_ {
        self.terms.iter().flat_map(|term| term.factors.iter().copied())
    }

    /// The distinct atoms, sorted.
    pub fn atoms(&self) -> SmallVec<[Expr; 8]> {
        let mut atoms: SmallVec<[Expr; 8]> = self.factors().collect();
        atoms.sort();
        atoms.dedup();
        atoms
    }

    /// The greatest term that divides every term; 1 for the zero polynomial.
    pub fn content(&self) -> Term {
        match self.terms.first() {
            Some(first) => self.terms.iter().fold(first.clone(), |all, term| all.gcd(term)),
            None => Term { factors: Factors::new(), coefficient: 1 },
        }
    }

    /// The greatest common divisor of the coefficients of the variable terms, or 1.
    pub fn step(&self) -> i128 {
        self.variable_terms().iter().fold(0, |all, term| gcd(term.coefficient, all)).max(1)
    }

    /// Writes this as `scale * base + offset`, where `base` is the same for every scale and offset.
    pub fn affine(&self) -> (i128, Poly, i128) {
        let scale = self.step() * self.terms.first().map_or(1, |first| first.coefficient.signum());
        let mut base = self.plus(-self.offset());
        base.terms.iter_mut().for_each(|term| term.coefficient /= scale);
        (scale, base, self.offset())
    }

    /// The polynomial with the smallest coefficients that is negative exactly where this one is.
    pub fn tightened(mut self) -> Poly {
        let step = self.step();
        if step > 1 {
            self.terms.iter_mut().for_each(|t| t.coefficient = t.coefficient.div_euclid(step));
            self.terms.retain(|term| term.coefficient != 0);
        }
        self
    }

    pub fn plus(&self, value: i128) -> Poly {
        self + &Poly::constant(value)
    }

    pub fn scaled(&self, factor: i128) -> Poly {
        self * &Poly::constant(factor)
    }

    /// Writes this as `coefficient * atom + rest`. Higher powers stay in the coefficient.
    pub fn split(&self, atom: Expr) -> (Poly, Poly) {
        let empty = Poly { terms: Vec::new(), unknown: self.unknown };
        let (mut coefficient, mut rest) = (empty.clone(), empty);
        for mut term in self.terms.iter().cloned() {
            if let Some(at) = term.factors.iter().position(|&factor| factor == atom) {
                term.factors.remove(at);
                coefficient.terms.push(term);
            } else {
                rest.terms.push(term);
            }
        }
        (coefficient, rest)
    }

    /// Long division: `self = quotient * divisor + remainder`. A constant divisor also reduces the
    /// constant term, so that dividends a multiple apart leave the same remainder.
    pub fn div_rem(&self, divisor: &Poly) -> (Poly, Poly) {
        let undivided = || (Poly::default(), self.clone());
        let Some(lead) = divisor.terms.first().filter(|_| !self.unknown) else {
            return undivided();
        };
        let mut quotient = Vec::new();
        if divisor.terms.len() == 1 {
            let mut remainder = Vec::new();
            for term in &self.terms {
                if term.factors.is_empty() && lead.factors.is_empty() {
                    let constant = |coefficient| Term { factors: Factors::new(), coefficient };
                    quotient.push(constant(term.coefficient.div_euclid(lead.coefficient)));
                    remainder.push(constant(term.coefficient.rem_euclid(lead.coefficient)));
                } else if let Some(part) = term.exact_div(lead) {
                    quotient.push(part);
                } else {
                    remainder.push(term.clone());
                }
            }
            return (Poly::new(quotient), Poly::new(remainder));
        }
        let mut remainder = self.clone();
        while let Some(part) = remainder.terms.iter().find_map(|term| term.exact_div(lead)) {
            remainder = &remainder - &(divisor * &part.clone().into());
            quotient.push(part);
            if remainder.unknown || quotient.len() > 2 * self.terms.len() + 8 {
                return undivided();
            }
        }
        (Poly::new(quotient), remainder)
    }

    pub fn exact_div(&self, divisor: &Poly) -> Option<Poly> {
        let (quotient, remainder) = self.div_rem(divisor);
        (remainder.is_zero() && !divisor.terms.is_empty() && !quotient.unknown).then_some(quotient)
    }

    pub fn range(&self, of: &dyn Fn(Expr) -> Range) -> Range {
        if self.unknown {
            return Range::ALL;
        }
        self.terms.iter().fold(Range::point(0), |sum, term| {
            let start = Range::point(term.coefficient);
            sum.plus(term.factors.iter().fold(start, |product, &factor| product.times(of(factor))))
        })
    }

    /// Replaces every atom.
    pub fn map(&self, f: &mut dyn FnMut(Expr) -> Expr) -> Poly {
        Poly::sum(self.terms.iter().map(|term| {
            let start = Poly::constant(term.coefficient);
            term.factors.iter().fold(start, |product, &factor| &product * &f(factor).poly())
        }))
    }

    /// Interns the polynomial as it stands.
    pub fn intern(mut self) -> Expr {
        if self.unknown || self.terms.iter().any(|t| i64::try_from(t.coefficient).is_err()) {
            return Expr::unknown();
        }
        if let Some(value) = self.as_const() {
            return Expr::from(value as i64);
        }
        if let [term @ Term { coefficient: 1, .. }] = &self.terms[..]
            && let Some(atom) = term.atom()
        {
            return atom;
        }
        self.terms.shrink_to_fit();
        Expr::new(Kind::Sum(self))
    }
}

impl Expr {
    pub(crate) fn poly(self) -> Poly {
        match self.kind() {
            Kind::Sum(sum) => sum.clone(),
            Kind::Const(value) => Poly::constant((*value).into()),
            Kind::Unknown => Poly::UNKNOWN,
            _ => Poly {
                terms: vec![Term { factors: smallvec![self], coefficient: 1 }],
                unknown: false,
            },
        }
    }
}

impl From<Term> for Poly {
    fn from(term: Term) -> Poly {
        Poly::new(vec![term])
    }
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: &Poly) -> Poly {
        if self.unknown || other.unknown {
            return Poly::UNKNOWN;
        }
        Poly::new([&self.terms[..], &other.terms[..]].concat())
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        let mut negated = self.clone();
        negated.terms.iter_mut().for_each(|term| term.coefficient = -term.coefficient);
        negated
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: &Poly) -> Poly {
        self + &-other
    }
}

impl Mul for &Poly {
    type Output = Poly;

    fn mul(self, other: &Poly) -> Poly {
        if self.unknown || other.unknown || self.terms.len() * other.terms.len() > MAX_TERMS {
            return Poly::UNKNOWN;
        }
        let products = self.terms.iter().flat_map(|a| other.terms.iter().map(|b| a.times(b)));
        products.collect::<Option<_>>().map_or(Poly::UNKNOWN, Poly::new)
    }
}
