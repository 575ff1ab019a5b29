//! A few rows of complex numbers side by side, and what is done to them point by point.

use std::ops::Range;

use super::Float;
use crate::Result;
use crate::memory::vector_for;

/// The real and the imaginary parts. Point `p` of the row in lane `l` is at `p * lanes + l`.
pub(super) struct Planes<T> {
    pub(super) lanes: usize,
    pub(super) now: [Vec<T>; 2],
    /// Where a step that cannot work in place writes, before the two are swapped.
    pub(super) next: [Vec<T>; 2],
}

impl<T: Float> Planes<T> {
    pub(super) fn new(points: usize, lanes: usize) -> Result<Self> {
        let plane = || {
            let mut plane = vector_for(points * lanes)?;
            plane.resize(points * lanes, T::default());
            Result::Ok(plane)
        };
        Ok(Self { lanes, now: [plane()?, plane()?], next: [plane()?, plane()?] })
    }

    pub(super) fn swap(&mut self) {
        std::mem::swap(&mut self.now, &mut self.next);
    }

    /// Reads real numbers, or pairs whose second is multiplied by `sign`.
    pub(super) fn load(&mut self, lane: usize, row: &[T], has_pairs: bool, sign: T) {
        let ([re, im], lanes) = (&mut self.now, self.lanes);
        let (pairs, singles) = if has_pairs { row.as_chunks::<2>() } else { (&[][..], row) };
        for (point, pair) in pairs.iter().enumerate() {
            (re[point * lanes + lane], im[point * lanes + lane]) = (pair[0], pair[1] * sign);
        }
        for (point, &single) in (pairs.len()..).zip(singles) {
            re[point * lanes + lane] = single;
        }
    }

    /// Writes the real parts, or pairs, each part times its factor.
    pub(super) fn store(&self, lane: usize, row: &mut [T], has_pairs: bool, factors: [T; 2]) {
        let ([re, im], lanes) = (&self.now, self.lanes);
        let (pairs, singles) = if has_pairs { row.as_chunks_mut() } else { (&mut [][..], row) };
        for (point, pair) in pairs.iter_mut().enumerate() {
            *pair = [re[point * lanes + lane] * factors[0], im[point * lanes + lane] * factors[1]];
        }
        for (point, single) in singles.iter_mut().enumerate() {
            *single = re[point * lanes + lane] * factors[0];
        }
    }

    pub(super) fn clear(&mut self, points: Range<usize>) {
        for plane in &mut self.now {
            plane[points.start * self.lanes..points.end * self.lanes].fill(T::default());
        }
    }

    pub(super) fn make_real(&mut self, point: usize) {
        self.now[1][point * self.lanes..][..self.lanes].fill(T::default());
    }

    pub(super) fn copy_point(&mut self, from: usize, to: usize) {
        for plane in &mut self.now {
            plane.copy_within(from * self.lanes..(from + 1) * self.lanes, to * self.lanes);
        }
    }

    /// Completes the spectrum of a real signal of `length` from its first half.
    pub(super) fn mirror(&mut self, length: usize) {
        for point in length / 2 + 1..length {
            self.copy_point(length - point, point);
        }
        let imaginary = &mut self.now[1][(length / 2 + 1) * self.lanes..length * self.lanes];
        imaginary.iter_mut().for_each(|part| *part = -*part);
    }

    /// Multiplies each of the first points, or its conjugate, by its factor.
    pub(super) fn multiply(&mut self, factors: &[[T; 2]], conjugates: bool) {
        let ([re, im], sign) = (&mut self.now, T::of(if conjugates { -1.0 } else { 1.0 }));
        let points = re.chunks_exact_mut(self.lanes).zip(im.chunks_exact_mut(self.lanes));
        for ((re, im), &[c, d]) in points.zip(factors) {
            for (re, im) in re.iter_mut().zip(im) {
                let (a, b) = (*re, *im * sign);
                (*re, *im) = (a * c - b * d, a * d + b * c);
            }
        }
    }

    /// From the spectrum `z` of `x[2j] + i x[2j + 1]`, with `z[h] = z[0]`, to the bins `0..=h` of `x`:
    ///
    /// ```text
    /// (z[k] + conj z[h - k]) / 2  -  i * half_turn[k] * (z[k] - conj z[h - k]) / 2
    /// ```
    ///
    /// The same formula leads from the conjugated bins back to the conjugate of `z`.
    pub(super) fn untangle(&mut self, half_turn: &[[T; 2]]) {
        let (lanes, half) = (self.lanes, T::of(0.5));
        let ([re, im], [to_re, to_im]) = (&self.now, &mut self.next);
        for (point, &[c, d]) in half_turn.iter().enumerate() {
            let (own, twin) = (point * lanes, (half_turn.len() - 1 - point) * lanes);
            let (own_re, own_im) = (&re[own..][..lanes], &im[own..][..lanes]);
            let (twin_re, twin_im) = (&re[twin..][..lanes], &im[twin..][..lanes]);
            let (to_re, to_im) = (&mut to_re[own..][..lanes], &mut to_im[own..][..lanes]);
            for lane in 0..lanes {
                let even = [own_re[lane] + twin_re[lane], own_im[lane] - twin_im[lane]];
                let [a, b] = [own_im[lane] + twin_im[lane], twin_re[lane] - own_re[lane]];
                to_re[lane] = (even[0] + (a * c - b * d)) * half;
                to_im[lane] = (even[1] + (a * d + b * c)) * half;
            }
        }
        self.swap();
    }
}
