//! Turns a condition into ranges, inequalities and replacements.

use std::sync::Arc;

use super::Facts;
use super::table::Entry;
use crate::node::Kind;
use crate::poly::{Poly, Term};
use crate::rules::FREE;
use crate::{Expr, Range, Sym};

/// The prover tries each inequality of an atom, so only the latest are kept.
const MAX_INEQUALITIES: usize = 8;

/// Longer sums are remembered whole, but say nothing of their atoms.
const MAX_INDEXED_TERMS: usize = 16;

/// How many levels below a condition its consequences are followed.
const CONSEQUENCES: u32 = 3;

/// These two bound the growth of an expression whose symbols are replaced.
const MAX_REPLACEMENT_CHAIN: u8 = 8;
const MAX_REPLACEMENT_WEIGHT: u32 = 24;

impl Facts {
    pub(super) fn learn_variable(&mut self, sym: Sym, extent: Expr) {
        let variable = Expr::from(sym);
        let extent = self.normalise(extent);
        if extent.is_unknown() || extent.uses(sym) {
            return self.assume(variable.within(extent));
        }
        let last = extent.poly().plus(-1);
        self.learn_non_negative(last.clone(), CONSEQUENCES);
        if let Some(equal) = self.table.get(variable).and_then(|entry| entry.replacement) {
            self.assume(equal.within(extent));
        }
        let range = Range::new(0, self.interval(extent).hi.max(1) - 1);
        let entry = self.entry(variable);
        entry.range = entry.range.narrowed(range);
        entry.extent = Some(extent);
        if extent.as_const().is_none() {
            self.add_inequality(variable, (&last - &variable.poly()).intern());
        }
    }

    /// Adds a condition that is already normalised under these facts.
    pub(super) fn learn(&mut self, condition: Expr) {
        match *condition.kind() {
            Kind::And(ref all) => all.iter().for_each(|&operand| self.learn(operand)),
            Kind::NonNegative(sum) => self.learn_non_negative(sum.poly(), CONSEQUENCES),
            Kind::IsZero(sum) => self.learn_zero(&sum.poly()),
            Kind::NonZero(sum) => self.learn_non_zero(&sum.poly()),
            _ => {}
        }
        self.remember(condition);
    }

    /// Records that exactly this condition holds.
    pub(super) fn remember(&mut self, condition: Expr) {
        if let Kind::And(all) = condition.kind() {
            all.iter().for_each(|&operand| self.remember(operand));
        } else {
            self.narrow(condition, Range::point(1));
            self.narrow(!condition, Range::point(0));
        }
    }

    fn learn_non_negative(&mut self, sum: Poly, levels: u32) {
        let sum = sum.tightened();
        if sum.is_unknown() || sum.range(&|atom| self.interval(atom)).lo >= 0 {
            return;
        }
        let (sign, base, offset) = sum.affine();
        let range = if sign > 0 { Range::at_least(-offset) } else { Range::at_most(offset) };
        self.narrow(base.clone().intern(), range);
        if sum.terms().len() > MAX_INDEXED_TERMS {
            return;
        }
        for term in sum.variable_terms() {
            if let Some(atom) = term.atom() {
                self.learn_of_term(&sum, atom, term.coefficient, levels);
            }
        }
        if offset < 0 && levels > 0 {
            self.learn_positive_product(&base.scaled(sign), levels - 1);
        }
    }

    /// What `sum >= 0` says of its term `coefficient * atom`.
    fn learn_of_term(&mut self, sum: &Poly, atom: Expr, coefficient: i128, levels: u32) {
        let rest = sum - &atom.poly().scaled(coefficient);
        if rest.as_const().is_none() {
            self.add_inequality(atom, sum.clone().intern());
            if let Some(most) = rest.range(&|atom| self.interval(atom)).finite_hi() {
                let limit = Range::at_most(most.div_euclid(coefficient.abs()));
                self.narrow(atom, if coefficient > 0 { limit.negated() } else { limit });
            }
        }
        let Some(levels) = levels.checked_sub(1) else { return };
        match (atom.kind(), coefficient) {
            (&Kind::Min(a, b), 1..) | (&Kind::Max(a, b), ..0) => {
                for operand in [a, b] {
                    self.learn_non_negative(&operand.poly().scaled(coefficient) + &rest, levels);
                }
            }
            (&Kind::Div(x, d), 1 | -1) if self.interval(d).lo >= 1 => {
                let scaled = &x.poly().scaled(coefficient) + &(&rest * &d.poly());
                let slack = if coefficient < 0 { d.poly().plus(-1) } else { Poly::default() };
                self.learn_non_negative(&scaled + &slack, levels);
            }
            _ => {}
        }
    }

    /// Where `product >= 1`, none of its non-negative factors is 0.
    fn learn_positive_product(&mut self, product: &Poly, levels: u32) {
        let mut content = product.content();
        content.factors.retain(|factor| self.interval(*factor).lo >= 0);
        if content.factors.is_empty() {
            return;
        }
        for factor in &content.factors {
            self.learn_non_negative(factor.poly().plus(-1), levels);
        }
        if let Some(cofactor) = product.exact_div(&content.into()) {
            self.learn_non_negative(cofactor.plus(-1), levels);
        }
    }

    fn learn_non_zero(&mut self, sum: &Poly) {
        for side in [sum.clone(), -sum] {
            if self.proves(&side) {
                self.learn_non_negative(side.plus(-1), CONSEQUENCES);
            }
        }
        for factor in sum.content().factors {
            self.remember(FREE.truth(factor));
        }
    }

    fn learn_zero(&mut self, sum: &Poly) {
        self.learn_non_negative(sum.clone(), CONSEQUENCES);
        self.learn_non_negative(-sum, CONSEQUENCES);
        if sum.terms().len() > MAX_INDEXED_TERMS {
            return;
        }
        // Sizes outlast data and loop variables, and `t = p + 1` is simpler than `p = t - 1`.
        let preference = |&(sym, value): &(Sym, Expr)| {
            let is_variable = self.table.get(sym.into()).is_some_and(|it| it.extent.is_some());
            let subtracts = value.poly().terms().iter().any(|term| term.coefficient < 0);
            (!is_variable, sym.is_size(), subtracts, self.replaces(sym), std::cmp::Reverse(sym))
        };
        let solutions = sum.variable_terms().iter().filter_map(|term| self.solve(sum, term));
        let Some((sym, value)) = solutions.min_by_key(preference) else { return };
        let chain = self.replaces(sym) + 1;
        for &used in value.symbols() {
            let entry = self.entry(used.into());
            entry.replaces = entry.replaces.max(chain);
        }
        // What was known of the symbol must be found under its new spelling.
        let entry = self.entry(sym.into());
        entry.replacement = Some(value);
        let (range, inequalities) = (entry.range, entry.inequalities.clone());
        self.learn_non_negative(value.poly().plus(-range.lo), CONSEQUENCES);
        self.learn_non_negative((-&value.poly()).plus(range.hi), CONSEQUENCES);
        for inequality in inequalities {
            self.learn_non_negative(inequality.replace(sym, value).poly(), CONSEQUENCES);
        }
    }

    /// Solves `sum == 0` for the symbol of `term`, if replacing it keeps chains short and acyclic.
    fn solve(&self, sum: &Poly, term: &Term) -> Option<(Sym, Expr)> {
        let sym = term.atom()?.as_sym().filter(|_| term.coefficient.abs() == 1)?;
        let value = (&Expr::from(sym).poly() - &sum.scaled(term.coefficient)).intern().known()?;
        let is_kept =
            |&sym: &Sym| self.table.get(sym.into()).is_none_or(|it| it.replacement.is_none());
        let usable = !value.uses(sym)
            && value.0.weight <= MAX_REPLACEMENT_WEIGHT
            && self.replaces(sym) < MAX_REPLACEMENT_CHAIN
            && value.symbols().iter().chain([&sym]).all(is_kept);
        usable.then_some((sym, value))
    }

    fn replaces(&self, sym: Sym) -> u8 {
        self.table.get(sym.into()).map_or(0, |entry| entry.replaces)
    }

    fn add_inequality(&mut self, atom: Expr, sum: Expr) {
        let inequalities = &mut self.entry(atom).inequalities;
        if !sum.is_unknown() && !inequalities.contains(&sum) {
            inequalities.insert(0, sum);
            inequalities.truncate(MAX_INEQUALITIES);
        }
    }

    fn narrow(&mut self, expr: Expr, range: Range) {
        if !expr.symbols().is_empty() {
            let entry = self.entry(expr);
            entry.range = entry.range.narrowed(range);
        }
    }

    /// The only way to change the table, as remembered answers have to go with each change.
    fn entry(&mut self, expr: Expr) -> &mut Entry {
        match Arc::get_mut(&mut self.memo) {
            Some(memo) => *memo = Default::default(),
            None => self.memo = Arc::default(),
        }
        self.table.entry(expr)
    }
}
