//! Non-maximum suppression.

use super::sort::sort_first;
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::{Result, Tensor, Value};

/// Boxes are pairs of opposite corners. All the inputs are `f32`.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `boxes.suppress` | boxes `[images, n, 4]`, scores `[images, classes, n]`, overlap, [least score] | the most for one class | `i64[taken, 3]`: image, class, box |
pub(super) const TABLE: Table = &[("boxes.suppress", suppress)];

fn suppress(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (boxes, scores, overlap) = (args.tensor()?, args.tensor()?, number(args)?);
    let least_score = args.has_input().then(|| number(args)).transpose()?;
    let limit = usize::try_from(args.int()?).unwrap_or(0);
    let (classes, count) = match (scores.shape(), boxes.shape()) {
        (&[images, classes, count], shape) if shape == [images, count, 4] => (classes, count),
        (scores, boxes) => return Err(invalid!("scores {scores:?} do not fit boxes {boxes:?}")),
    };
    let (corners, _) = boxes.as_slice::<f32>()?.as_chunks::<4>();
    let mut order: Vec<usize> = vector_for(if scores.is_empty() { 0 } else { count })?;
    let (mut rows, mut taken) = (Vec::new(), Vec::<Rectangle>::new());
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
        taken.clear();
        for &n in &order {
            if taken.len() == limit {
                break;
            }
            args.pace.advance(taken.len() + 1)?;
            let candidate = Rectangle::new(corners[image * count + n]);
            if !taken.iter().any(|earlier| earlier.overlap(candidate) > overlap) {
                reserve(&mut taken, 1).and_then(|()| reserve(&mut rows, 3))?;
                taken.push(candidate);
                rows.extend([image, class, n].map(|index| index as i64));
            }
        }
    }
    Ok(vec![Tensor::from_vec(&[rows.len() / 3, 3], rows)?.into()])
}

fn number(args: &mut Args<'_>) -> Result<f32> {
    match args.tensor()?.as_slice::<f32>()? {
        &[only] => Ok(only),
        all => Err(invalid!("expected one number, got {}", all.len())),
    }
}

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
}

impl Rectangle {
    fn new([a, b, c, d]: [f32; 4]) -> Self {
        Self { low: [a.min(c), b.min(d)], high: [a.max(c), b.max(d)] }
    }

    fn area(self) -> f32 {
        (self.high[0] - self.low[0]).max(0.0) * (self.high[1] - self.low[1]).max(0.0)
    }

    /// Intersection over union. It is NaN, and so above no threshold, if neither has an area.
    fn overlap(self, other: Self) -> f32 {
        let low = [0, 1].map(|axis| self.low[axis].max(other.low[axis]));
        let high = [0, 1].map(|axis| self.high[axis].min(other.high[axis]));
        let shared = Self { low, high }.area();
        shared / (self.area() + other.area() - shared)
    }
}
