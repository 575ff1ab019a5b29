//! Proves `sum >= 0` by replacing one atom at a time with the bound that makes the sum smallest.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::Facts;
use crate::node::Kind;
use crate::poly::Poly;
use crate::{Expr, Range, Sym};

/// The steps that one proof may take. A count, not a clock, keeps answers reproducible.
const FUEL: u32 = 64;

/// Longer sums are decided by their intervals alone.
const MAX_GOAL_TERMS: usize = 64;

/// The largest magnitude of a bound that [`Facts::tighten`] searches for.
const SEARCHED_BOUND: i128 = 4096;

impl Facts {
    /// Whether `sum >= 0` is certain.
    pub(crate) fn proves(&self, sum: &Poly) -> bool {
        let search = || Search { facts: self, fuel: FUEL, used: Vec::new() }.prove(sum.clone());
        match sum.clone().tightened().intern().known() {
            Some(goal) => {
                let compute = || self.interval(goal).lo >= 0 || search();
                self.memoised(|memo| &mut memo.non_negative, goal, compute)
            }
            None => search(),
        }
    }

    /// Finds the small bounds that intervals miss where atoms depend on each other.
    pub(super) fn tighten(&self, expr: Expr, range: Range) -> Range {
        let sum = expr.poly();
        let lo = self.best_lower_bound(&sum, range);
        range.narrowed(Range::new(lo, -self.best_lower_bound(&-&sum, range.negated())))
    }

    fn best_lower_bound(&self, sum: &Poly, range: Range) -> i128 {
        let (mut proved, mut limit) =
            (range.lo.max(-SEARCHED_BOUND) + 1, range.hi.min(SEARCHED_BOUND));
        if proved > limit || !self.proves(&sum.plus(-proved)) {
            return range.lo;
        }
        while proved < limit {
            let middle = limit - (limit - proved) / 2;
            if self.proves(&sum.plus(-middle)) { proved = middle } else { limit = middle - 1 }
        }
        proved
    }
}

/// The goal `coefficient * atom + rest >= 0`.
struct Goal {
    atom: Expr,
    coefficient: Poly,
    rest: Poly,
    /// 1 if the coefficient is never negative, so that a lower bound of the atom is needed; else -1.
    sign: i128,
}

impl Goal {
    fn with(&self, bound: &Poly) -> Poly {
        &(&self.coefficient * bound) + &self.rest
    }

    /// The goal with `bound / scale` for the atom. An integer above -1 is at least 0.
    fn with_fraction(&self, bound: &Poly, scale: &Poly) -> Poly {
        (&(&self.coefficient * bound) + &(scale * &self.rest.plus(1))).plus(-1)
    }
}

/// An atom's place in the order of elimination: the least goes first, by these fields in turn.
///
/// The search never goes back to try another atom, so this order is the prover's strategy.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Atoms with a loop variable go first: their bounds bring in sizes, which may cancel with the rest.
    is_invariant: bool,
    step: Step,
    /// A known inequality ties an atom to others, so its bound can cancel where a range's cannot.
    has_no_inequality: bool,
    /// The larger expression goes first, as its bound may mention the smaller.
    weight: Reverse<u32>,
}

/// The ways to eliminate an atom, in the order in which they are taken.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// A loop variable that no other atom depends on can reach its first or last value, so putting
    /// that in loses nothing.
    BoundVariable,
    /// A select, or a minimum or maximum whose two sides must both be proved. Splitting into cases
    /// loses nothing either, so it comes before choosing a bound.
    SplitCases,
    /// A remainder may be rewritten as `x - d * (x / d)`, which cancels with a quotient only while
    /// that is still in the sum.
    BoundRemainder,
    /// A quotient, a condition, or a minimum or maximum of which one side will do. Its bound may
    /// bring in the symbols within it.
    BoundOther,
    /// A symbol that is no loop variable waits for the bounds of the atoms above to cancel with it.
    BoundSize,
    /// A symbol that another atom depends on goes last: to bound it first would treat the two as
    /// unrelated.
    BoundNeededSymbol,
}

struct Search<'a> {
    facts: &'a Facts,
    fuel: u32,
    /// The inequalities used on the way here. Using one again only goes round in a circle.
    used: Vec<Expr>,
}

impl Search<'_> {
    fn prove(&mut self, sum: Poly) -> bool {
        let sum = sum.tightened();
        let range = self.range(&sum);
        if range.lo >= 0 {
            return true;
        }
        if range.hi < 0 || self.fuel == 0 || sum.terms().len() > MAX_GOAL_TERMS {
            return false;
        }
        self.fuel -= 1;
        let goal = self.ranked_atoms(&sum).into_iter().find_map(|atom| self.isolate(&sum, atom));
        goal.is_some_and(|goal| {
            self.by_inequality(&goal) || self.by_kind(&goal) || self.by_range(&goal)
        })
    }

    fn range(&self, sum: &Poly) -> Range {
        let range = sum.range(&|atom| self.facts.interval(atom));
        // Facts about products are filed under the whole sum, not under its atoms.
        let has_product = sum.terms().first().is_some_and(|term| term.factors.len() > 1);
        if has_product && range.lo < 0 {
            range.narrowed(self.facts.recorded_for(sum))
        } else {
            range
        }
    }

    /// The atoms in the order of elimination: each before those that its bounds may cancel with.
    fn ranked_atoms(&self, sum: &Poly) -> SmallVec<[Expr; 8]> {
        let atoms = sum.atoms();
        let mut ranked = atoms.clone();
        ranked.sort_by_cached_key(|&atom| {
            let entry = self.facts.table.get(atom);
            Rank {
                is_invariant: !self.varies(atom),
                step: self.step_for(atom, sum, &atoms),
                has_no_inequality: entry.is_none_or(|entry| entry.inequalities.is_empty()),
                weight: Reverse(atom.0.weight),
            }
        });
        ranked
    }

    /// What eliminating `atom`, one of the `atoms` of `sum`, would take.
    fn step_for(&self, atom: Expr, sum: &Poly, atoms: &[Expr]) -> Step {
        let first_term = sum.terms().iter().find(|term| term.factors.contains(&atom));
        let sign = first_term.map_or(1, |term| term.coefficient.signum());
        let is_needed =
            |sym| atoms.iter().any(|&other| other != atom && self.depends_on(other, sym));
        match (atom.kind(), sign) {
            (&Kind::Sym(sym), _) if is_needed(sym) => Step::BoundNeededSymbol,
            (Kind::Sym(_), _) if self.varies(atom) => Step::BoundVariable,
            (Kind::Sym(_), _) => Step::BoundSize,
            (Kind::Min(..), 1) | (Kind::Max(..), -1) | (Kind::Select(..), _) => Step::SplitCases,
            (Kind::Mod(..), _) => Step::BoundRemainder,
            _ => Step::BoundOther,
        }
    }

    /// What a loop variable stays below. Other symbols have no extent.
    fn extent(&self, sym: Sym) -> Option<Expr> {
        self.facts.table.get(sym.into()).and_then(|entry| entry.extent)
    }

    /// Whether `atom` mentions a loop variable.
    fn varies(&self, atom: Expr) -> bool {
        atom.symbols().iter().any(|&sym| self.extent(sym).is_some())
    }

    /// Whether `atom` mentions `sym`, itself or in the extent of one of its variables.
    fn depends_on(&self, atom: Expr, sym: Sym) -> bool {
        let mut extents = atom.symbols().iter().filter_map(|&it| self.extent(it));
        atom.uses(sym) || extents.any(|extent| extent.uses(sym))
    }

    fn isolate(&mut self, sum: &Poly, atom: Expr) -> Option<Goal> {
        let (coefficient, rest) = sum.split(atom);
        let range = self.range(&coefficient);
        let sign = match range {
            _ if range.lo >= 0 => 1,
            _ if range.hi <= 0 => -1,
            _ => [1, -1].into_iter().find(|&sign| self.prove(coefficient.scaled(sign)))?,
        };
        // Rounding a quotient costs nothing once a common factor is gone.
        if matches!(atom.kind(), Kind::Div(..))
            && let Some(rest) = rest.exact_div(&coefficient.scaled(sign))
        {
            return Some(Goal { atom, coefficient: Poly::constant(sign), rest, sign });
        }
        Some(Goal { atom, coefficient, rest, sign })
    }

    fn by_inequality(&mut self, goal: &Goal) -> bool {
        let Some(entry) = self.facts.table.get(goal.atom) else { return false };
        entry.inequalities.iter().any(|&inequality| {
            if self.used.contains(&inequality) {
                return false;
            }
            let (scale, rest) = inequality.poly().split(goal.atom);
            let Some(scale) = scale.as_const().filter(|scale| scale.signum() == goal.sign) else {
                return false;
            };
            self.used.push(inequality);
            let bound = rest.scaled(-goal.sign);
            let proved = self.prove(goal.with_fraction(&bound, &Poly::constant(scale.abs())));
            self.used.pop();
            proved
        })
    }

    fn by_kind(&mut self, goal: &Goal) -> bool {
        match (goal.atom.kind(), goal.sign) {
            (&Kind::Min(a, b), 1) | (&Kind::Max(a, b), -1) | (&Kind::Select(_, a, b), _) => {
                self.prove(goal.with(&a.poly())) && self.prove(goal.with(&b.poly()))
            }
            (&Kind::Min(a, b) | &Kind::Max(a, b), _) => {
                self.prove(goal.with(&a.poly())) || self.prove(goal.with(&b.poly()))
            }
            (&Kind::Div(x, d), sign) => {
                let (x, d) = (x.poly(), d.poly());
                let bound = if sign > 0 { (&x - &d).plus(1) } else { x };
                self.prove(d.plus(-1)) && self.prove(goal.with_fraction(&bound, &d))
            }
            (&Kind::Mod(x, d), sign) => {
                let largest = d.poly().plus(-1);
                let bound = if sign > 0 { Poly::default() } else { largest.clone() };
                (self.prove(largest) && self.prove(goal.with(&bound)))
                    || (goal.rest.factors().any(|other| other.shares_symbol(x))
                        && self.prove(goal.with(&(&x.poly() - &(&d.poly() * &(x / d).poly())))))
            }
            _ => false,
        }
    }

    fn by_range(&mut self, goal: &Goal) -> bool {
        let range = self.facts.interval(goal.atom);
        let bound = if goal.sign > 0 { range.finite_lo() } else { range.finite_hi() };
        bound.is_some_and(|bound| self.prove(goal.with(&Poly::constant(bound))))
    }
}
