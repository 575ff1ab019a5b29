//! Stockham's transform of a length with only small prime factors, which needs no reordering.
//!
//! A stage of radix `R` splits each of `run` interleaved transforms of `R * count` points into `R`
//! of `count` points:
//!
//! ```text
//! for p < count, q < run, k < R:
//!     next[(R * p + k) * run + q] = root(p * k) * Σ_j now[(j * count + p) * run + q] * unit(j * k)
//! ```
//!
//! `run` starts as the number of rows and grows by each radix, and vectors go along it.

use std::array::from_fn;
use std::ops::{Add, Sub};

use super::{Float, Planes, Roots};
use crate::Result;
use crate::builtins::Pace;

/// The lanes of a vector.
pub(super) const WIDTH: usize = 4;

/// In the order of their stages. The even ones come first, so that runs are soon whole vectors.
const RADICES: [usize; 5] = [4, 2, 3, 5, 7];

pub(super) struct Stockham<T> {
    /// A whole turn.
    roots: Vec<[T; 2]>,
}

/// Whether the radices make up `length`.
pub(super) fn takes(mut length: usize) -> bool {
    while let Some(radix) = RADICES.into_iter().find(|&radix| length.is_multiple_of(radix)) {
        length /= radix;
    }
    length == 1
}

impl<T: Float> Stockham<T> {
    pub(super) fn new(length: usize, pace: &mut Pace<'_>) -> Result<Self> {
        Ok(Self { roots: Roots::new(length)?.table(0..length, pace)? })
    }

    pub(super) fn length(&self) -> usize {
        self.roots.len()
    }

    pub(super) fn run(&self, planes: &mut Planes<T>, pace: &mut Pace<'_>) -> Result<()> {
        let mut left = self.length();
        while let Some(radix) = RADICES.into_iter().find(|&radix| left.is_multiple_of(radix)) {
            let stage = match radix {
                2 => Self::stage::<2>,
                3 => Self::stage::<3>,
                4 => Self::stage::<4>,
                5 => Self::stage::<5>,
                _ => Self::stage::<7>,
            };
            left /= radix;
            stage(self, planes, left, pace)?;
            planes.swap();
        }
        Ok(())
    }

    fn stage<const R: usize>(
        &self,
        planes: &mut Planes<T>,
        count: usize,
        pace: &mut Pace<'_>,
    ) -> Result<()> {
        let done = self.length() / (R * count);
        let run = done * planes.lanes;
        let units: [_; R] = from_fn(|k| self.roots[k * count * done]);
        let ([re, im], [to_re, to_im]) = (&planes.now, &mut planes.next);
        for p in 0..count {
            let butterflies = Butterflies {
                from: [&re[p * run..], &im[p * run..]],
                from_step: count * run,
                to_step: run,
                units: &units,
                roots: from_fn(|k| self.roots[p * k * done]),
            };
            let (to_re, to_im) = (&mut to_re[R * p * run..], &mut to_im[R * p * run..]);
            for vector in 0..run / WIDTH {
                butterflies.at::<WIDTH>(vector * WIDTH, to_re, to_im);
            }
            for q in run - run % WIDTH..run {
                butterflies.at::<1>(q, to_re, to_im);
            }
            pace.advance(R * run)?;
        }
        Ok(())
    }
}

/// The transforms of `R` points that one `p` has.
struct Butterflies<'a, T, const R: usize> {
    from: [&'a [T]; 2],
    from_step: usize,
    to_step: usize,
    units: &'a [[T; 2]; R],
    roots: [[T; 2]; R],
}

impl<T: Float, const R: usize> Butterflies<'_, T, R> {
    /// Does `W` of them, from `q` on.
    #[inline(always)]
    fn at<const W: usize>(&self, q: usize, to_re: &mut [T], to_im: &mut [T]) {
        let mut x = [Vector::<T, W>::zero(); R];
        for (j, x) in x.iter_mut().enumerate() {
            x.re.copy_from_slice(&self.from[0][j * self.from_step + q..][..W]);
            x.im.copy_from_slice(&self.from[1][j * self.from_step + q..][..W]);
        }
        for (k, y) in small_transform(x, self.units).into_iter().enumerate() {
            let [c, d] = self.roots[k];
            let y = if k == 0 { y } else { y.times(c) + y.times(d).times_i() };
            to_re[k * self.to_step + q..][..W].copy_from_slice(&y.re);
            to_im[k * self.to_step + q..][..W].copy_from_slice(&y.im);
        }
    }
}

#[inline(always)]
fn small_transform<T: Float, const R: usize, const W: usize>(
    x: [Vector<T, W>; R],
    units: &[[T; 2]; R],
) -> [Vector<T, W>; R] {
    let mut y = x;
    match x[..] {
        [a, b] => y.copy_from_slice(&[a + b, a - b]),
        [a, b, c, d] => {
            let (even, odd, turned) = (a + c, b + d, (b - d).times_i());
            y.copy_from_slice(&[even + odd, a - c - turned, even - odd, a - c + turned]);
        }
        // The points `j` and `R - j` have conjugate factors, and so have the results.
        _ => {
            for k in 1..R.div_ceil(2) {
                let (mut cosines, mut sines) = (x[0], Vector::zero());
                for j in 1..R.div_ceil(2) {
                    let [cosine, sine] = units[j * k % R];
                    cosines = cosines + (x[j] + x[R - j]).times(cosine);
                    sines = sines + (x[j] - x[R - j]).times(sine);
                }
                y[0] = y[0] + (x[k] + x[R - k]);
                (y[k], y[R - k]) = (cosines + sines.times_i(), cosines - sines.times_i());
            }
        }
    }
    y
}

/// `W` complex numbers.
#[derive(Clone, Copy)]
struct Vector<T, const W: usize> {
    re: [T; W],
    im: [T; W],
}

impl<T: Float, const W: usize> Vector<T, W> {
    #[inline(always)]
    fn zero() -> Self {
        Self { re: [T::default(); W], im: [T::default(); W] }
    }

    #[inline(always)]
    fn each(mut self, other: Self, combine: impl Fn(T, T) -> T) -> Self {
        for lane in 0..W {
            self.re[lane] = combine(self.re[lane], other.re[lane]);
            self.im[lane] = combine(self.im[lane], other.im[lane]);
        }
        self
    }

    #[inline(always)]
    fn times(self, factor: T) -> Self {
        self.each(self, |part, _| part * factor)
    }

    #[inline(always)]
    fn times_i(self) -> Self {
        Self { re: self.each(self, |part, _| -part).im, im: self.re }
    }
}

impl<T: Float, const W: usize> Add for Vector<T, W> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.each(other, T::add)
    }
}

impl<T: Float, const W: usize> Sub for Vector<T, W> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.each(other, T::sub)
    }
}
