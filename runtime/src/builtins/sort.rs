//! A sort that can be stopped.
//!
//! The standard library's cannot. So a long slice is first partitioned, as by quicksort, into
//! pieces that each take a few milliseconds, and the library sorts those.

use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};

use super::pace::Pace;
use crate::Result;

const MAX_PIECE_STEPS: usize = 1 << 17;
/// A pivot is chosen among this many elements.
const SAMPLES: usize = 63;

/// Puts the least `count` elements first, in order. No two may be equal, so that the result does
/// not depend on the pivots. A comparison takes up to `cost` steps.
pub(super) fn sort_first<T: Copy>(
    mut items: &mut [T],
    mut count: usize,
    cost: usize,
    pace: &mut Pace<'_>,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> Result<()> {
    while count > 0 && items.len() > (MAX_PIECE_STEPS / cost.max(1)).max(SAMPLES) {
        let pivot = choose_pivot(items, count, compare);
        let mut boundary = 0;
        for at in 0..items.len() {
            // This has no branch on the comparison, which no processor could predict.
            let is_less = compare(&items[at], &pivot).is_lt();
            items.swap(at, boundary);
            boundary += usize::from(is_less);
            pace.advance(cost)?;
        }
        let (less, rest) = items.split_at_mut(boundary);
        sort_first(less, count.min(boundary), cost, pace, compare)?;
        (items, count) = (rest, count.saturating_sub(boundary));
    }
    if count > 0 {
        if count < items.len() {
            items.select_nth_unstable_by(count - 1, compare);
        }
        items[..count].sort_unstable_by(compare);
    }
    pace.advance(items.len() * cost)
}

/// Orders positions by `compare`, and equal ones by themselves. It is not generic, as each copy of
/// the sort takes many kilobytes.
pub(super) fn sort_positions(
    positions: &mut [i64],
    cost: usize,
    pace: &mut Pace<'_>,
    compare: &dyn Fn(i64, i64) -> Ordering,
) -> Result<()> {
    sort_first(positions, positions.len(), cost, pace, &|&a, &b| compare(a, b).then(a.cmp(&b)))
}

/// About the median, or something just past the first `count` if those are fewer than half. The
/// samples are random, so that no input makes them bad.
fn choose_pivot<T: Copy>(items: &[T], count: usize, compare: &impl Fn(&T, &T) -> Ordering) -> T {
    let (random, stride) = (RandomState::new(), items.len() / SAMPLES);
    let mut samples: [T; SAMPLES] =
        std::array::from_fn(|n| items[n * stride + random.hash_one(n) as usize % stride]);
    *samples.select_nth_unstable_by((count / stride + 3).min(SAMPLES / 2), compare).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_elements_are_in_order_however_small_the_pieces() {
        let mut random = fastrand::Rng::with_seed(0);
        for (length, count) in [(0, 0), (64, 64), (5000, 1), (5000, 700), (5000, 5000)] {
            for cost in [1, 1000, MAX_PIECE_STEPS * 2] {
                let mut items: Vec<usize> = (0..length).collect();
                random.shuffle(&mut items);
                sort_first(&mut items, count, cost, &mut Pace::new(&|| Ok(())), &usize::cmp)
                    .unwrap();
                assert!(items[..count].iter().copied().eq(0..count));
            }
        }
    }
}
