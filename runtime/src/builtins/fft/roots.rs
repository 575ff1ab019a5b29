//! Roots of unity, for less than a sine and a cosine each.

use std::f64::consts::FRAC_PI_2;

use super::Float;
use crate::Result;
use crate::builtins::Pace;
use crate::memory::vector_for;

/// The powers of `exp(-2πi / order)`. Within a quarter turn, each is the product of a coarse and a
/// fine step in `f64`. Whole quarter turns are exact.
pub(super) struct Roots {
    order: usize,
    fine_bits: u32,
    fine: Vec<[f64; 2]>,
    coarse: Vec<[f64; 2]>,
}

impl Roots {
    pub(super) fn new(order: usize) -> Result<Self> {
        let fine_bits = order.ilog2() / 2;
        let steps = |count: usize, step: usize| {
            let mut all = vector_for(count)?;
            let angles = (0..count).map(|at| (at * step) as f64 / order as f64 * FRAC_PI_2);
            all.extend(angles.map(|angle| [libm::cos(angle), libm::sin(angle)]));
            Result::Ok(all)
        };
        let (fine, coarse) =
            (steps(1 << fine_bits, 1), steps((order >> fine_bits) + 1, 1 << fine_bits));
        Ok(Self { order, fine_bits, fine: fine?, coarse: coarse? })
    }

    /// `power` is below the order.
    fn get(&self, power: usize) -> [f64; 2] {
        let (quarter, rest) = (power * 4 / self.order, power * 4 % self.order);
        let [a, b] = self.coarse[rest >> self.fine_bits];
        let [c, d] = self.fine[rest & (self.fine.len() - 1)];
        let (cosine, sine) = (a * c - b * d, a * d + b * c);
        match quarter {
            0 => [cosine, -sine],
            1 => [-sine, -cosine],
            2 => [-cosine, sine],
            _ => [sine, cosine],
        }
    }

    pub(super) fn table<T: Float>(
        &self,
        powers: impl ExactSizeIterator<Item = usize>,
        pace: &mut Pace<'_>,
    ) -> Result<Vec<[T; 2]>> {
        let mut table = vector_for(powers.len())?;
        for power in powers {
            table.push(self.get(power).map(T::of));
            pace.advance(1)?;
        }
        Ok(table)
    }
}
