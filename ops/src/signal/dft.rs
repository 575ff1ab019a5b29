//! Discrete Fourier transforms, as a contraction with the matrix of roots of unity. The time is
//! quadratic in the length, which suits the frames of a spectrogram but not a long signal.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Scalar, Scope, Value, arity, op};

use super::cosine_of_turns;
use crate::check::{Takes, dims_of_rank, dims_with_axis, positive, same_dims};
use crate::{cast, widen};

/// The longest transform whose matrix is stored. A longer one looks each entry up as it goes.
const MAX_STORED_LENGTH: i64 = 1024;

op! {
    /// The Fourier transform of a real (`[.., 1]`) or complex (`[.., 2]`) tensor, in quadratic time.
    pub struct Dft = "dft" {
        /// The axis of the signal, which is not the last.
        axis: Expr,
        /// The length of the signal, which is cut or padded with zeros to it.
        length: Expr,
        /// Whether to transform back, and divide by the length.
        inverse: bool,
        /// Whether the signal is real, and the spectrum has only its first `length / 2 + 1` bins.
        onesided: bool,
    }
}

impl Op for Dft {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let mut dims = dims_with_axis(b, x, 1)?;
        let parts = dims.remove(dims.len() - 1);
        let (axis, length) = (self.axis, self.length);
        b.require(axis.within(dims.len()), "cannot transform along axis {}", &[axis])?;
        positive(b, "the length of a transform", &[length])?;
        let bins = if self.onesided { length / 2 + 1 } else { length };
        let (reads, writes) = if self.inverse { (bins, length) } else { (length, bins) };
        let result_parts = Expr::from(if self.inverse && self.onesided { 1 } else { 2 });
        let is_complex = parts.equals(2).and(self.inverse || !self.onesided);
        let message = "the last dim must be 1 (real) or 2 (complex, unless one-sided), but is {}";
        b.require(parts.equals(1).or(is_complex), message, &[parts])?;

        // The axis may arrive at run time, so the tensor is seen as three axes around it.
        let product = |is_in: &dyn Fn(usize) -> Expr| -> Expr {
            b.simplify(dims.iter().enumerate().map(|(n, &dim)| is_in(n).select(dim, 1)).product())
        };
        let (outer, inner) = (product(&|n| axis.greater(n)), product(&|n| axis.less(n)));
        let given = product(&|n| axis.equals(n));
        let x = widen(b, x)?;
        let x = b.reshape(x, &[outer, given, inner, parts])?;
        let roots = b.compute_unchecked(&[length, 2.into()], |k, i| {
            let root = cosine_of_turns(k, i[0] * 4 + i[1] * length * 3, length * 4);
            let divisor = k.index(if self.inverse { length } else { 1.into() });
            (root / divisor.cast(root.dtype())).cast(compute_type(dtype))
        })?;
        let extents = [given.minimum(reads), parts];
        let stored = b.holds(length.less_eq(MAX_STORED_LENGTH)).then(|| {
            let dims = [extents[0], parts, writes, result_parts];
            b.compute_unchecked(&dims, |k, i| self.entry(k, roots, [i[0], i[1]], [i[2], i[3]]))
        });
        let stored = stored.transpose()?;
        let result = [outer, writes, inner, result_parts];
        let result = b.reduce_unchecked(Reduction::Sum, &result, &extents, |k, i, r| {
            k.load(x, &[i[0], r[0], i[2], r[1]])
                * match stored {
                    Some(matrix) => k.load(matrix, &[r[0], r[1], i[1], i[3]]),
                    None => self.entry(k, roots, [r[0], r[1]], [i[1], i[3]]),
                }
        })?;
        let dims = dims.iter().enumerate().map(|(n, &dim)| axis.equals(n).select(writes, dim));
        let result = b.reshape(result, &dims.chain([result_parts]).collect::<Vec<_>>())?;
        Ok(vec![cast(b, result, dtype)?])
    }
}

impl Dft {
    /// What one part of one input element adds to one part of one result element.
    fn entry<'s>(
        &self,
        k: &'s Scope<'s>,
        roots: Value,
        [from, from_part]: [Expr; 2],
        [to, to_part]: [Expr; 2],
    ) -> Scalar<'s> {
        let crosses = from_part.differs(to_part);
        let root = k.load(roots, &[from * to % self.length, crosses]);
        let is_negated = crosses.and(to_part.equals(usize::from(!self.inverse)));
        let entry = k.condition(is_negated).select(-root, root);
        // A bin stands for its mirror image too, unless it is its own.
        let has_twin = from.differs(0).and((from * 2).differs(self.length));
        k.condition(has_twin.and(self.inverse && self.onesided)).select(entry * 2.0, entry)
    }
}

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
