//! Random numbers. Each is a hash of a key and its own position, so that drawing them is an
//! ordinary map, and does not depend on the number of threads.
//!
//! An operator gives other numbers every time it runs, on each call and each trip of a loop. With a
//! seed, it gives the same sequence in every model that is freshly loaded.

use std::f64::consts::TAU;

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Tensor, Type, Value};

use crate::check::{Takes, call, dims_of_rank, single};
use crate::{ArgMax, flat_offset, map};

/// **Unstable.** Floats spread evenly from `low` up to, but not including, `high`.
pub fn random_uniform(
    b: &mut Builder,
    seed: Option<u64>,
    dtype: DType,
    dims: &[Expr],
    [low, high]: [f64; 2],
) -> Result<Value> {
    draw(b, seed, dtype, dims, |[unit, _]| {
        let number = (unit * (high - low) + low).cast(dtype);
        number.ne(high).select(number, low)
    })
}

/// **Unstable.** Normally distributed floats.
pub fn random_normal(
    b: &mut Builder,
    seed: Option<u64>,
    dtype: DType,
    dims: &[Expr],
    mean: f64,
    deviation: f64,
) -> Result<Value> {
    draw(b, seed, dtype, dims, |[radius, angle]| {
        let standard = ((1.0 - radius).log() * -2.0).sqrt() * (angle * TAU).cos();
        (standard * deviation + mean).cast(dtype)
    })
}

/// **Unstable.** Booleans, each true with its own probability.
pub fn bernoulli(b: &mut Builder, seed: Option<u64>, probabilities: Value) -> Result<Value> {
    let wide = compute_type(Takes::Floats.check(b, &[probabilities])?);
    let draws = random_uniform(b, seed, wide, &b.dims(probabilities)?, [0.0, 1.0])?;
    map(b, &[draws, probabilities], |_, v| v[0].lt(v[1].widen()))
}

/// **Unstable.** `count` classes, as `i64`, drawn with replacement for each row of unnormalised
/// log-probabilities.
pub fn multinomial(
    b: &mut Builder,
    seed: Option<u64>,
    logits: Value,
    count: Expr,
) -> Result<Value> {
    Takes::Floats.check(b, &[logits])?;
    let rows = dims_of_rank(b, "the log-probabilities", logits, 2)?;
    let dims = [rows[0], count, rows[1]];
    // The largest of the logits plus Gumbel noise has the distribution of their softmax.
    let noise = draw(b, seed, DType::F64, &dims, |[unit, _]| -(-unit.log()).log())?;
    let scores = b.compute_unchecked(&dims, |k, i| {
        k.load(logits, &[i[0], i[2]]).cast(DType::F64) + k.load(noise, i)
    })?;
    b.op(ArgMax { axis: 2, keep_dims: false, last: false }, &[scores])
}

/// **Unstable.** `x` with each element zeroed with probability `ratio` and the rest scaled up to
/// make up for it, and which were kept.
pub fn dropout(b: &mut Builder, seed: Option<u64>, x: Value, ratio: Value) -> Result<[Value; 2]> {
    let dtype = Takes::Floats.check(b, &[x])?;
    Takes::Floats.check(b, &[ratio])?;
    let ratio = single(b, "the ratio", ratio)?;
    let is_valid = map(b, &[ratio], |_, ratio| ratio[0].ge(0) & ratio[0].le(1))?;
    let is_valid = b.read_condition(is_valid)?;
    b.require(is_valid, "the ratio must be between 0 and 1", &[])?;
    let draws = random_uniform(b, seed, DType::F32, &b.dims(x)?, [0.0, 1.0])?;
    let kept = map(b, &[draws, ratio], |_, v| v[0].ge(v[1].cast(DType::F32)))?;
    let result = map(b, &[kept, x, ratio], |_, v| {
        v[0].select(v[1].widen() / (1.0 - v[2].cast(compute_type(dtype))), 0.0).cast(dtype)
    })?;
    Ok([result, kept])
}

/// A tensor whose elements `formula` makes from two independent numbers in `0..1`.
fn draw(
    b: &mut Builder,
    seed: Option<u64>,
    dtype: DType,
    dims: &[Expr],
    formula: impl for<'s> FnOnce([Scalar<'s>; 2]) -> Scalar<'s>,
) -> Result<Value> {
    if !dtype.is_float() {
        return Err(b.invalid(format!("random numbers must be floats, not {dtype}")));
    }
    let builtin = if seed.is_some() { "random.turn" } else { "random.key" };
    let drawn = call(b, builtin, &[], &[], Type::tensor(DType::U64, [0; 0]))?;
    // The seed is data, so that all operators share this kernel. On turn 0 it is the key itself.
    let seed = b.constant(Tensor::from_slice(&[], &[seed.unwrap_or(0)])?)?;
    let start = map(b, &[seed, drawn], |_, v| mix(v[0] ^ mix(v[1])))?;
    let wide = compute_type(dtype);
    let digits = if wide == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
    b.compute_unchecked(dims, |k, i| {
        formula([1, 2].map(|turn| {
            let count = k.index(flat_offset(i, dims) * 2 + turn).cast(DType::U64);
            let bits = mix(k.load(start, &[]) + count * k.int(DType::U64, 0x9e37_79b9_7f4a_7c15));
            let top = (bits >> i64::from(64 - digits)).cast(DType::I64);
            top.cast(wide) * 0.5_f64.powi(digits as i32)
        }))
    })
}

/// The output function of the SplitMix64 generator.
fn mix(state: Scalar<'_>) -> Scalar<'_> {
    let factor = |value| state.scope().int(DType::U64, value);
    let state = (state ^ state >> 30) * factor(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27) * factor(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}
