//! The filter bank from a spectrum to the mel scale.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, positive, single};

/// The mel scale is the logarithm of `1 + hertz / CORNER_HERTZ`.
const CORNER_HERTZ: f64 = 700.0;

op! {
    /// Triangular filters `[dft_length / 2 + 1, bands]` with their corners on whole bins, spread
    /// evenly in mels between the inputs: the lowest and the highest frequency, in hertz.
    pub struct MelWeights = "mel_weights" {
        /// The number of filters.
        bands: Expr,
        /// The length of the transform that made the spectrum.
        dft_length: Expr,
        /// The signal's samples in a second.
        sample_rate: Expr,
        /// The result's dtype.
        dtype: DType,
    }
}

impl Op for MelWeights {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [low, high] = arity(inputs)?;
        Takes::Floats.check(b, inputs)?;
        let edges = [single(b, "a frequency", low)?, single(b, "a frequency", high)?];
        positive(b, "a length or a rate", &[self.dft_length, self.sample_rate])?;
        let corners = b.compute_unchecked(&[self.bands + 2], |k, i| {
            let real = |size: Expr| k.index(size).cast(DType::F64);
            let [low, high] =
                edges.map(|x| (k.load(x, &[]).cast(DType::F64) / CORNER_HERTZ).log1p());
            let hertz =
                (low + real(i[0]) * (high - low) / real(self.bands + 2)).expm1() * CORNER_HERTZ;
            (hertz * real(self.dft_length + 1) / real(self.sample_rate)).floor()
        })?;
        Ok(vec![b.compute_unchecked(&[self.dft_length / 2 + 1, self.bands], |k, i| {
            let [start, peak, end] = [0, 1, 2].map(|n| k.load(corners, &[i[1] + n]));
            let bin = k.index(i[0]).cast(DType::F64);
            let slope =
                bin.lt(peak).select((bin - start) / (peak - start), (end - bin) / (end - peak));
            bin.ne(peak).select(slope.max(0), 1.0).cast(self.dtype)
        })?])
    }
}
