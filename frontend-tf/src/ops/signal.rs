//! Fourier transforms and the features of audio.

use std::f64::consts::{PI, TAU};

use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Value};
use tensmith_ops as ops;

use super::complex::{DTYPES, complex_input};
use super::{Row, dims_of, items, row};
use crate::item::Item;
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    items("FFT", |b, n| whole_transform(b, n, false)).ignoring(DTYPES),
    items("IFFT", |b, n| whole_transform(b, n, true)).ignoring(DTYPES),
    items("RFFT", |b, n| {
        let (x, length) = (ops::unsqueeze(b, n.input(0)?, &[-1])?, n.int(b, 1)?);
        Ok(vec![Item::Complex(transform(b, x, length, false, true)?)])
    })
    .ignoring(DTYPES),
    row("IRFFT", |b, n| {
        let length = n.int(b, 1)?;
        let signal = transform(b, complex_input(n)?, length, true, true)?;
        ops::squeeze(b, signal, &[-1])
    })
    .ignoring(DTYPES),
    row("AudioSpectrogram", spectrogram),
    row("Mfcc", mfcc),
];

/// Transforms the axis before the parts.
fn transform(
    b: &mut Builder,
    x: Value,
    length: Expr,
    inverse: bool,
    onesided: bool,
) -> Result<Value> {
    let axis = ops::normalize_axis(b, -2, b.rank(x)?)?.into();
    b.op(ops::Dft { axis, length, inverse, onesided }, &[x])
}

fn whole_transform(b: &mut Builder, n: &Node<'_>, inverse: bool) -> Result<Vec<Item>> {
    let x = complex_input(n)?;
    let length = b.dims(x)?[ops::normalize_axis(b, -2, b.rank(x)?)?];
    Ok(vec![Item::Complex(transform(b, x, length, inverse, false)?)])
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
    let frames = b.compute_unchecked(&[channels, count, size.into(), 1.into()], |k, i| {
        k.load(x, &[i[1] * stride + i[2], i[0]]) * k.load(window, &i[2..3])
    })?;
    let spectra = transform(b, frames, size.next_power_of_two().into(), false, true)?;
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
