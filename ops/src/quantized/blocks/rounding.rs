//! Rounds floats to codes with a scale for each block: activations quickly, and weights with care.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Value};

use super::{BLOCK_LENGTH, BlockWeights};
use crate::check::{dims_of, dims_with_axis, divided};
use crate::map;

/// The code of a block's largest activation, which may have either sign.
const LARGEST_ACTIVATION: f64 = 127.0;
/// A smaller scale has no finite reciprocal.
const SMALLEST_SCALE: f64 = 1e-37;
/// Adding this rounds a small `f32` to an integer, which is left in the low bits.
const ROUNDER: f64 = (3 << 22) as f64;

/// How many scales are tried for a block of weights, and how many codes apart they put its extreme.
const CANDIDATES: usize = 16;
const CANDIDATE_STEP: f64 = 0.125;

/// **Unstable.** `x`, of `f32`, as codes of `i8` and a scale for each row along its last axis. A
/// row with a NaN or an infinity has a scale that is not finite.
pub fn round_blocks(b: &mut Builder, x: Value) -> Result<[Value; 2]> {
    let dims = dims_with_axis(b, x, 0)?;
    let (blocks, length) = dims.split_at(dims.len() - 1);
    // The bits of magnitudes are in their order, with NaN last, and integers compare sooner.
    let largest = b.reduce_unchecked(Reduction::Max, blocks, length, |k, i, r| {
        k.load(x, &[i, r].concat()).abs().bitcast(DType::I32)
    })?;
    let scales =
        map(b, &[largest], |_, bits| bits[0].bitcast(DType::F32) * (1.0 / LARGEST_ACTIVATION))?;
    let codes = b.compute_unchecked(&dims, |k, i| {
        let steps = k.load(x, i) * (1.0 / k.load(scales, &i[..blocks.len()]).max(SMALLEST_SCALE));
        (steps + ROUNDER).bitcast(DType::I32).cast(DType::I8)
    })?;
    Ok([codes, scales])
}

/// **Unstable.** A matrix of finite floats, whose rows are whole blocks, as codes of so many `bits`
/// with scales of `bf16`, which has the range of the weights themselves.
///
/// A block's extreme gets about the lowest code, which has no positive twin. Several scales near that
/// one are tried, each is refitted to its codes by least squares, and the closest fit is kept.
pub fn quantize_blocks(b: &mut Builder, matrix: Value, bits: usize) -> Result<BlockWeights> {
    let [rows, columns] = dims_of(b, matrix)?;
    let blocks = [rows, divided(b, "the length of a row", columns, BLOCK_LENGTH.into())?];
    let (length, zero) = ([Expr::from(BLOCK_LENGTH)], 1_usize << (bits.clamp(1, 8) - 1));
    let dims = [&blocks[..], &length].concat();
    let weights = crate::cast(b, matrix, DType::F32)?;
    let weights = b.reshape(weights, &dims)?;

    let [most, least] = [Reduction::Max, Reduction::Min].map(|kind| {
        b.reduce_unchecked(kind, &blocks, &length, |k, i, r| k.load(weights, &[i, r].concat()))
    });
    let extreme = map(b, &[most?, least?], |_, x| x[0].gt(-x[1]).select(x[0], x[1]))?;
    let shares =
        b.compute_unchecked(&dims, |k, i| over(k.load(weights, i), k.load(extreme, &i[..2])))?;

    let trials = [&blocks[..], &[CANDIDATES.into()]].concat();
    let [with_shares, with_codes] = [true, false].map(|is_with_shares| {
        b.reduce_unchecked(Reduction::Sum, &trials, &length, |k, i, r| {
            let share = k.load(shares, &[i[0], i[1], r[0]]);
            let beyond = k.index(i[2] - CANDIDATES / 2).cast(DType::F32) * CANDIDATE_STEP;
            let code = nearest_code(share * -(beyond + zero as f64), zero);
            code * if is_with_shares { share } else { code }
        })
    });
    let sums = [with_shares?, with_codes?];
    let fits = map(b, &sums, |_, sums| over(sums[0] * sums[0], sums[1]))?;
    let candidates = [CANDIDATES.into()];
    let best = b.reduce_unchecked(Reduction::Max, &blocks, &candidates, |k, i, r| {
        k.load(fits, &[i, r].concat())
    })?;
    // Every refitted step is negative, so the least is that of a best fit.
    let step = b.reduce_unchecked(Reduction::Min, &blocks, &candidates, |k, i, r| {
        let [fit, with_shares, with_codes] =
            [fits, sums[0], sums[1]].map(|x| k.load(x, &[i, r].concat()));
        fit.eq(k.load(best, i)).select(over(with_shares, with_codes), 0)
    })?;

    let scales = map(b, &[step, extreme], |_, x| (x[0] * x[1]).cast(DType::BF16))?;
    let codes = b.compute_unchecked(&dims, |k, i| {
        let code = nearest_code(over(k.load(weights, i), k.load(scales, &i[..2]).widen()), zero);
        (code + zero as f64).cast(DType::U8)
    })?;
    Ok(BlockWeights { codes, bits, zero, scales: vec![scales], offsets: Vec::new() })
}

/// The nearest whole number of steps that a code with this `zero` can hold.
fn nearest_code(steps: Scalar<'_>, zero: usize) -> Scalar<'_> {
    steps.round().max(-(zero as f64)).min(zero as f64 - 1.0)
}

/// `x / y`, or 0 in a block of zeros.
fn over<'s>(x: Scalar<'s>, y: Scalar<'s>) -> Scalar<'s> {
    y.ne(0).select(x / y, 0)
}
