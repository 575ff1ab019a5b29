//! The forward transform of complex numbers, of any length.
//!
//! A length `n` with a large prime factor goes by Bluestein's method. Since
//! `2jk = j² + k² - (k - j)²`, with `chirp[j] = exp(-πi j² / n)` the transform is
//!
//! ```text
//! chirp * convolve(chirp * x, conj chirp)
//! ```
//!
//! and the convolution is done by transforms of a convenient length of at least `2n - 1`.

use super::stockham::{self, Stockham};
use super::{Float, Planes, Roots};
use crate::Result;
use crate::builtins::Pace;
use crate::memory::vector_for;

pub(super) struct Plan<T> {
    stockham: Stockham<T>,
    /// Empty if the length needs no convolution.
    chirp: Vec<[T; 2]>,
    /// The conjugated spectrum of the convolution's second operand, over its length.
    filter: Vec<[T; 2]>,
}

impl<T: Float> Plan<T> {
    pub(super) fn new(length: usize, pace: &mut Pace<'_>) -> Result<Self> {
        if stockham::takes(length) {
            let stockham = Stockham::new(length, pace)?;
            return Ok(Self { stockham, chirp: Vec::new(), filter: Vec::new() });
        }
        let padded = convenient_length(2 * length - 1);
        let stockham = Stockham::<T>::new(padded, pace)?;
        let mut square = 0;
        let squares = (0..length).map(|j| {
            let next = (square + 2 * j + 1) % (2 * length);
            std::mem::replace(&mut square, next)
        });
        let chirp: Vec<[T; 2]> = Roots::new(2 * length)?.table(squares, pace)?;

        let mut planes = Planes::new(padded, 1)?;
        for (j, &[re, im]) in chirp.iter().enumerate() {
            for at in [j, if j == 0 { 0 } else { padded - j }] {
                (planes.now[0][at], planes.now[1][at]) = (re, -im);
            }
        }
        stockham.run(&mut planes, pace)?;
        let (mut filter, scale) = (vector_for(padded)?, 1.0 / padded as f64);
        filter.resize(padded, [T::default(); 2]);
        planes.store(0, filter.as_flattened_mut(), true, [scale, -scale].map(T::of));
        Ok(Self { stockham, chirp, filter })
    }

    /// How many points the planes must hold.
    pub(super) fn room(&self) -> usize {
        self.stockham.length()
    }

    pub(super) fn run(&self, planes: &mut Planes<T>, pace: &mut Pace<'_>) -> Result<()> {
        if self.chirp.is_empty() {
            return self.stockham.run(planes, pace);
        }
        planes.multiply(&self.chirp, false);
        planes.clear(self.chirp.len()..self.room());
        self.stockham.run(planes, pace)?;
        planes.multiply(&self.filter, true);
        self.stockham.run(planes, pace)?;
        planes.multiply(&self.chirp, true);
        Ok(())
    }
}

/// A power of two times a small odd number, and at most a quarter more than `least`.
fn convenient_length(least: usize) -> usize {
    let with_factor = |odd: usize| least.div_ceil(odd).next_power_of_two() * odd;
    [3, 5, 7].into_iter().map(with_factor).fold(with_factor(1), usize::min)
}
