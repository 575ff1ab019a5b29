//! `winograd`: computes small convolutions with fewer multiplications, where that is faster.
//!
//! The convolution becomes ordinary computations: a transform of each tile of the input, one
//! contraction for each position in a tile, and a transform back. The transforms pick a formula by
//! position, which their schedule unrolls, so that positions share their partial sums.
//!
//! The direct convolution stays beside them, for an input with [`outliers`]. For any other its batch
//! is empty, so it takes no time. A branch would part the transform back from what follows it.

mod matrices;
mod outliers;

use tensmith_ir::{
    Builder, DType, Expr, Function, NodeKind, Reduction, Result, Scalar, Scope, Target, Tensor,
    Value, Visit,
};
use tensmith_ops::Conv;

use crate::schedule::choices::lanes;
use crate::structured::estimate::Estimates;
use crate::tuning::Site;
use crate::{Knob, Options};
use matrices::Algorithm;

/// With fewer channels, the transforms cost what the contraction saves.
const MIN_CHANNELS: i64 = 16;

/// What a core reads from memory in a cycle while all are reading.
const BYTES_PER_CYCLE: f64 = 5.5;

/// The cycles of a transform for each vector that goes into or comes out of the contraction.
const TRANSFORM_CYCLES: f64 = 5.0;

/// Larger tiles mean larger weights and errors, so they must be this much faster.
const REQUIRED_GAIN: f64 = 1.15;

/// From this many tiles on, each block of them goes through all three steps while it is in cache.
const MIN_TILES_FOR_BLOCKS: i64 = 96;

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let estimates = Estimates::new(function);
    let constants = crate::graph::constants::constant_values(function);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Op(op) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let (Some(conv), &[x, weight]) = (op.downcast::<Conv>(), node.inputs()) else {
            return Ok(Visit::Keep);
        };
        let is_plain =
            conv.groups == 1 && conv.strides.iter().chain(&conv.dilations).all(|&n| n == 1);
        let filter = function
            .ty(weight)
            .as_tensor()
            .filter(|ty| ty.dtype() == DType::F32)
            .and_then(|ty| ty.static_shape());
        let suits = is_plain && constants.contains(&weight) && !constants.contains(&x);
        let Some(filter) = filter.filter(|_| suits) else {
            return Ok(Visit::Keep);
        };
        let dims = rewriter.ty(node.outputs()[0]).sizes();
        let sizes = tile_sizes(&filter[2..]);
        if sizes.is_empty() {
            return Ok(Visit::Keep);
        }
        let site = Site::new("conv", &[&dims, &rewriter.ty(weight).sizes()], node.source());
        let fastest = fastest_size(&options.target, &estimates, &dims, &filter);
        let outputs =
            options.tuning.choose(&site, Knob::WinogradTile, &[&[1], sizes].concat(), fastest)
                as usize;
        if outputs == 1 {
            return Ok(Visit::Keep);
        }
        let algorithm = Algorithm { outputs, taps: filter[2] };
        let tiles: Vec<Expr> =
            dims[2..].iter().map(|dim| dim.ceil_div(algorithm.outputs)).collect();
        let are_many = estimates.product(tiles.iter().chain(&dims[..1])) >= MIN_TILES_FOR_BLOCKS;
        let in_blocks =
            options.tuning.choose(&site, Knob::WinogradBlocks, &[0, 1], are_many.into()) == 1;
        let tiling = Tiling { algorithm, tiles: [&dims[..1], &tiles].concat(), in_blocks };
        let (x, weight) = (rewriter.value(x)?, rewriter.value(weight)?);
        let is_direct = outliers::has_outliers(b, x, weight)?;
        let direct = direct(b, conv, is_direct.select(dims[0], 0), x, weight)?;
        let tiled = tiling.convolve(b, x, weight, &conv.pads_before, &dims)?;
        Ok(Visit::Replace(vec![b.compute_unchecked(&dims, |k, i| {
            k.condition(is_direct).select(k.load_if(direct, i, is_direct), k.load(tiled, i))
        })?]))
    })
}

/// The direct convolution of the first `count` samples of `x`.
fn direct(b: &mut Builder, conv: &Conv, count: Expr, x: Value, weight: Value) -> Result<Value> {
    let dims = [&[count], &b.dims(x)?[1..]].concat();
    let samples = b.compute_unchecked(&dims, |k, i| k.load(x, i))?;
    b.op(conv.clone(), &[samples, weight])
}

/// The outputs along each axis of the tiles that there are algorithms for.
fn tile_sizes(kernel: &[usize]) -> &'static [i64] {
    match kernel {
        [3] | [3, 3] => &[2, 4],
        [5] => &[2, 4],
        [7] => &[2],
        _ => &[],
    }
}

/// The size of tile that takes the fewest cycles; 1 for the direct convolution.
fn fastest_size(target: &Target, estimates: &Estimates, dims: &[Expr], filter: &[usize]) -> i64 {
    let (outputs, channels, kernel) = (filter[0] as f64, filter[1] as f64, &filter[2..]);

    if outputs.min(channels) < MIN_CHANNELS as f64 {
        return 1;
    }
    let lanes = lanes(target, DType::F32) as f64;
    let cycles = |size: usize, positions: usize, transform: f64| {
        let along = |&dim: &Expr| estimates.of(dim.ceil_div(size)) as f64;
        let tiles = estimates.of(dims[0]) as f64 * dims[2..].iter().map(along).product::<f64>();
        let positions = positions.pow(kernel.len() as u32) as f64;
        let multiplying = tiles * positions * channels * outputs / (2.0 * lanes);
        let reading = positions * channels * outputs * 4.0 / BYTES_PER_CYCLE;
        multiplying.max(reading)
            + 0.4 * multiplying.min(reading)
            + tiles * positions * (channels + outputs) / lanes * transform
    };
    let mut best = (1, cycles(1, kernel[0], 0.0));
    for algorithm in
        tile_sizes(kernel).iter().map(|&size| Algorithm { outputs: size as usize, taps: kernel[0] })
    {
        let own = cycles(algorithm.outputs, algorithm.size(), TRANSFORM_CYCLES);
        if own * REQUIRED_GAIN < best.1 {
            best = (algorithm.outputs as i64, own);
        }
    }
    best.0
}

struct Tiling {
    algorithm: Algorithm,
    /// The batch, and the number of tiles along each spatial axis.
    tiles: Vec<Expr>,
    /// Whether a tile's positions are stored together, rather than a position's tiles.
    in_blocks: bool,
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

    fn convolve(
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
    let line = (0..size)
        .map(|n| separable(k, size, earlier, &[&[n.into()], later].concat(), element, transform));
    let results = transform(&line.collect::<Vec<_>>());
    let others = results.iter().enumerate().skip(1);
    others.fold(results[0], |picked, (n, &result)| {
        k.condition(position.equals(n)).select(result, picked)
    })
}
