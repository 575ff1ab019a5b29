//! `torch.fft`, and the three transforms that it is decomposed into.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::complex::Numbers;

use super::{Row, one};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    one("fft_fft fft_fft2 fft_fftn", |b, n| named(b, n, FORWARD)),
    one("fft_ifft fft_ifft2 fft_ifftn", |b, n| named(b, n, INVERSE)),
    one("fft_rfft fft_rfft2 fft_rfftn", |b, n| named(b, n, FROM_REALS)),
    one("fft_irfft fft_irfft2 fft_irfftn", |b, n| named(b, n, TO_REALS)),
    one("fft_hfft fft_hfft2 fft_hfftn", |b, n| {
        named(b, n, Kind { is_hermitian: true, ..TO_REALS })
    }),
    one("fft_ihfft fft_ihfft2 fft_ihfftn", |b, n| {
        named(b, n, Kind { is_hermitian: true, ..FROM_REALS })
    }),
    one("_fft_c2c", |b, n| decomposed(b, n, if n.get("forward")? { FORWARD } else { INVERSE })),
    one("_fft_r2c", |b, n| decomposed(b, n, if n.get("onesided")? { FROM_REALS } else { FORWARD })),
    one("_fft_c2r", |b, n| decomposed(b, n, TO_REALS)),
    one("fft_fftfreq fft_rfftfreq", frequencies),
];

/// Which transform it is.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    is_inverse: bool,
    is_onesided: bool,
    /// Whether the complex side is the signal. It is then conjugated, which swaps the directions.
    is_hermitian: bool,
}

const FORWARD: Kind = Kind { is_inverse: false, is_onesided: false, is_hermitian: false };
pub(super) const INVERSE: Kind = Kind { is_inverse: true, ..FORWARD };
const FROM_REALS: Kind = Kind { is_onesided: true, ..FORWARD };
pub(super) const TO_REALS: Kind = Kind { is_onesided: true, ..INVERSE };

impl Kind {
    fn gives_reals(self) -> bool {
        self.is_inverse && self.is_onesided
    }
}

/// The transform along `axes`, divided `roots` times by the square root of its number of points.
pub(super) fn transform(
    b: &mut Builder,
    mut x: Numbers,
    axes: &[(usize, Expr)],
    kind: Kind,
    roots: i64,
) -> Result<Numbers> {
    if kind.is_hermitian {
        x = x.conjugate(b)?;
    }
    let mut y = ops::fourier(b, x, axes, kind.is_inverse, kind.is_onesided)?;
    if kind.is_hermitian {
        y = y.conjugate(b)?;
    }
    let points = axes.iter().map(|&(_, length)| length).product();
    let missing = roots - if kind.is_inverse { 2 } else { 0 };
    Ok(y.with_value(divided_by_roots(b, y.value(), points, missing)?))
}

/// `x` divided `roots` times by the square root of `points`.
pub(super) fn divided_by_roots(
    b: &mut Builder,
    x: Value,
    points: Expr,
    roots: i64,
) -> Result<Value> {
    if roots == 0 {
        return Ok(x);
    }
    let factor = b.compute_unchecked(&[], |k, _| {
        ops::power(k.index(points).cast(DType::F64), roots as f64 * -0.5)
    })?;
    ops::map_wide(b, &[x, factor], |_, v| v[0] * v[1].cast(v[0].dtype()))
}

/// Transforms the input in the result's precision.
fn transform_input(
    b: &mut Builder,
    n: &Node<'_, '_>,
    axes: &[(usize, Expr)],
    kind: Kind,
    roots: i64,
) -> Result<Value> {
    let x = n.at::<Numbers>(0)?.cast(b, n.result_dtype()?)?;
    Ok(transform(b, x, axes, kind, roots)?.value())
}

/// The function of `torch.fft`, with one axis or several.
fn named(b: &mut Builder, n: &Node<'_, '_>, kind: Kind) -> Result<Value> {
    let dims = n.at::<Numbers>(0)?.dims(b)?;
    let lengths: Option<Vec<Expr>> = n.at(1)?;
    let count = lengths.as_ref().map_or(dims.len(), Vec::len) as i64;
    let axes = ops::normalize_axes(b, &n.get_or("dim", Vec::from_iter(-count..0))?, dims.len())?;
    let lengths = lengths.unwrap_or_else(|| vec![(-1).into(); axes.len()]);
    if lengths.len() != axes.len() || (kind.is_onesided && axes.is_empty()) {
        return Err(Error::invalid("it needs an axis, and one length for each"));
    }
    let with_length = |(position, (&axis, length)): (usize, (&usize, Expr))| {
        let is_halved = kind.gives_reals() && position == axes.len() - 1;
        let usual = if is_halved { (dims[axis] - 1) * 2 } else { dims[axis] };
        (axis, if length.is(-1) { usual } else { length })
    };
    let axes: Vec<_> = axes.iter().zip(lengths).enumerate().map(with_length).collect();
    let is_backward = kind.is_inverse != kind.is_hermitian;
    let roots = match n.get_or("norm", "backward")? {
        "backward" => 2 * i64::from(is_backward),
        "forward" => 2 * i64::from(!is_backward),
        "ortho" => 1,
        other => return Err(Error::invalid(format!("there is no normalisation {other:?}"))),
    };
    transform_input(b, n, &axes, kind, roots)
}

fn decomposed(b: &mut Builder, n: &Node<'_, '_>, kind: Kind) -> Result<Value> {
    let dims = n.at::<Numbers>(0)?.dims(b)?;
    let axes = ops::normalize_axes(b, &n.get::<Vec<i64>>("dim")?, dims.len())?;
    let mut axes: Vec<_> = axes.into_iter().map(|axis| (axis, dims[axis])).collect();
    if let (Some((_, length)), Some(given)) = (axes.last_mut(), n.get("last_dim_size")?) {
        *length = given;
    }
    match n.get("normalization")? {
        roots @ 0..=2 => transform_input(b, n, &axes, kind, roots),
        other => Err(Error::invalid(format!("there is no normalisation {other}"))),
    }
}

fn frequencies(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (length, spacing, dtype) = (n.get::<Expr>("n")?, n.get::<f64>("d")?, n.result_dtype()?);
    let is_onesided = n.name == "fft_rfftfreq";
    let count = if is_onesided { length / 2 + 1 } else { length };
    let frequencies = b.compute_unchecked(&[count], |k, i| {
        let is_negative = (i[0] * 2).greater_eq(length).and(!is_onesided);
        let step = 1.0 / (k.index(length).cast(DType::F64) * spacing);
        let turns = k.index(i[0] - length * is_negative).cast(dtype).widen();
        (turns * step.cast(turns.dtype())).cast(dtype)
    })?;
    if n.gives_complex() { Numbers::Real(frequencies).pairs(b) } else { Ok(frequencies) }
}
