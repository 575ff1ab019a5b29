//! Fourier transforms and their windows.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("BlackmanWindow", 17, |b, n| window(b, n, vec![0.42, -0.5, 0.08])),
    row("DFT", 17, dft),
    row("HammingWindow", 17, |b, n| window(b, n, vec![25.0 / 46.0, -21.0 / 46.0])).until(28),
    row("HammingWindow", 29, |b, n| {
        window(b, n, vec![n.float("alpha", 0.54)?, -n.float("beta", 0.46)?])
    }),
    row("HannWindow", 17, |b, n| window(b, n, vec![0.5, -0.5])),
    row("MelWeightMatrix", 17, mel_weights),
    row("STFT", 17, stft),
];

fn window(b: &mut Builder, n: &Node<'_>, coefficients: Vec<f64>) -> Result<Vec<Value>> {
    let (length, periodic) = (b.read_int(n.input(0)?)?, n.get_or("periodic", true)?);
    let dtype = n.get_or("output_datatype", DType::F32)?;
    Ok(vec![b.op(ops::CosineWindow { coefficients, length, periodic, dtype }, &[])?])
}

fn optional_int(b: &mut Builder, n: &Node<'_>, position: usize) -> Result<Option<Expr>> {
    n.optional_input(position).map(|input| b.read_int(input)).transpose()
}

fn dft(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (inverse, onesided) = (n.get_or("inverse", false)?, n.get_or("onesided", false)?);
    let axis: Expr = match n.opset {
        ..20 => n.get_or::<i64>("axis", 1)?.into(),
        _ => optional_int(b, n, 2)?.unwrap_or((-2).into()),
    };
    let dims = b.dims(x)?;
    let axis = axis.less(0).select(axis + dims.len(), axis);
    let along = dims.iter().enumerate().map(|(n, &dim)| axis.equals(n).select(dim, 1));
    let given: Expr = along.product();
    let usual = if inverse && onesided { (given - 1) * 2 } else { given };
    let length = optional_int(b, n, 1)?.unwrap_or(usual);
    Ok(vec![b.op(ops::Dft { axis, length, inverse, onesided }, &[x])?])
}

fn stft(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (mut signal, window) = (n.input(0)?, n.optional_input(2));
    // PyTorch exports a real signal without its last axis.
    if b.rank(signal)? == 2 {
        signal = ops::unsqueeze(b, signal, &[2])?;
    }
    let step = b.read_int(n.input(1)?)?;
    let frame = match (optional_int(b, n, 3)?, window) {
        (Some(frame), _) => frame,
        (None, Some(window)) => b.tensor(window)?.elements(),
        (None, None) => b.dims(signal)?.get(1).copied().unwrap_or(0.into()),
    };
    Ok(vec![ops::stft(b, signal, window, frame, step, n.get_or("onesided", true)?)?])
}

fn mel_weights(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [bands, dft_length, sample_rate, low, high] = n.inputs()?;
    let op = ops::MelWeights {
        bands: b.read_int(bands)?,
        dft_length: b.read_int(dft_length)?,
        sample_rate: b.read_int(sample_rate)?,
        dtype: n.get_or("output_datatype", DType::F32)?,
    };
    Ok(vec![b.op(op, &[low, high])?])
}
