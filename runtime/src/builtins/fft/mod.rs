//! Fast Fourier transforms of any length, in `O(n log n)` time.
//!
//! They are written here because rustfft 6.4 adds 690 KB to a stripped library for `f32` and `f64`,
//! even without its vector code, and the whole runtime has 2 MB.
//!
//! A few rows at a time are loaded into [`Planes`], where they lie side by side, so that every loop
//! runs over neighbours and vectorises. Rows never mix, and a row's result does not depend on the
//! others. Only the forward transform of complex numbers is computed:
//!
//! - the inverse one is its conjugate on the conjugated input;
//! - `2h` real numbers are read as `h` complex ones, whose spectrum is then untangled.

mod plan;
mod planes;
mod roots;
mod stockham;

use std::ops::{Add, Mul, Neg, Sub};

use plan::Plan;
use planes::Planes;
use roots::Roots;

use super::args::size;
use super::{Args, Pace, Table};
use crate::error::invalid;
use crate::{DType, Element, Result, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `signal.fft` | `f32` or `f64` `[rows, points, 1 or 2]` | length, inverse, one-sided | The operator `dft` along axis 1 |
pub(super) const TABLE: Table = &[("signal.fft", fft)];

/// The points of all the rows in one set of planes. Two sets of `f32` then take 256 KB.
const TILE_POINTS: usize = 1 << 14;
/// More rows than this make the loops no faster, and loading them slower.
const MAX_LANES: usize = 16;

trait Float:
    Element
    + bytemuck::Pod
    + Default
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    fn of(value: f64) -> Self;
}

impl Float for f32 {
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    fn of(value: f64) -> Self {
        value
    }
}

/// What is done to each row.
#[derive(Clone, Copy)]
struct Job {
    length: usize,
    is_inverse: bool,
    is_onesided: bool,
    /// The points of a row of the input.
    given: usize,
    /// The numbers in each of those.
    parts: usize,
}

fn fft(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (x, length) = (args.tensor()?, size(args.int()?)?);
    let (is_inverse, is_onesided) = (args.int()? != 0, args.int()? != 0);
    let (dtype, shape) = (x.dtype(), x.shape());
    let (&[rows, given, parts @ (1 | 2)], DType::F32 | DType::F64) = (shape, dtype) else {
        return Err(invalid!("expected rows of real or complex floats, got {dtype}{shape:?}"));
    };
    if length == 0 || (parts == 2 && is_onesided && !is_inverse) {
        return Err(invalid!("a transform needs a length, and a one-sided one a real signal"));
    }
    let job = Job { length, is_inverse, is_onesided, given, parts };
    let [points, parts] = job.result();
    let mut result = args.fresh(dtype, &[rows, points, parts])?;
    match dtype {
        _ if rows == 0 => {}
        DType::F32 => transform_rows::<f32>(args, job, &x, &mut result)?,
        _ => transform_rows::<f64>(args, job, &x, &mut result)?,
    }
    Ok(vec![result.into()])
}

impl Job {
    fn bins(self) -> usize {
        if self.is_onesided { self.length / 2 + 1 } else { self.length }
    }

    fn gives_reals(self) -> bool {
        self.is_inverse && self.is_onesided
    }

    fn takes_reals(self) -> bool {
        self.parts == 1 && !self.gives_reals()
    }

    /// Whether the real side is read as half as many complex numbers.
    fn is_halved(self) -> bool {
        (self.takes_reals() || self.gives_reals()) && self.length.is_multiple_of(2)
    }

    /// The points of a row of the result, and the numbers in each.
    fn result(self) -> [usize; 2] {
        if self.gives_reals() { [self.length, 1] } else { [self.bins(), 2] }
    }
}

fn transform_rows<T: Float>(
    args: &mut Args<'_>,
    job: Job,
    x: &Tensor,
    result: &mut Tensor,
) -> Result<()> {
    let transform = Transform::<T>::new(job, &mut args.pace)?;
    let (source, source_len) = (x.as_slice::<T>()?, job.given * job.parts);
    let (rows, target_len) = (x.shape()[0], job.result().iter().product::<usize>());
    let target = result.elements_mut::<T>()?;
    let fitting = (TILE_POINTS / transform.plan.room()).min(MAX_LANES);
    let lanes = (fitting - fitting % stockham::WIDTH).max(1);
    let whole = rows - rows % lanes;
    let (tiles, rest) = target.split_at_mut(whole * target_len);
    for (target, start, lanes) in [(tiles, 0, lanes), (rest, whole, rows - whole)] {
        let steps = (lanes * transform.plan.room()).saturating_mul(job.length.ilog2() as usize + 4);
        args.for_rows(target, lanes * target_len, steps, |first, tiles, pace| {
            // A last tile of a few rows is filled up, so that it too runs in vectors.
            let width = if lanes > 1 { lanes.next_multiple_of(stockham::WIDTH) } else { 1 };
            let mut planes = Planes::new(transform.room(), width)?;
            for (tile, target) in (first..).zip(tiles.chunks_exact_mut(lanes * target_len)) {
                let source = &source[(start + tile * lanes) * source_len..];
                transform.tile(&mut planes, source, target, pace)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// A job with its tables, which all rows share.
struct Transform<T> {
    job: Job,
    plan: Plan<T>,
    /// Half a turn of the length's roots, if the job is halved.
    half_turn: Vec<[T; 2]>,
}

impl<T: Float> Transform<T> {
    fn new(job: Job, pace: &mut Pace<'_>) -> Result<Self> {
        let (points, roots) = match job.is_halved() {
            true => (job.length / 2, job.length / 2 + 1),
            false => (job.length, 0),
        };
        let half_turn = Roots::new(job.length)?.table(0..roots, pace)?;
        Ok(Self { job, plan: Plan::new(points, pace)?, half_turn })
    }

    /// How many points the planes must hold.
    fn room(&self) -> usize {
        self.plan.room().max(self.job.bins())
    }

    /// Transforms the first rows of `source`, as many as `target` holds.
    fn tile(
        &self,
        planes: &mut Planes<T>,
        source: &[T],
        target: &mut [T],
        pace: &mut Pace<'_>,
    ) -> Result<()> {
        let job @ Job { length, .. } = self.job;
        let packs_source = job.takes_reals() && job.is_halved();
        let packs_target = job.gives_reals() && job.is_halved();
        let target_len: usize = job.result().iter().product();

        let reads = if job.is_inverse { job.bins() } else { length };
        if job.parts == 1 && !packs_source || job.given < reads {
            planes.clear(0..if packs_source { length / 2 } else { reads });
        }
        let sign = T::of(if job.is_inverse && !packs_source { -1.0 } else { 1.0 });
        for lane in 0..target.len() / target_len {
            let row = &source[lane * job.given * job.parts..][..job.given.min(reads) * job.parts];
            planes.load(lane, row, job.parts == 2 || packs_source, sign);
        }
        pace.advance(target.len())?;

        if job.gives_reals() {
            planes.make_real(0);
            if packs_target {
                planes.make_real(length / 2);
                planes.untangle(&self.half_turn);
            } else {
                planes.mirror(length);
            }
        }
        self.plan.run(planes, pace)?;
        if packs_source {
            planes.copy_point(0, length / 2);
            planes.untangle(&self.half_turn);
            if !job.is_onesided {
                planes.mirror(length);
            }
        } else if job.takes_reals() {
            // Rounding noise here would decide whether a negative sum has the angle π or -π.
            planes.make_real(0);
        }

        let scale = if packs_target { 2.0 } else { 1.0 } / length as f64;
        let factors = if job.is_inverse { [scale, -scale] } else { [1.0; 2] }.map(T::of);
        for (lane, row) in target.chunks_exact_mut(target_len).enumerate() {
            planes.store(lane, row, !job.gives_reals() || packs_target, factors);
        }
        pace.advance(target.len())
    }
}

#[cfg(test)]
mod tests;
