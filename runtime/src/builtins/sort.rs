//! A sort by comparisons that can be stopped.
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

/// It is not generic, as each copy of the library's sort takes many kilobytes.
type Compare<'a> = &'a dyn Fn(i64, i64) -> Ordering;

/// Orders positions by `compare`, and equal ones by themselves, so that the result does not depend
/// on the pivots. A comparison takes up to `cost` steps.
pub(super) fn sort_positions(
    mut positions: &mut [i64],
    cost: usize,
    pace: &mut Pace<'_>,
    compare: Compare<'_>,
) -> Result<()> {
    while positions.len() > (MAX_PIECE_STEPS / cost.max(1)).max(SAMPLES) {
        let pivot = choose_pivot(positions, compare);
        let mut boundary = 0;
        for at in 0..positions.len() {
            // This has no branch on the comparison, which no processor could predict.
            let is_less = compare(positions[at], pivot).then(positions[at].cmp(&pivot)).is_lt();
            positions.swap(at, boundary);
            boundary += usize::from(is_less);
            pace.advance(cost)?;
        }
        let (less, rest) = positions.split_at_mut(boundary);
        sort_positions(less, cost, pace, compare)?;
        positions = rest;
    }
    sort_piece(positions, compare);
    pace.advance(positions.len() * cost)
}

fn sort_piece(positions: &mut [i64], compare: Compare<'_>) {
    positions.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
}

/// About the median. The samples are random, so that no input makes them bad.
fn choose_pivot(positions: &[i64], compare: Compare<'_>) -> i64 {
    let (random, stride) = (RandomState::new(), positions.len() / SAMPLES);
    let mut samples: [i64; SAMPLES] =
        std::array::from_fn(|n| positions[n * stride + random.hash_one(n) as usize % stride]);
    sort_piece(&mut samples, compare);
    samples[SAMPLES / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_in_order_however_small_the_pieces() {
        let mut random = fastrand::Rng::with_seed(0);
        for length in [0, 64, 5000] {
            for cost in [1, 1000, MAX_PIECE_STEPS * 2] {
                let mut positions: Vec<i64> = (0..length).collect();
                random.shuffle(&mut positions);
                let by_tens = |a: i64, b: i64| (a / 10).cmp(&(b / 10));
                sort_positions(&mut positions, cost, &mut Pace::new(&|| Ok(())), &by_tens).unwrap();
                assert!(positions.into_iter().eq(0..length));
            }
        }
    }
}
