//! Floats as unsigned integers in the same order, so that every test asks for a span of them.
//!
//! The keys form a ring: negative infinity, the numbers, positive infinity, the NaNs, and round
//! again. The NaNs touch both ends, so one span can take them in with either side of a threshold.

use tensmith_ir::{DType, Scalar};

use super::Test;

/// The keys from the first to the second, which may be round the end of the ring.
pub(super) type Span = [u64; 2];

#[derive(Clone, Copy)]
pub(super) struct Keys {
    float: DType,
    pub dtype: DType,
}

impl Keys {
    pub fn for_dtype(input: DType) -> Self {
        match input {
            DType::F64 => Self { float: DType::F64, dtype: DType::U64 },
            _ => Self { float: DType::F32, dtype: DType::U32 },
        }
    }

    pub fn largest(self) -> u64 {
        u64::MAX >> (64 - 8 * self.dtype.size())
    }

    fn sign(self) -> u64 {
        self.largest() / 2 + 1
    }

    pub fn of_scalar(self, x: Scalar<'_>) -> Scalar<'_> {
        let bits = x.cast(self.float).bitcast(self.dtype);
        let sign = x.scope().int(self.dtype, self.sign().into());
        bits.lt(sign).select(bits | sign, !bits)
    }

    /// The key of the float that is nearest to `number`.
    fn of(self, number: f64) -> u64 {
        let bits = self.float.encode(number);
        if bits < self.sign() { bits | self.sign() } else { !bits & self.largest() }
    }

    /// The first key that is at least `number`, and the last that is at most it. The second is the
    /// smaller if no float equals it.
    fn around(self, number: f64) -> Span {
        let (key, nearest) = (self.of(number), self.float.decode(self.float.encode(number)));
        let [first, last] = if nearest == 0.0 { [self.of(-0.0), self.of(0.0)] } else { [key, key] };
        match nearest {
            _ if nearest < number => [last + 1, last],
            _ if nearest > number => [first, first - 1],
            _ => [first, last],
        }
    }

    /// The keys that pass a test, in order.
    pub fn passing(self, test: &Test, missing_passes: bool) -> Vec<Span> {
        let (least, greatest) = (self.of(f64::NEG_INFINITY), self.of(f64::INFINITY));
        let around = |&number: &f64| (!number.is_nan()).then(|| self.around(number));
        let mut spans: Vec<Span> = match test {
            Test::Below(t) => around(t).map(|[first, _]| [least, first - 1]).into_iter().collect(),
            Test::AtMost(t) => around(t).map(|[_, last]| [least, last]).into_iter().collect(),
            Test::AtLeast(t) => around(t).map(|[first, _]| [first, greatest]).into_iter().collect(),
            Test::Above(t) => around(t).map(|[_, last]| [last + 1, greatest]).into_iter().collect(),
            Test::Among(members) => members.iter().filter_map(around).collect(),
        };
        spans.retain(|[first, last]| first <= last);
        spans.sort_unstable();
        spans.dedup();
        if missing_passes {
            match &mut spans[..] {
                [[first, _]] if *first == least => *first = greatest + 1,
                [[_, last]] if *last == greatest => *last = least - 1,
                _ => spans.push([greatest + 1, least - 1]),
            }
        }
        spans
    }
}
