//! The three transforms of a minimal filtering algorithm, from its interpolation points.

use tensmith_ir::Scalar;

/// Computes `outputs` results of a filter of `taps` from as many products as the tile has inputs.
///
/// The points are 0, then pairs `p, -p`, then infinity.
#[derive(Clone, Copy)]
pub(super) struct Algorithm {
    pub outputs: usize,
    pub taps: usize,
}

impl Algorithm {
    /// The inputs of one tile.
    pub fn size(self) -> usize {
        self.outputs + self.taps - 1
    }

    /// The positive point of each pair. Points near 1 keep the rounding error low.
    fn pairs(self) -> &'static [f64] {
        match self.size() {
            4 => &[1.0],
            6 => &[0.625, 1.5],
            _ => &[0.5, 1.0, 2.0],
        }
    }

    fn points(self) -> Vec<f64> {
        [0.0].into_iter().chain(self.pairs().iter().flat_map(|&p| [p, -p])).collect()
    }

    /// The coefficients of the product of `x - point` over all points but the one at `skipped`.
    fn polynomial(self, skipped: usize) -> Vec<f64> {
        let points = self.points().into_iter().enumerate().filter(|&(n, _)| n != skipped);
        points.fold(vec![1.0], |factors, (_, point)| {
            let at = |n: usize| factors.get(n).copied().unwrap_or(0.0);
            (0..=factors.len()).map(|n| n.checked_sub(1).map_or(0.0, at) - point * at(n)).collect()
        })
    }

    /// What each tap contributes to each transformed weight, as `[size, taps]`.
    pub fn filter_matrix(self) -> Vec<f64> {
        let finite = self.points().into_iter().enumerate().flat_map(|(n, point)| {
            let scale =
                self.polynomial(n).iter().rev().fold(0.0, |sum, factor| sum * point + factor);
            (0..self.taps).map(move |tap| point.powi(tap as i32) / scale)
        });
        finite.chain((0..self.taps).map(|tap| f64::from(tap + 1 == self.taps))).collect()
    }

    /// A tile's inputs, transformed. The rows of `p` and `-p` share their even and odd parts.
    pub fn transform_input<'s>(self, inputs: &[Scalar<'s>]) -> Vec<Scalar<'s>> {
        let part = |row: usize, parity: usize| {
            weighted(
                self.polynomial(row)
                    .into_iter()
                    .zip(inputs.iter().copied())
                    .skip(parity)
                    .step_by(2),
            )
        };
        let pairs = (0..self.pairs().len()).flat_map(|pair| {
            let (even, odd) = (part(1 + 2 * pair, 0), part(1 + 2 * pair, 1));
            [even + odd, even - odd]
        });
        [part(0, 0)].into_iter().chain(pairs).chain([part(self.size() - 1, 1)]).collect()
    }

    /// A tile's outputs, from its products.
    pub fn transform_output<'s>(self, products: &[Scalar<'s>]) -> Vec<Scalar<'s>> {
        let output = |n: usize| {
            let pairs = self.pairs().iter().zip(products[1..].chunks(2)).map(|(point, pair)| {
                (
                    point.powi(n as i32),
                    if n.is_multiple_of(2) { pair[0] + pair[1] } else { pair[0] - pair[1] },
                )
            });
            let ends = [
                (f64::from(n == 0), products[0]),
                (f64::from(n + 1 == self.outputs), products[self.size() - 1]),
            ];
            weighted(pairs.chain(ends))
        };
        (0..self.outputs).map(output).collect()
    }
}

/// A sum of at least one term whose factor is not 0.
fn weighted<'s>(terms: impl Iterator<Item = (f64, Scalar<'s>)>) -> Scalar<'s> {
    let mut terms: Vec<_> = terms.collect();
    terms.sort_by_key(|&(factor, _)| (factor == 0.0, factor != 1.0));
    let rest = terms[1..].iter().filter(|(factor, _)| *factor != 0.0);
    rest.fold(terms[0].1 * terms[0].0, |sum, &(factor, term)| match factor {
        1.0 => sum + term,
        -1.0 => sum - term,
        _ => term.mul_add(factor, sum),
    })
}
