//! Non-maximum suppression.

use std::ops::{Add, Div, Mul, Sub};

use super::ranking::Ranking;
use super::{Args, Pace, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{DType, Element, Result, Tensor, Value};

/// Boxes are pairs of opposite corners. The inputs are `f32`, or the boxes and the overlap `f64`.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `boxes.suppress` | boxes `[images, n, 4]`, scores `[images, classes, n]`, overlap, [least score] | the most for one class | `i64[taken, 3]`: image, class, box |
pub(super) const TABLE: Table = &[("boxes.suppress", suppress)];

/// Marks a place that no box has taken.
const NO_BOX: i64 = -1;

/// How many times as many boxes are ranked as are wanted, or as were not enough.
const CANDIDATES_GROWTH: usize = 4;

const TESTED_AT_ONCE: usize = 32;

fn suppress(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (boxes, scores, overlap) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let least_score = args.has_input().then(|| number::<f32>(&args.tensor()?)).transpose()?;
    let limit = usize::try_from(args.int()?).unwrap_or(0);
    let (classes, count) = match (scores.shape(), boxes.shape()) {
        (&[images, classes, count], shape) if shape == [images, count, 4] => (classes, count),
        (scores, boxes) => return Err(invalid!("scores {scores:?} do not fit boxes {boxes:?}")),
    };
    let keep = if boxes.dtype() == DType::F64 { keep_apart::<f64> } else { keep_apart::<f32> };
    let (all_scores, limit) = (scores.as_slice::<f32>()?, limit.min(count));
    let mut kept = args.fresh(DType::I64, &[scores.len() / count.max(1), limit])?;
    let kept: &mut [i64] = kept.elements_mut()?;
    args.for_rows(kept, limit, count + limit * limit, |first, kept, pace| {
        let mut ranking = Ranking::new(&scores, true);
        for (row, kept) in (first..).zip(kept.chunks_exact_mut(limit)) {
            let (start, floor) = (row * count, least_score.unwrap_or(f32::NEG_INFINITY));
            kept.fill(NO_BOX);
            let (mut seen, mut wanted) = (0, limit);
            // Mostly the best few boxes give enough, so the others are ranked only if they do not.
            while seen < count && kept[limit - 1] == NO_BOX {
                wanted = wanted.saturating_mul(CANDIDATES_GROWTH).min(count);
                let ranked = ranking.first(start..start + count, wanted, floor, pace)?;
                let offsets = ranked[seen..].iter().map(|item| item.position as usize);
                let passes = |&at: &usize| least_score.is_none_or(|least| all_scores[at] > least);
                let candidates = &mut offsets.filter(passes).map(|offset| offset - start);
                keep(candidates, (&boxes, row / classes * count), &overlap, kept, pace)?;
                seen = if ranked.len() < wanted { count } else { wanted };
            }
        }
        Ok(())
    })?;
    let mut rows = vector_for(3 * kept.iter().filter(|&&n| n != NO_BOX).count())?;
    for (at, &n) in kept.iter().enumerate().filter(|&(_, &n)| n != NO_BOX) {
        rows.extend([(at / limit / classes) as i64, (at / limit % classes) as i64, n]);
    }
    Ok(vec![Tensor::from_vec(&[rows.len() / 3, 3], rows)?.into()])
}

/// Fills the free places of `kept` with the `candidates` that overlap no box before them in it too
/// much. Their numbers count from the box `first`.
fn keep_apart<T: Coordinate>(
    candidates: &mut dyn Iterator<Item = usize>,
    (boxes, first): (&Tensor, usize),
    overlap: &Tensor,
    kept: &mut [i64],
    pace: &mut Pace<'_>,
) -> Result<()> {
    let ((corners, _), overlap) = (boxes.as_slice::<T>()?.as_chunks::<4>(), number::<T>(overlap)?);
    let rectangle = |n: usize| Rectangle::new(corners[first + n]);
    let mut taken: Vec<Rectangle<T>> = vector_for(kept.len())?;
    taken.extend(kept.iter().take_while(|&&n| n != NO_BOX).map(|&n| rectangle(n as usize)));
    while taken.len() < kept.len()
        && let Some(n) = candidates.next()
    {
        pace.advance(taken.len() + 1)?;
        let candidate = rectangle(n);
        // A few at a time, so that the test has no branch and can be vector code.
        let any_overlaps = |some: &[Rectangle<T>]| {
            some.iter().fold(false, |any, earlier| any | (earlier.overlap(candidate) > overlap))
        };
        if !taken.chunks(TESTED_AT_ONCE).any(any_overlaps) {
            kept[taken.len()] = n as i64;
            taken.push(candidate);
        }
    }
    Ok(())
}

fn number<T: Element>(tensor: &Tensor) -> Result<T> {
    match tensor.as_slice::<T>()? {
        &[only] => Ok(only),
        all => Err(invalid!("expected one number, got {}", all.len())),
    }
}

trait Coordinate:
    Element
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
}

macro_rules! coordinates {
    ($($float:ty),*) => {$(
        impl Coordinate for $float {
            fn min(self, other: Self) -> Self {
                <$float>::min(self, other)
            }

            fn max(self, other: Self) -> Self {
                <$float>::max(self, other)
            }
        }
    )*};
}
coordinates!(f32, f64);

#[derive(Clone, Copy)]
struct Rectangle<T> {
    low: [T; 2],
    high: [T; 2],
}

impl<T: Coordinate> Rectangle<T> {
    fn new([a, b, c, d]: [T; 4]) -> Self {
        Self { low: [a.min(c), b.min(d)], high: [a.max(c), b.max(d)] }
    }

    fn area(self) -> T {
        (self.high[0] - self.low[0]).max(T::default())
            * (self.high[1] - self.low[1]).max(T::default())
    }

    /// Intersection over union. It is NaN, and so above no threshold, if neither has an area.
    fn overlap(self, other: Self) -> T {
        let low = [0, 1].map(|axis| self.low[axis].max(other.low[axis]));
        let high = [0, 1].map(|axis| self.high[axis].min(other.high[axis]));
        let shared = Self { low, high }.area();
        shared / (self.area() + other.area() - shared)
    }
}
