//! Which size of tile is fastest for a convolution, by an estimate of its cycles.

use tensmith_ir::{DType, Expr, Target};

use super::matrices::Algorithm;
use crate::analysis::estimates::Estimates;

/// With fewer channels, the transforms cost what the contraction saves.
const MIN_CHANNELS: usize = 16;

/// The cycles of a transform for each vector that goes into or comes out of the contraction.
const TRANSFORM_CYCLES: f64 = 5.0;

/// Weights are read while products are computed, but this much of the shorter of the two still
/// adds to the longer.
const NOT_OVERLAPPED: f64 = 0.4;

/// Larger tiles mean larger weights and errors, so they must be this much faster.
const REQUIRED_GAIN: f64 = 1.05;

/// The outputs along each axis of the tiles that there are algorithms for.
pub(super) fn tile_sizes(kernel: &[usize]) -> &'static [i64] {
    match kernel {
        [3] | [3, 3] => &[2, 4],
        [5] => &[2, 4],
        [7] => &[2],
        _ => &[],
    }
}

/// The size of tile that takes the fewest cycles, or 1 for the direct convolution, and how many times
/// faster than that it is. `dims` are the result's, and `filter` the weights'.
pub(super) fn fastest_size(
    target: &Target,
    estimates: &Estimates,
    dims: &[Expr],
    filter: &[usize],
) -> (i64, f64) {
    if filter[0].min(filter[1]) < MIN_CHANNELS {
        return (1, 1.0);
    }
    let (outputs, channels, kernel) = (filter[0] as f64, filter[1] as f64, &filter[2..]);
    let lanes = target.lanes(DType::F32) as f64;
    let products_per_cycle = target.vector_units as f64 * lanes;
    let bytes_per_cycle = target.memory_bytes_per_kilocycle as f64 / 1000.0;
    // A tile has `size` outputs and `positions` products along each axis.
    let cycles = |size: usize, positions: usize, transform_cycles: f64| {
        let along = |&dim: &Expr| estimates.of(dim.ceil_div(size)) as f64;
        let tiles = estimates.of(dims[0]) as f64 * dims[2..].iter().map(along).product::<f64>();
        let positions = positions.pow(kernel.len() as u32) as f64;
        let weights = positions * channels * outputs;
        let multiplying = tiles * weights / products_per_cycle;
        let reading = weights * DType::F32.size() as f64 / bytes_per_cycle;
        let transforming = tiles * positions * (channels + outputs) / lanes * transform_cycles;
        multiplying.max(reading) + NOT_OVERLAPPED * multiplying.min(reading) + transforming
    };
    let direct = cycles(1, kernel[0], 0.0);
    let (mut best_size, mut best_cycles) = (1, direct);
    for &size in tile_sizes(kernel) {
        let algorithm = Algorithm { outputs: size as usize, taps: kernel[0] };
        let own = cycles(algorithm.outputs, algorithm.size(), TRANSFORM_CYCLES);
        if own * REQUIRED_GAIN < best_cycles {
            (best_size, best_cycles) = (size, own);
        }
    }
    (best_size, direct / best_cycles)
}
