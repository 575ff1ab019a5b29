//! Each class's probability, from those of pairs of classes.
//!
//! This is the second method of Wu, Lin and Weng (2004): it minimises `p' Q p` over the `p` that sum
//! to 1, a coordinate at a time. It stops as early as LIBSVM does, whose results models expect.

use super::{Args, Pace, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{DType, Result, Value};

/// | Name | Inputs | Result |
/// |---|---|---|
/// | `classes.couple` | `f64[rows, n, n]`: the probability of class `i`, given that it is `i` or `j`; 0 where those are the same | `f64[rows, n]` |
pub(super) const TABLE: Table = &[("classes.couple", couple)];

const MAX_SWEEPS: usize = 100;
/// Divided by the number of classes, this is how far from the minimum the search may end.
const TOLERANCE: f64 = 0.005;

fn couple(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let pairs = args.tensor()?;
    let (rows, classes) = match *pairs.shape() {
        [rows, classes, others] if classes == others => (rows, classes),
        _ => return Err(invalid!("expected square matrices, got the shape {:?}", pairs.shape())),
    };
    let (pairs, size) = (pairs.as_slice::<f64>()?, classes.saturating_mul(classes));
    let mut result = args.fresh(DType::F64, &[rows, classes])?;
    let all = result.elements_mut::<f64>()?;
    args.for_rows(all, classes, size.saturating_mul(16), |first, all, pace| {
        let mut scratch = vector_for(size + classes)?;
        scratch.resize(size + classes, 0.0);
        let (q, qp) = scratch.split_at_mut(size);
        for (p, r) in all.chunks_exact_mut(classes).zip(pairs[first * size..].chunks_exact(size)) {
            for (i, row) in q.chunks_exact_mut(classes).enumerate() {
                let against = |j: usize| r[j * classes + i];
                (0..classes).for_each(|j| row[j] = -against(j) * r[i * classes + j]);
                row[i] = (0..classes).map(|j| against(j) * against(j)).sum();
            }
            minimise(q, p, qp, pace)?;
        }
        Ok(())
    })?;
    Ok(vec![result.into()])
}

/// `qp` is room for the product of `q` and `p`.
fn minimise(q: &[f64], p: &mut [f64], qp: &mut [f64], pace: &mut Pace<'_>) -> Result<()> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let classes = p.len();
    p.fill(1.0 / classes as f64);
    for _ in 0..MAX_SWEEPS {
        qp.iter_mut().zip(q.chunks_exact(classes)).for_each(|(total, row)| *total = dot(row, p));
        let objective = dot(p, qp);
        if qp.iter().all(|total| (total - objective).abs() < TOLERANCE / classes as f64) {
            break;
        }
        for (i, row) in q.chunks_exact(classes).enumerate() {
            let step = (dot(p, qp) - qp[i]) / row[i];
            p[i] += step;
            for ((p, qp), q) in p.iter_mut().zip(qp.iter_mut()).zip(row) {
                (*p, *qp) = (*p / (1.0 + step), (*qp + step * q) / (1.0 + step));
            }
            pace.advance(4 * classes)?;
        }
    }
    Ok(())
}
