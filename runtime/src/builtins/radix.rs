//! A stable sort by integer keys, a few bits at a time from the lowest. Bits in which no keys differ
//! take no pass, so small integers and narrow floats are quick.

use super::pace::{Pace, STRETCH};
use crate::Result;
use crate::memory::reserve;

/// Up to this many items, counting digits takes longer than comparing each item with every other.
const MAX_COMPARED: usize = 32;

/// The counts of a wider digit would not stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

/// What is sorted.
#[derive(Clone, Copy, Default)]
pub(super) struct Keyed {
    pub key: u64,
    pub position: i64,
}

/// Items to sort, with room that is kept from one sort to the next.
#[derive(Default)]
pub(super) struct Sorter {
    pub items: Vec<Keyed>,
    spare: Vec<Keyed>,
}

impl Sorter {
    pub fn sort(&mut self, pace: &mut Pace<'_>) -> Result<()> {
        let count = self.items.len();
        let missing = count.saturating_sub(self.spare.len());
        reserve(&mut self.spare, missing)?;
        self.spare.resize(count, Keyed::default());
        if count <= MAX_COMPARED {
            place_each(&self.items, &mut self.spare);
            std::mem::swap(&mut self.items, &mut self.spare);
            return pace.advance(count);
        }
        let (mut least, mut greatest, mut differing) = (u64::MAX, 0, 0);
        for &Keyed { key, .. } in &self.items {
            (least, greatest) = (least.min(key), greatest.max(key));
            differing |= key ^ self.items[0].key;
        }
        if differing == 0 {
            return pace.advance(count);
        }
        let (low, high) = (differing.trailing_zeros(), (greatest - least).ilog2() + 1);
        let passes = (high - low).div_ceil(count.ilog2().min(MAX_DIGIT_BITS));
        let bits = (high - low).div_ceil(passes);
        let mut places = vec![0_usize; 1 << bits];
        for shift in (low..high).step_by(bits as usize) {
            let digit = |item: &Keyed| ((item.key - least) >> shift) as usize & ((1 << bits) - 1);
            places.fill(0);
            self.items.iter().for_each(|item| places[digit(item)] += 1);
            places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
            for stretch in self.items.chunks(STRETCH) {
                pace.advance(2 * stretch.len())?;
                for item in stretch {
                    let place = &mut places[digit(item)];
                    self.spare[*place] = *item;
                    *place += 1;
                }
            }
            std::mem::swap(&mut self.items, &mut self.spare);
        }
        Ok(())
    }
}

/// Puts each item after as many as must come before it. That has no branch to mispredict.
fn place_each(items: &[Keyed], sorted: &mut [Keyed]) {
    for (at, item) in items.iter().enumerate() {
        let earlier = items[..at].iter().filter(|other| other.key <= item.key).count();
        let later = items[at + 1..].iter().filter(|other| other.key < item.key).count();
        sorted[earlier + later] = *item;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_keys_keep_their_order_whichever_bits_differ() {
        let (mut random, mut sorter) = (fastrand::Rng::with_seed(0), Sorter::default());
        for count in [0, 1, MAX_COMPARED, MAX_COMPARED + 1, 700, 3 * STRETCH] {
            for (mask, base) in [(0, 5), (7, u64::MAX / 2 - 3), (0xff << 40, 9), (u64::MAX, 0)] {
                let mut keyed =
                    |at| Keyed { key: (random.u64(..) & mask) + base, position: at as i64 };
                sorter.items = (0..count).map(&mut keyed).collect();
                let pairs = |items: &[Keyed]| -> Vec<_> {
                    items.iter().map(|item| (item.key, item.position)).collect()
                };
                let mut expected = pairs(&sorter.items);
                expected.sort_unstable();
                sorter.sort(&mut Pace::new(&|| Ok(()))).unwrap();
                assert_eq!(pairs(&sorter.items), expected);
            }
        }
    }
}
