//! Fourier transforms and the features of audio.

use std::f64::consts::{PI, TAU};

use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Value};
use tensmith_ops as ops;
use tensmith_ops::complex::Numbers;

use super::complex::DTYPES;
use super::{Row, dims_of, ints_of, items, row};
use crate::item::Item;
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    items("FFT", transform::<1, false, false>).ignoring(DTYPES),
    items("FFT2D", transform::<2, false, false>).ignoring(DTYPES),
    items("FFT3D", transform::<3, false, false>).ignoring(DTYPES),
    items("IFFT", transform::<1, true, false>).ignoring(DTYPES),
    items("IFFT2D", transform::<2, true, false>).ignoring(DTYPES),
    items("IFFT3D", transform::<3, true, false>).ignoring(DTYPES),
    items("RFFT", transform::<1, false, true>).ignoring(DTYPES),
    items("RFFT2D", transform::<2, false, true>).ignoring(DTYPES),
    items("RFFT3D", transform::<3, false, true>).ignoring(DTYPES),
    items("IRFFT", transform::<1, true, true>).ignoring(DTYPES),
    items("IRFFT2D", transform::<2, true, true>).ignoring(DTYPES),
    items("IRFFT3D", transform::<3, true, true>).ignoring(DTYPES),
    row("AudioSpectrogram", spectrogram),
    row("Mfcc", mfcc),
];

/// Transforms the last `AXES` axes. A one-sided transform is given their lengths.
fn transform<const AXES: usize, const INVERSE: bool, const ONESIDED: bool>(
    b: &mut Builder,
    n: &Node<'_>,
) -> Result<Vec<Item>> {
    let x = n.item(0)?.numbers()?;
    let dims = x.dims(b)?;
    let first = ops::normalize_axis(b, -(AXES as i64), dims.len())?;
    let lengths = if ONESIDED { &ints_of::<AXES>(b, n, 1)?[..] } else { &dims[first..] };
    let axes: Vec<(usize, Expr)> = (first..).zip(lengths.iter().copied()).collect();
    Ok(vec![ops::fourier(b, x, &axes, INVERSE, ONESIDED)?.into()])
}

/// From `[samples, channels]` to `[channels, frames, bins]`. A frame has a periodic Hann window, and
/// is padded to a power of two.
fn spectrogram(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let [x] = n.inputs()?;
    let [samples, channels] = dims_of(b, x)?;
    let (size @ 2..=0x7fff_ffff_usize, stride @ 1_usize..) =
        (n.required("window_size")?, n.required("stride")?)
    else {
        return Err(Error::invalid("the window's size or stride is out of range"));
    };
    let window = b.compute_unchecked(&[size.into()], |k, i| {
        let angle = k.index(i[0]).cast(DType::F64) * (TAU / size as f64);
        (0.5 - angle.cos() * 0.5).cast(DType::F32)
    })?;
    let count = ((samples - size) / stride + 1).maximum(0);
    let frames = b.compute_unchecked(&[channels, count, size.into()], |k, i| {
        k.load(x, &[i[1] * stride + i[2], i[0]]) * k.load(window, &i[2..3])
    })?;
    let axes = [(2, size.next_power_of_two().into())];
    let spectra = ops::fourier(b, Numbers::Real(frames), &axes, false, true)?.value();
    let kind = if n.flag("magnitude_squared")? {
        ops::ReduceKind::SumSquares
    } else {
        ops::ReduceKind::L2
    };
    ops::reduce(b, kind, spectra, &[3], false)
}

fn mel(hertz: Scalar<'_>) -> Scalar<'_> {
    (hertz / 700.0).log1p() * 1127.0
}

/// Triangular filters that are evenly spaced in mels, a logarithm, and a cosine transform.
fn mfcc(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    const LEAST_ENERGY: f64 = 1e-12;
    let [power, rate] = n.inputs()?;
    let ([_, _, bins], rate) = (dims_of(b, power)?, b.reshape(rate, &[])?);
    let low = n.float("lower_frequency_limit", 20.0)?;
    let high = n.float("upper_frequency_limit", 4000.0)?;
    let filters = n.get_or("filterbank_channel_count", 40_usize)?;
    let coefficients = n.get_or("dct_coefficient_count", 13_usize)?;
    let bank = b.compute_unchecked(&[bins, filters.into()], |k, i| {
        let [bin, filter, last] = [i[0], i[1], bins - 1].map(|e| k.index(e).cast(DType::F64));
        let hertz_per_bin = k.load(rate, &[]).cast(DType::F64) * 0.5 / last;
        let (first_mel, last_mel) = (mel(bin.like(low)), mel(bin.like(high)));
        let place = (mel(bin * hertz_per_bin) - first_mel) / (last_mel - first_mel);
        let weight = (1.0 - (place * (filters as f64 + 1.0) - filter - 1.0).abs()).max(0);
        let is_used = bin.ge((1.5 + low / hertz_per_bin).floor()) & bin.le(high / hertz_per_bin);
        is_used.select(weight, 0).cast(DType::F32)
    })?;
    let cosines = b.compute_unchecked(&[filters.into(), coefficients.into()], |k, i| {
        let [filter, order] = [i[0], i[1]].map(|e| k.index(e).cast(DType::F64));
        let angle = (filter + 0.5) * order * (PI / filters as f64);
        (angle.cos() * (2.0 / filters as f64).sqrt()).cast(DType::F32)
    })?;
    let amplitudes = b.op(ops::Sqrt, &[power])?;
    let energies = b.op(ops::MatMul, &[amplitudes, bank])?;
    let logs = ops::map(b, &[energies], |_, v| v[0].max(LEAST_ENERGY).log())?;
    b.op(ops::MatMul, &[logs, cosines])
}
