//! A convolution as Winograd's three computations.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Scope, Tensor, Value};

use super::matrices::Algorithm;

pub(super) struct Tiling {
    pub algorithm: Algorithm,
    /// The batch, and the number of tiles along each spatial axis.
    pub tiles: Vec<Expr>,
    /// Whether a tile's positions are stored together, rather than a position's tiles.
    pub in_blocks: bool,
}

impl Tiling {
    fn arranged(&self, tile: &[Expr], position: &[Expr], channel: Expr) -> Vec<Expr> {
        let (first, second) = if self.in_blocks { (tile, position) } else { (position, tile) };
        [first, second, &[channel]].concat()
    }

    /// The tile, position and channel of an index that [`Tiling::arranged`] made.
    fn parts<'a>(&self, index: &'a [Expr]) -> (&'a [Expr], &'a [Expr], Expr) {
        let (rest, channel) = (&index[..index.len() - 1], index[index.len() - 1]);
        let (first, second) = rest.split_at(self.tiles.len() - usize::from(!self.in_blocks));
        if self.in_blocks { (first, second, channel) } else { (second, first, channel) }
    }

    /// The convolution of `x`, whose result has `dims`.
    pub fn convolve(
        &self,
        b: &mut Builder,
        x: Value,
        weight: Value,
        pads: &[Expr],
        dims: &[Expr],
    ) -> Result<Value> {
        let (algorithm, channels) = (self.algorithm, b.dims(weight)?[1]);
        let positions = vec![Expr::from(algorithm.size()); pads.len()];
        let tiles =
            b.compute_unchecked(&self.arranged(&self.tiles, &positions, channels), |k, i| {
                let (tile, position, channel) = self.parts(i);
                let input = |at: &[Expr]| {
                    let spatial =
                        (0..at.len()).map(|n| tile[n + 1] * algorithm.outputs + at[n] - pads[n]);
                    k.load_or_zero(
                        x,
                        &[tile[0], channel].into_iter().chain(spatial).collect::<Vec<_>>(),
                    )
                };
                separable(k, algorithm.size(), position, &[], &input, &|inputs| {
                    algorithm.transform_input(inputs)
                })
            })?;
        let filters = self.transformed_weight(b, weight, &positions)?;
        let arranged = self.arranged(&self.tiles, &positions, dims[1]);
        let products = b.reduce_unchecked(Reduction::Sum, &arranged, &[channels], |k, i, r| {
            let (tile, position, output) = self.parts(i);
            k.load(tiles, &self.arranged(tile, position, r[0]))
                * k.load(filters, &[position, &[r[0], output]].concat())
        })?;
        b.compute_unchecked(dims, |k, i| {
            let tile: Vec<Expr> =
                [i[0]].into_iter().chain(i[2..].iter().map(|&at| at / algorithm.outputs)).collect();
            let within: Vec<Expr> = i[2..].iter().map(|&at| at % algorithm.outputs).collect();
            let product =
                |position: &[Expr]| k.load(products, &self.arranged(&tile, position, i[1]));
            separable(k, algorithm.size(), &within, &[], &product, &|products| {
                algorithm.transform_output(products)
            })
        })
    }

    /// The weight as `[position.., channel, output]`, rounded once.
    fn transformed_weight(
        &self,
        b: &mut Builder,
        weight: Value,
        positions: &[Expr],
    ) -> Result<Value> {
        let (size, taps, filter) = (self.algorithm.size(), self.algorithm.taps, b.dims(weight)?);
        let matrix =
            b.constant(Tensor::from_slice(&[size, taps], &self.algorithm.filter_matrix())?)?;
        b.compute_unchecked(&[positions, &[filter[1], filter[0]]].concat(), |k, i| {
            let (position, pair) = i.split_at(positions.len());
            let term = |n: usize| {
                let tap: Vec<Expr> = (0..position.len())
                    .map(|axis| (n / taps.pow(axis as u32) % taps).into())
                    .collect();
                let own =
                    k.load(weight, &[&[pair[1], pair[0]], &tap[..]].concat()).cast(DType::F64);
                let factors =
                    position.iter().zip(&tap).map(|(&at, &tap)| k.load(matrix, &[at, tap]));
                factors.fold(k.constant(DType::F64, 1.0), |product, factor| product * factor) * own
            };
            (1..taps.pow(position.len() as u32))
                .fold(term(0), |sum, n| sum + term(n))
                .cast(DType::F32)
        })
    }
}

/// The element at `wanted` of a tile that is transformed along each axis in turn. `later` holds
/// the positions that are already fixed on the axes after those.
fn separable<'s>(
    k: &'s Scope<'s>,
    size: usize,
    wanted: &[Expr],
    later: &[Expr],
    element: &dyn Fn(&[Expr]) -> Scalar<'s>,
    transform: &dyn Fn(&[Scalar<'s>]) -> Vec<Scalar<'s>>,
) -> Scalar<'s> {
    let Some((&position, earlier)) = wanted.split_last() else { return element(later) };
    let along_axis = (0..size)
        .map(|n| separable(k, size, earlier, &[&[n.into()], later].concat(), element, transform));
    let results = transform(&along_axis.collect::<Vec<_>>());
    let others = results.iter().enumerate().skip(1);
    others.fold(results[0], |picked, (n, &result)| {
        k.condition(position.equals(n)).select(result, picked)
    })
}
