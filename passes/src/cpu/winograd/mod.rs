//! `winograd`: computes small convolutions with fewer multiplications, where that is faster.
//!
//! The convolution becomes ordinary computations: a transform of each tile of the input, one
//! contraction for each position in a tile, and a transform back. The transforms pick a formula by
//! position, which their schedule unrolls, so that positions share their partial sums.
//!
//! The direct convolution stays beside them, for an input with [`outliers`]. For any other its batch
//! is empty, so it takes no time. A branch would part the transform back from what follows it.

mod cycles;
mod matrices;
mod outliers;
mod tiling;

use tensmith_ir::{Builder, DType, Expr, Function, NodeKind, Result, Target, Value, Visit};
use tensmith_ops::Conv;

use crate::analysis::constants::constant_values;
use crate::analysis::estimates::Estimates;
use crate::options::Options;
use crate::tuning::{Knob, Site};
use cycles::{fastest_size, tile_sizes};
use matrices::Algorithm;
use tiling::Tiling;

/// From this many tiles on, each block of them goes through all three computations while it is in cache.
const MIN_TILES_FOR_BLOCKS: i64 = 96;

/// How many times faster than the direct way a convolution with constant weights becomes. `dims` are
/// the result's, and `filter` the weights'.
pub(super) fn gain(
    target: &Target,
    estimates: &Estimates,
    conv: &Conv,
    dims: &[Expr],
    filter: &[usize],
) -> f64 {
    if is_plain(conv) { fastest_size(target, estimates, dims, filter).1 } else { 1.0 }
}

fn is_plain(conv: &Conv) -> bool {
    conv.groups == 1 && conv.strides.iter().chain(&conv.dilations).all(|&n| n == 1)
}

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    // Transformed weights are many times the bytes that were asked for.
    if options.weights.is_some_and(DType::is_int) {
        return Ok(function.clone());
    }
    let estimates = Estimates::new(function, options);
    let constants = constant_values(function);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Op(op) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let (Some(conv), &[x, weight]) = (op.downcast::<Conv>(), node.inputs()) else {
            return Ok(Visit::Keep);
        };
        let filter = function
            .ty(weight)
            .as_tensor()
            .filter(|ty| ty.dtype() == DType::F32)
            .and_then(|ty| ty.static_shape());
        let suits = is_plain(conv) && constants.contains(&weight) && !constants.contains(&x);
        let Some(filter) = filter.filter(|_| suits) else {
            return Ok(Visit::Keep);
        };
        let dims = rewriter.ty(node.outputs()[0]).sizes();
        let sizes = tile_sizes(&filter[2..]);
        if sizes.is_empty() {
            return Ok(Visit::Keep);
        }
        let site = Site::new("conv", &[&dims, &rewriter.ty(weight).sizes()], node.source());
        let (fastest, _) = fastest_size(&options.target, &estimates, &dims, &filter);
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
