//! The expression type: its named constructors and its queries.

use rustc_hash::FxHashMap;

use crate::node::{Kind, Node};
use crate::rules::{Connective, Extreme, FREE};
use crate::{Range, Sym};

/// An integer expression in normal form: a sorted sum of products.
///
/// Values are mathematical integers. `/` and `%` round towards minus infinity and are total:
/// `x / 0` is 0 and `x % 0` is `x`. A condition has the value 0 or 1, and where one is expected
/// any value but 0 counts as true.
///
/// Expressions are interned, and those that a program can reach last for its life. So copying, `==`
/// and hashing take constant time. `==` compares normal forms; [`Facts::prove`](crate::Facts::prove) compares values.
///
/// An expression is [unknown](Expr::is_unknown) if a coefficient does not fit an `i64`, or if it
/// passes 1,024 terms, degree 64, 200 levels or 131,072 nodes.
#[derive(Clone, Copy)]
pub struct Expr(pub(crate) &'static Node);

impl Expr {
    /// The quotient rounded up; 0 where `divisor` is 0.
    pub fn ceil_div(self, divisor: impl Into<Expr>) -> Expr {
        let divisor = divisor.into();
        if divisor.bounds().lo >= 0 {
            FREE.sum((&self.poly() + &divisor.poly()).plus(-1)) / divisor
        } else {
            -(-self / divisor)
        }
    }

    /// The smaller of the two.
    pub fn minimum(self, other: impl Into<Expr>) -> Expr {
        FREE.extreme(Extreme::Min, self, other.into())
    }

    /// The larger of the two.
    pub fn maximum(self, other: impl Into<Expr>) -> Expr {
        FREE.extreme(Extreme::Max, self, other.into())
    }

    /// `min(max(self, lo), hi)`, so `hi` wins where it is below `lo`.
    pub fn clamped(self, lo: impl Into<Expr>, hi: impl Into<Expr>) -> Expr {
        self.maximum(lo).minimum(hi)
    }

    /// The absolute value.
    pub fn abs(self) -> Expr {
        self.maximum(-self)
    }

    /// The condition `self < other`.
    pub fn less(self, other: impl Into<Expr>) -> Expr {
        other.into().greater(self)
    }

    /// The condition `self <= other`.
    pub fn less_eq(self, other: impl Into<Expr>) -> Expr {
        other.into().greater_eq(self)
    }

    /// The condition `self > other`.
    pub fn greater(self, other: impl Into<Expr>) -> Expr {
        FREE.non_negative((&self.poly() - &other.into().poly()).plus(-1))
    }

    /// The condition `self >= other`.
    pub fn greater_eq(self, other: impl Into<Expr>) -> Expr {
        FREE.non_negative(&self.poly() - &other.into().poly())
    }

    /// The condition `self == other`.
    pub fn equals(self, other: impl Into<Expr>) -> Expr {
        FREE.is_zero(&self.poly() - &other.into().poly())
    }

    /// The condition `self != other`.
    pub fn differs(self, other: impl Into<Expr>) -> Expr {
        !self.equals(other)
    }

    /// The condition `0 <= self && self < extent`.
    pub fn within(self, extent: impl Into<Expr>) -> Expr {
        self.greater_eq(0).and(self.less(extent))
    }

    /// The condition that both hold.
    pub fn and(self, other: impl Into<Expr>) -> Expr {
        Expr::all([self, other.into()])
    }

    /// The condition that either holds.
    pub fn or(self, other: impl Into<Expr>) -> Expr {
        Expr::any([self, other.into()])
    }

    /// The condition that all hold; true if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        FREE.connect(Connective::And, conditions)
    }

    /// The condition that at least one holds; false if there are none.
    pub fn any(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        FREE.connect(Connective::Or, conditions)
    }

    /// `then` where this condition holds, `otherwise` elsewhere.
    pub fn select(self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        FREE.select(self, then.into(), otherwise.into())
    }

    /// The value, if this is a constant.
    pub fn as_const(self) -> Option<i64> {
        if let Kind::Const(value) = *self.kind() { Some(value) } else { None }
    }

    /// The symbol, if this is nothing more.
    pub fn as_sym(self) -> Option<Sym> {
        if let Kind::Sym(sym) = *self.kind() { Some(sym) } else { None }
    }

    /// Whether this is the constant `value`.
    pub fn is(self, value: i64) -> bool {
        self.as_const() == Some(value)
    }

    /// Whether this is a constant other than 0.
    pub fn is_true(self) -> bool {
        self.as_const().is_some_and(|value| value != 0)
    }

    /// Whether this is the constant 0.
    pub fn is_false(self) -> bool {
        self.is(0)
    }

    /// Whether a limit was passed. Whatever is built from such a value is unknown too; it has no
    /// value and proves nothing. All unknown expressions are `==`, whatever they stood for.
    pub fn is_unknown(self) -> bool {
        matches!(self.kind(), Kind::Unknown)
    }

    /// How many operations, symbols and numbers it has when it is written out.
    #[doc(hidden)]
    pub fn weight(self) -> u32 {
        self.0.weight
    }

    /// The distinct symbols, sorted.
    pub fn symbols(self) -> &'static [Sym] {
        &self.0.symbols
    }

    /// Whether `sym` occurs.
    pub fn uses(self, sym: Sym) -> bool {
        self.symbols().contains(&sym)
    }

    /// The range that follows from the kinds of the symbols alone.
    pub fn bounds(self) -> Range {
        self.0.range
    }

    /// Replaces, all at once, each symbol for which `value_of` gives an expression.
    ///
    /// The normal form has already relied on sizes lying between 0 and
    /// [`MAX_SIZE`](crate::MAX_SIZE), so the result means the same only where their values do.
    pub fn substitute(self, value_of: &dyn Fn(Sym) -> Option<Expr>) -> Expr {
        let changed = |&sym: &Sym| Some((sym, value_of(sym).filter(|&new| new != sym.into())?));
        let values: FxHashMap<Sym, Expr> = self.symbols().iter().filter_map(changed).collect();
        self.substituted(&values, &mut FxHashMap::default())
    }

    fn substituted(self, values: &FxHashMap<Sym, Expr>, done: &mut FxHashMap<Expr, Expr>) -> Expr {
        if let Some(sym) = self.as_sym() {
            return values.get(&sym).copied().unwrap_or(self);
        }
        if let Some(&result) = done.get(&self) {
            return result;
        }
        if !self.symbols().iter().any(|sym| values.contains_key(sym)) {
            return self;
        }
        let result = FREE.rebuild(self, &mut |child| child.substituted(values, done));
        done.insert(self, result);
        result
    }

    /// [Substitutes](Expr::substitute) one symbol.
    pub fn replace(self, sym: Sym, value: impl Into<Expr>) -> Expr {
        let value = value.into();
        self.substitute(&|found| (found == sym).then_some(value))
    }

    /// Writes this as `coefficient * sym + rest`, where neither part uses `sym`.
    pub fn linear_in(self, sym: Sym) -> Option<(Expr, Expr)> {
        let (coefficient, rest) = self.poly().split(sym.into());
        let (coefficient, rest) = (FREE.sum(coefficient).known()?, FREE.sum(rest).known()?);
        (!coefficient.uses(sym) && !rest.uses(sym)).then_some((coefficient, rest))
    }

    /// The polynomial `quotient` with `quotient * divisor == self`, if there is one.
    pub fn exact_div(self, divisor: impl Into<Expr>) -> Option<Expr> {
        FREE.sum(self.poly().exact_div(&divisor.into().poly())?).known()
    }

    /// The conditions whose conjunction this is; none if it is true.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self.kind() {
            Kind::And(operands) => operands.clone(),
            _ if self.is_true() => Vec::new(),
            _ => vec![self],
        }
    }
}
