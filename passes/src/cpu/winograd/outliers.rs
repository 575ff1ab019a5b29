//! Notices an input that Winograd's method would spoil.
//!
//! The method mixes all the pixels of a tile and relies on most of them cancelling again. A NaN or
//! an infinity never cancels, and a huge value leaves its rounding error in outputs that do not
//! depend on it. So each pixel's size is compared with the others'. That is its largest channel,
//! once each is scaled by its weights: one in other units, such as pascals, must not hide the rest.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};

/// How much larger than the smallest pixel the largest may be. The method's error is up to about
/// 2^-20 of the largest, and so stays under a thousandth of any.
const MAX_RATIO: f32 = 1024.0;

/// Past this size, the transforms could overflow where the direct sum does not.
const MAX_SIZE: f32 = 1e30;

/// The least scale of a channel. A value near the largest `f32` then still passes [`MAX_SIZE`].
const MIN_SCALE: f64 = 1e-6;

/// The condition that `x`, of `[batch, channels, spatial..]`, needs the direct convolution.
pub(super) fn has_outliers(b: &mut Builder, x: Value, weight: Value) -> Result<Expr> {
    let (dims, scales) = (b.dims(x)?, channel_scales(b, weight)?);
    let pixels = [&dims[..1], &dims[2..]].concat();
    // Without their signs, the bits of floats are in the order of their sizes, with NaN last.
    let sizes = b.reduce_unchecked(Reduction::Max, &pixels, &dims[1..2], |k, i, channel| {
        let element = k.load(x, &[&i[..1], channel, &i[1..]].concat());
        (element * k.load(scales, channel)).bitcast(DType::I32) & i64::from(i32::MAX)
    })?;
    let bits = |size: f32| i64::from(size.to_bits());
    let largest = b.reduce_unchecked(Reduction::Max, &[], &pixels, |k, _, at| k.load(sizes, at))?;
    // A pixel of zeros, as in a mask or a border, counts as one of ordinary size.
    let smallest = b.reduce_unchecked(Reduction::Min, &[], &pixels, |k, _, at| {
        k.load(sizes, at).ne(0).select(k.load(sizes, at), bits(1.0))
    })?;
    let verdict = b.compute_unchecked(&[], |k, _| {
        let [largest, smallest] = [largest, smallest].map(|size| k.load(size, &[]));
        largest.gt(bits(MAX_SIZE)) | (largest - smallest).gt(bits(MAX_RATIO) - bits(1.0))
    })?;
    b.read_condition(verdict)
}

/// Each channel's largest weight, as a part of the largest of all.
fn channel_scales(b: &mut Builder, weight: Value) -> Result<Value> {
    let filter = b.dims(weight)?;
    let others = [&filter[..1], &filter[2..]].concat();
    let own = b.reduce_unchecked(Reduction::Max, &filter[1..2], &others, |k, channel, at| {
        k.load(weight, &[&at[..1], channel, &at[1..]].concat()).abs()
    })?;
    let all = b.reduce_unchecked(Reduction::Max, &[], &filter[1..2], |k, _, at| k.load(own, at))?;
    b.compute_unchecked(&filter[1..2], |k, i| (k.load(own, i) / k.load(all, &[])).max(MIN_SCALE))
}
