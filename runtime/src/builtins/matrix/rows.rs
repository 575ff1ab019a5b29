//! The update of rows that all the factorisations are made of.

use crate::Result;
use crate::builtins::{Args, Pace};

/// How many finished rows are subtracted in one pass. They stay in the second-level cache up to a few
/// thousand columns.
pub(super) const BLOCK: usize = 32;

/// `target -= factors[0] * rows[0..] + factors[1] * rows[stride..] + ..`, one row after the other.
#[inline(never)]
pub(super) fn subtract_rows(target: &mut [f64], factors: &[f64], rows: &[f64], stride: usize) {
    let width = target.len();
    if width == 0 {
        return;
    }
    let row = |n: usize| &rows[n * stride..][..width];
    // Four at once, so that the target is loaded and stored a quarter as often.
    let (fours, others) = factors.as_chunks::<4>();
    for (n, &[a, b, c, d]) in fours.iter().enumerate() {
        let (p, q, r, s) = (row(4 * n), row(4 * n + 1), row(4 * n + 2), row(4 * n + 3));
        for at in 0..width {
            target[at] = target[at] - a * p[at] - b * q[at] - c * r[at] - d * s[at];
        }
    }
    for (n, factor) in others.iter().enumerate() {
        target.iter_mut().zip(row(4 * fours.len() + n)).for_each(|(x, y)| *x -= factor * y);
    }
}

/// Who factors one matrix.
pub(super) enum Workers<'w, 'a> {
    One(&'w mut Pace<'a>),
    /// The model's threads, with room for a copy of the matrix.
    All(&'w mut Args<'a>, Vec<f64>),
}

impl Workers<'_, '_> {
    pub(super) fn advance(&mut self, steps: usize) -> Result<()> {
        match self {
            Self::One(pace) => pace.advance(steps),
            Self::All(args, _) => args.advance(steps),
        }
    }

    /// Calls `update` with the number and the elements of each row, of which it changes at most the
    /// last `changed`.
    pub(super) fn update_rows(
        &mut self,
        rows: &mut [f64],
        [width, changed]: [usize; 2],
        update: &(dyn Fn(usize, &mut [f64]) + Sync),
    ) -> Result<()> {
        if changed == 0 {
            return Ok(());
        }
        let (kept, steps) = (width - changed, changed * BLOCK / 4);
        match self {
            Self::One(pace) => rows.chunks_exact_mut(width).enumerate().try_for_each(|(n, row)| {
                update(n, row);
                pace.advance(steps)
            }),
            Self::All(args, before) => {
                // A thread's rows may be done twice, so each starts from a copy.
                before.clear();
                rows.chunks_exact(width).for_each(|row| before.extend_from_slice(&row[kept..]));
                args.for_rows(rows, width, steps, |first, run, pace| {
                    (first..).zip(run.chunks_exact_mut(width)).try_for_each(|(n, row)| {
                        row[kept..].copy_from_slice(&before[n * changed..][..changed]);
                        update(n, row);
                        pace.advance(steps)
                    })
                })
            }
        }
    }
}
