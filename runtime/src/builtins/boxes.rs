//! Non-maximum suppression.

use std::ops::{Add, Div, Mul, Sub};

use super::sort::sort_first;
use super::{Args, Pace, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::{DType, Element, Result, Tensor, Value};

/// Boxes are pairs of opposite corners. The inputs are `f32`, or the boxes and the overlap `f64`.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `boxes.suppress` | boxes `[images, n, 4]`, scores `[images, classes, n]`, overlap, [least score] | the most for one class | `i64[taken, 3]`: image, class, box |
pub(super) const TABLE: Table = &[("boxes.suppress", suppress)];

fn suppress(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (boxes, scores, overlap) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let least_score = args.has_input().then(|| number::<f32>(&args.tensor()?)).transpose()?;
    let limit = usize::try_from(args.int()?).unwrap_or(0);
    let (classes, count) = match (scores.shape(), boxes.shape()) {
        (&[images, classes, count], shape) if shape == [images, count, 4] => (classes, count),
        (scores, boxes) => return Err(invalid!("scores {scores:?} do not fit boxes {boxes:?}")),
    };
    let keep = if boxes.dtype() == DType::F64 { keep_apart::<f64> } else { keep_apart::<f32> };
    let mut order: Vec<usize> = vector_for(if scores.is_empty() { 0 } else { count })?;
    let mut rows = Vec::new();
    for (row, scores) in scores.as_slice::<f32>()?.chunks_exact(count.max(1)).enumerate() {
        let (image, class) = (row / classes, row % classes);
        order.clear();
        order.extend((0..count).filter(|&n| least_score.is_none_or(|least| scores[n] > least)));
        args.pace.advance(count)?;
        // Adding zero makes both zeros one score.
        let by_score = |&a: &usize, &b: &usize| {
            (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)).then(a.cmp(&b))
        };
        let candidates = order.len();
        sort_first(&mut order, candidates, 1, &mut args.pace, &by_score)?;
        keep(&mut order, (&boxes, image * count), &overlap, limit, &mut args.pace)?;
        reserve(&mut rows, 3 * order.len())?;
        order.iter().for_each(|&n| rows.extend([image, class, n].map(|index| index as i64)));
    }
    Ok(vec![Tensor::from_vec(&[rows.len() / 3, 3], rows)?.into()])
}

/// Leaves in `order` the first `limit` boxes that overlap no earlier one of them too much. Its
/// numbers count from the box `first`.
fn keep_apart<T: Coordinate>(
    order: &mut Vec<usize>,
    (boxes, first): (&Tensor, usize),
    overlap: &Tensor,
    limit: usize,
    pace: &mut Pace<'_>,
) -> Result<()> {
    let ((corners, _), overlap) = (boxes.as_slice::<T>()?.as_chunks::<4>(), number::<T>(overlap)?);
    let mut taken: Vec<Rectangle<T>> = vector_for(limit.min(order.len()))?;
    for place in 0..order.len() {
        if taken.len() == limit {
            break;
        }
        pace.advance(taken.len() + 1)?;
        let candidate = Rectangle::new(corners[first + order[place]]);
        if !taken.iter().any(|earlier| earlier.overlap(candidate) > overlap) {
            order[taken.len()] = order[place];
            taken.push(candidate);
        }
    }
    order.truncate(taken.len());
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
