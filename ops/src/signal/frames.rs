//! Cutting a signal into overlapping frames, and adding such frames up again.

use tensmith_ir::{Builder, Expr, Reduction, Result, Value};

use super::Dft;
use crate::check::{Takes, dims_of, dims_of_rank, positive, same_dims};
use crate::{cast, narrow};

/// **Unstable.** The [`Dft`] of each whole frame of `[batch, samples, parts]`, times `window` if
/// there is one, as `[batch, frames, bins, 2]`.
pub fn stft(
    b: &mut Builder,
    signal: Value,
    window: Option<Value>,
    frame: Expr,
    step: Expr,
    onesided: bool,
) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[signal, window.unwrap_or(signal)])?;
    let dims = dims_of_rank(b, "the signal", signal, 3)?;
    positive(b, "a frame's length or step", &[frame, step])?;
    let message = "a frame of {} does not fit in a signal of {}";
    b.require(frame.less_eq(dims[1]), message, &[frame, dims[1]])?;
    if let Some(window) = window {
        same_dims(b, "the dims of the window and a frame", &b.dims(window)?, &[frame])?;
    }
    let frames =
        b.compute_unchecked(&[dims[0], (dims[1] - frame) / step + 1, frame, dims[2]], |k, i| {
            let sample = k.load(signal, &[i[0], i[1] * step + i[2], i[3]]).widen();
            window.map_or(sample, |window| sample * k.load(window, &[i[2]]).widen())
        })?;
    let spectra =
        b.op(Dft { axis: 2.into(), length: frame, inverse: false, onesided }, &[frames])?;
    cast(b, spectra, dtype)
}

/// **Unstable.** The sum of the frames `[batch, frames, frame]`, each `step` later than the one
/// before, as `[batch, samples]`.
pub fn overlap_add(b: &mut Builder, frames: Value, step: Expr) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[frames])?;
    let [batch, count, frame] = dims_of(b, frames)?;
    positive(b, "the number, length or step of the frames", &[count, frame, step])?;
    // In blocks of one step, a sample has a term from each of a few frames, and no index is divided.
    let overlap = b.simplify(frame.ceil_div(step));
    let blocks = count + overlap - 1;
    let sums =
        b.reduce_unchecked(Reduction::Sum, &[batch, blocks, step], &[overlap], |k, i, r| {
            k.load_or_zero(frames, &[i[0], i[1] - r[0], r[0] * step + i[2]]).widen()
        })?;
    let samples = b.reshape(sums, &[batch, blocks * step])?;
    let samples = narrow(b, samples, 1, 0, (count - 1) * step + frame)?;
    cast(b, samples, dtype)
}
