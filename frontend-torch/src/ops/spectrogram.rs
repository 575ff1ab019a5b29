//! Short-time Fourier transforms, and windows.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Value};
use tensmith_ops::check::{positive, require_dims};
use tensmith_ops::complex::{self, Numbers};
use tensmith_ops::{self as ops, PadMode, ReduceKind};

use super::fourier::{self, INVERSE, TO_REALS};
use super::layout::PAD_MODES;
use super::{Row, one, reduce, with_rank};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    one("stft", stft),
    one("istft", istft),
    one("hann_window", |b, n| cosine_window(b, n, vec![0.5, -0.5])),
    one("hamming_window", |b, n| {
        cosine_window(b, n, vec![n.get_or("alpha", 0.54)?, -n.get_or("beta", 0.46)?])
    }),
    one("blackman_window", |b, n| cosine_window(b, n, vec![0.42, -0.5, 0.08])),
    one("bartlett_window", |b, n| {
        window(b, n, |b, length, periodic| from_middle(b, length, periodic, |x| 1.0 - x.abs()))
    }),
    one("kaiser_window", |b, n| {
        let beta: f64 = n.get_or("beta", 12.0)?;
        window(b, n, |b, length, periodic| {
            let heights = from_middle(b, length, periodic, |x| (1.0 - x * x).max(0).sqrt() * beta)?;
            let peak = b.number(DType::F64, beta)?;
            let values = [b.op(ops::BesselI0, &[heights])?, b.op(ops::BesselI0, &[peak])?];
            b.op(ops::Div, &values)
        })
    }),
];

/// `build` gives the window of a length, periodic or not, in `f64`. One of one element is always 1.
fn window(
    b: &mut Builder,
    n: &Node<'_, '_>,
    build: impl FnOnce(&mut Builder, Expr, bool) -> Result<Value>,
) -> Result<Value> {
    if n.gives_complex() {
        return Err(super::complex::refusal());
    }
    let (length, dtype) = (n.get::<Expr>("window_length")?, n.result_dtype()?);
    b.require(length.greater_eq(0), "a window cannot have {} elements", &[length])?;
    let wide = build(b, length, n.get_or("periodic", true)?)?;
    ops::map(b, &[wide], |k, v| k.condition(length.differs(1)).select(v[0], 1.0).cast(dtype))
}

fn cosine_window(b: &mut Builder, n: &Node<'_, '_>, coefficients: Vec<f64>) -> Result<Value> {
    window(b, n, |b, length, periodic| {
        b.op(ops::CosineWindow { coefficients, length, periodic, dtype: DType::F64 }, &[])
    })
}

/// A window that is a formula of the place in it, from -1 to 1.
fn from_middle(
    b: &mut Builder,
    length: Expr,
    periodic: bool,
    formula: impl for<'s> FnOnce(Scalar<'s>) -> Scalar<'s>,
) -> Result<Value> {
    let period = length - usize::from(!periodic);
    b.compute_unchecked(&[length], |k, i| {
        formula(k.index(i[0] * 2 - period).cast(DType::F64) / k.index(period).cast(DType::F64))
    })
}

/// What the two directions share.
struct Framing {
    frame: Expr,
    step: Expr,
    /// The length of the window as it was given.
    width: Expr,
    /// With zeros around it, to the length of a frame.
    window: Numbers,
    /// How often the square root of a frame's length divides the spectrum.
    roots: i64,
}

impl Framing {
    fn read(b: &mut Builder, n: &Node<'_, '_>) -> Result<Self> {
        let (frame, dtype) = (n.get::<Expr>("n_fft")?, n.result_dtype()?);
        let (step, width) = (n.get_or("hop_length", frame / 4)?, n.get_or("win_length", frame)?);
        positive(b, "a frame's length or step", &[frame, step, width])?;
        b.require(
            width.less_eq(frame),
            "a window of {} is longer than a frame of {}",
            &[width, frame],
        )?;
        let window = match n.get::<Option<Numbers>>("window")? {
            Some(window) => window.cast(b, dtype)?,
            None => Numbers::Real(ops::fill(b, dtype, 1.0, &[width])?),
        };
        let real_part = window.part(b, 0)?;
        require_dims(b, real_part, &[width])?;
        let before = (frame - width) / 2;
        let window = padded(b, window, 0, [before, frame - width - before], PadMode::Constant)?;
        Ok(Self { frame, step, width, window, roots: n.get::<bool>("normalized")?.into() })
    }
}

fn padded(
    b: &mut Builder,
    x: Numbers,
    axis: usize,
    sides: [Expr; 2],
    mode: PadMode,
) -> Result<Numbers> {
    let none = vec![0.into(); b.rank(x.value())?];
    let [before, after] = sides.map(|side| super::replaced(&none, axis, side));
    Ok(x.with_value(b.op(ops::Pad { mode, before, after }, &[x.value()])?))
}

/// The input in the result's precision and with a batch axis, which makes its rank `rank`, and
/// whether it had that axis.
fn batched_input(b: &mut Builder, n: &Node<'_, '_>, rank: usize) -> Result<(Numbers, bool)> {
    let x = n.at::<Numbers>(0)?.cast(b, n.result_dtype()?)?;
    let own = x.dims(b)?.len();
    if own != rank && own != rank - 1 {
        return Err(Error::invalid(format!("its input must have rank {} or {rank}", rank - 1)));
    }
    Ok((x.with_value(with_rank(b, x.value(), rank + usize::from(x.are_complex()))?), own == rank))
}

fn stft(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    n.ignore(&["return_complex", "pad_mode"]);
    let Framing { frame, step, width, window, roots } = Framing::read(b, n)?;
    let (mut x, is_batched) = batched_input(b, n, 2)?;
    let (is_centred, is_aligned) =
        (n.get_or("center", false)?, n.get_or("align_to_window", false)?);
    if is_centred || is_aligned {
        let mode =
            if n.has("pad_mode") { n.choice("pad_mode", PAD_MODES)? } else { PadMode::Constant };
        let margin = if is_centred { frame / 2 } else { (frame - width) / 2 };
        x = padded(b, x, 1, [margin; 2], mode)?;
    }
    let onesided = n.get_or("onesided", !x.are_complex() && !window.are_complex())?;
    let signal = if x.are_complex() { x.value() } else { ops::unsqueeze(b, x.value(), &[2])? };
    let real = window.part(b, 0)?;
    let mut spectra = ops::stft(b, signal, Some(real), frame, step, onesided)?;
    if window.are_complex() {
        let imaginary = window.part(b, 1)?;
        let both = [spectra, ops::stft(b, signal, Some(imaginary), frame, step, onesided)?];
        spectra = complex::map(b, both.map(Numbers::Complex), |[x, y]| x + y.times_i())?;
    }
    let spectra = fourier::divided_by_roots(b, spectra, frame, roots)?;
    let spectra = ops::swap_axes(b, spectra, 1, 2)?;
    if is_batched { Ok(spectra) } else { ops::squeeze(b, spectra, &[0]) }
}

fn istft(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let Framing { frame, step, window, roots, .. } = Framing::read(b, n)?;
    let ((x, is_batched), gives_complex) = (batched_input(b, n, 3)?, n.get("return_complex")?);
    let dims = x.dims(b)?;
    let (bins, count) = (dims[1], dims[2]);
    let (is_half, is_whole) = (bins.equals(frame / 2 + 1), bins.equals(frame));
    let fits = n
        .get::<Option<bool>>("onesided")?
        .map_or(is_half.or(is_whole), |onesided| if onesided { is_half } else { is_whole });
    b.require(fits, "frames of {} do not have {} bins", &[frame, bins])?;

    let spectra = x.with_value(ops::swap_axes(b, x.value(), 1, 2)?);
    let kind = if gives_complex { INVERSE } else { TO_REALS };
    let frames = fourier::transform(b, spectra, &[(2, frame)], kind, 2 - roots)?;
    let start = if n.get("center")? { frame / 2 } else { 0.into() };
    let whole = (count - 1) * step + frame;
    let length = n.get_or("length", whole - start * 2)?;
    let kept = b.simplify(length.minimum(whole - start));
    let add_up = |b: &mut Builder, x: Numbers| {
        let factors = [x, window];
        let mut sum = |b: &mut Builder, parts: &[Value], _: Option<usize>| {
            let windowed = b.op(ops::Mul, parts)?;
            ops::overlap_add(b, windowed, step).and_then(|sum| ops::narrow(b, sum, 1, start, kept))
        };
        match x.are_complex() || window.are_complex() {
            true => complex::multilinear(b, &factors, &mut sum).map(Numbers::Complex),
            false => sum(b, &factors.map(Numbers::value), None).map(Numbers::Real),
        }
    };
    let mut repeated = vec![1.into(), count];
    repeated.extend(b.dims(window.value())?);
    let windows = window.with_value(ops::expand(b, window.value(), &repeated)?);
    let (sums, envelope) = (add_up(b, frames)?, add_up(b, windows)?);
    require_coverage(b, envelope)?;
    let signal = match sums {
        Numbers::Real(sums) => Numbers::Real(b.op(ops::Div, &[sums, envelope.value()])?),
        _ => Numbers::Complex(complex::map(b, [sums, envelope], |[x, y]| x / y)?),
    };
    let signal = padded(b, signal, 1, [0.into(), length - kept], PadMode::Constant)?.value();
    if is_batched { Ok(signal) } else { ops::squeeze(b, signal, &[0]) }
}

/// PyTorch refuses to divide by the windows where they all but vanish.
fn require_coverage(b: &mut Builder, envelope: Numbers) -> Result<()> {
    const LEAST: f64 = 1e-11;
    let has_gap = complex::map_to_real(b, [envelope], |[z]| z.abs().lt(LEAST))?;
    let has_gap = reduce::all_axes(b, ReduceKind::Any, has_gap)?;
    let is_covered = !b.read_condition(has_gap)?;
    let message = "the windows leave some samples out, so they cannot be recovered; in the model's \
                   source, use `center=True` or a shorter `hop_length`";
    b.require(is_covered, message, &[])
}
