//! Interval arithmetic.

use std::fmt;

const INFINITY: i128 = i128::MAX;

/// Bounds beyond this are widened, so that a saturated result never passes for a finite one.
const FINITE: i128 = 1 << 120;

/// The values that an expression may take: an interval that includes its ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub(crate) lo: i128,
    pub(crate) hi: i128,
}

impl Range {
    pub(crate) const ALL: Range = Range { lo: -INFINITY, hi: INFINITY };
    pub(crate) const BOOLEAN: Range = Range { lo: 0, hi: 1 };

    /// A lower bound, if one is known that fits an `i64`.
    pub fn min(self) -> Option<i64> {
        self.lo.min(i64::MAX.into()).try_into().ok()
    }

    /// An upper bound, if one is known that fits an `i64`.
    pub fn max(self) -> Option<i64> {
        self.hi.max(i64::MIN.into()).try_into().ok()
    }

    /// Whether `value` lies in the range.
    pub fn contains(self, value: i64) -> bool {
        (self.lo..=self.hi).contains(&value.into())
    }

    pub(crate) fn new(lo: i128, hi: i128) -> Range {
        Range {
            lo: if lo < -FINITE { -INFINITY } else { lo.min(FINITE) },
            hi: if hi > FINITE { INFINITY } else { hi.max(-FINITE) },
        }
    }

    pub(crate) fn point(value: i128) -> Range {
        Range::new(value, value)
    }

    pub(crate) fn at_least(lo: i128) -> Range {
        Range::new(lo, INFINITY)
    }

    pub(crate) fn at_most(hi: i128) -> Range {
        Range::new(-INFINITY, hi)
    }

    pub(crate) fn finite_lo(self) -> Option<i128> {
        (self.lo != -INFINITY).then_some(self.lo)
    }

    pub(crate) fn finite_hi(self) -> Option<i128> {
        (self.hi != INFINITY).then_some(self.hi)
    }

    pub(crate) fn as_point(self) -> Option<i64> {
        if self.lo == self.hi { self.lo.try_into().ok() } else { None }
    }

    pub(crate) fn hull(self, other: Range) -> Range {
        Range { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// The intersection. Disjoint ranges describe unreachable code, where `self` serves as well.
    pub(crate) fn narrowed(self, other: Range) -> Range {
        let both = Range { lo: self.lo.max(other.lo), hi: self.hi.min(other.hi) };
        if both.lo <= both.hi { both } else { self }
    }

    pub(crate) fn negated(self) -> Range {
        Range { lo: -self.hi, hi: -self.lo }
    }

    pub(crate) fn plus(self, other: Range) -> Range {
        Range::new(self.lo.saturating_add(other.lo), self.hi.saturating_add(other.hi))
    }

    pub(crate) fn times(self, other: Range) -> Range {
        self.corners(other, i128::saturating_mul)
    }

    pub(crate) fn minimum(self, other: Range) -> Range {
        Range { lo: self.lo.min(other.lo), hi: self.hi.min(other.hi) }
    }

    pub(crate) fn maximum(self, other: Range) -> Range {
        Range { lo: self.lo.max(other.lo), hi: self.hi.max(other.hi) }
    }

    pub(crate) fn quotient(self, divisor: Range) -> Range {
        let by_positive = |dividend: Range, divisor: Range| {
            dividend.corners(divisor, |x, d| if x.abs() == INFINITY { x } else { x.div_euclid(d) })
        };
        divisor.by_sign(
            |magnitude| by_positive(self.negated(), magnitude),
            Range::point(0),
            |magnitude| by_positive(self, magnitude),
        )
    }

    pub(crate) fn remainder(self, divisor: Range) -> Range {
        let by_positive = |dividend: Range, divisor: Range| {
            let largest = divisor.hi - 1;
            Range::new(0, if dividend.lo >= 0 { largest.min(dividend.hi) } else { largest })
        };
        divisor.by_sign(
            |magnitude| by_positive(self.negated(), magnitude).negated(),
            self,
            |magnitude| by_positive(self, magnitude),
        )
    }

    /// The hull of the results for the negative part, zero and the positive part of this range.
    fn by_sign(
        self,
        negative: impl Fn(Range) -> Range,
        zero: Range,
        positive: impl Fn(Range) -> Range,
    ) -> Range {
        let parts = [
            (self.lo < 0).then(|| negative(Range::new((-self.hi).max(1), -self.lo))),
            self.contains(0).then_some(zero),
            (self.hi > 0).then(|| positive(Range::new(self.lo.max(1), self.hi))),
        ];
        parts.into_iter().flatten().reduce(Range::hull).unwrap_or(Range::ALL)
    }

    fn corners(self, other: Range, f: impl Fn(i128, i128) -> i128) -> Range {
        let [a, b] = [f(self.lo, other.lo), f(self.lo, other.hi)];
        let [c, d] = [f(self.hi, other.lo), f(self.hi, other.hi)];
        Range::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lo = self.finite_lo().map_or("-inf".into(), |lo| lo.to_string());
        let hi = self.finite_hi().map_or("inf".into(), |hi| hi.to_string());
        write!(f, "[{lo}, {hi}]")
    }
}
