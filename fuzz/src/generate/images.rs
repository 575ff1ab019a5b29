//! Convolutions and pools.

use tensmith_ir::{Attr, Builder, Expr, Result, Value};

use super::layers::epilogue;
use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes =
    &[(20, conv), (3, conv_transpose), (7, pool), (2, adaptive_pool), (1, batch_norm)];

/// `[batch, channels, spatial..]`, with enough channels for vectors more often than by chance.
pub(super) fn image(m: &mut Maker, b: &mut Builder, ranks: &[usize]) -> Result<Value> {
    let rank = m.choose(ranks);
    if m.earlier(b, |ty| ty.dims().len() == rank).is_some() {
        return m.floats(b, rank..=rank);
    }
    let batch = m.dim();
    let mut dims = vec![
        if batch.as_const().is_some() { m.choose(&[1, 1, 2]).into() } else { batch },
        m.width(),
    ];
    dims.extend(m.dims(rank - 2));
    let x = m.input(b, m.float, &dims)?;
    m.pool.push((x, true));
    Ok(x)
}

/// A window's taps, and its strides, dilations and pads.
pub(super) fn window(m: &mut Maker, axes: usize) -> (Vec<Expr>, Vec<(&'static str, Attr)>) {
    let [kernel, strides, dilations, before, after]: [Vec<Expr>; 5];
    if m.one_in(3) {
        (kernel, strides) = (m.several(axes, &[1, 2, 3, 4, 5]), m.several(axes, &[1, 1, 2, 3]));
        (dilations, before) = (m.several(axes, &[1, 1, 2]), m.several(axes, &[0, 0, 1, 2, 3]));
        after = m.several(axes, &[0, 1, 2]);
    } else {
        let (taps, stride) = (m.choose(&[1, 1, 3, 3, 3, 3, 5, 7]), m.choose(&[1, 1, 1, 2]));
        let pad = if m.one_in(5) { 0 } else { taps / 2 };
        [kernel, strides, dilations, before, after] =
            [taps, stride, 1, pad, pad].map(|n| vec![n.into(); axes]);
    }
    (
        kernel,
        attrs!(strides = strides, dilations = dilations, pads_before = before, pads_after = after)
            .to_vec(),
    )
}

/// The number of groups, and of the outputs of each.
pub(super) fn groups(m: &mut Maker, channels: Expr) -> (usize, Expr) {
    match (channels.as_const().unwrap_or(1).max(1) as usize, m.random.u8(..8)) {
        (channels, 0 | 1) => (channels, m.choose(&[1, 1, 1, 2]).into()),
        (channels, 2) if channels % 2 == 0 => (2, m.width()),
        _ => (1, m.width()),
    }
}

fn conv(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[3, 4, 4, 4, 4, 5])?;
    let dims = b.dims(x)?;
    let ((kernel, mut attrs), (groups, outputs)) = (window(m, dims.len() - 2), groups(m, dims[1]));
    attrs.extend_from_slice(attrs!(groups = groups));
    let weight =
        m.weight(b, b.dtype(x)?, &[&[outputs * groups, dims[1] / groups], &kernel[..]].concat())?;
    let mut y = m.op(b, "conv", &[x, weight], &attrs)?;
    if m.one_in(4) {
        y = normalised(m, b, y)?;
    }
    epilogue(m, b, y, &[vec![outputs * groups], vec![1.into(); kernel.len()]].concat())
}

fn conv_transpose(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[3, 4, 4])?;
    let dims = b.dims(x)?;
    let ((kernel, mut attrs), (groups, outputs)) = (window(m, dims.len() - 2), groups(m, dims[1]));
    attrs.extend_from_slice(attrs!(groups = groups));
    let weight = m.weight(b, b.dtype(x)?, &[&[dims[1], outputs], &kernel[..]].concat())?;
    let y = m.op(b, "conv_transpose", &[x, weight], &attrs)?;
    epilogue(m, b, y, &[])
}

fn pool(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, name) =
        (image(m, b, &[3, 4, 4, 5])?, m.word("max_pool max_pool average_pool lp_pool").0);
    let (kernel, mut attrs) = window(m, b.rank(x)? - 2);
    attrs.extend_from_slice(attrs!(kernel = kernel, ceil_mode = m.one_in(3)));
    match name {
        "max_pool" => attrs.extend_from_slice(attrs!(with_indices = m.one_in(4))),
        "average_pool" => attrs.extend_from_slice(attrs!(count_include_pad = m.flag())),
        _ => attrs.extend_from_slice(attrs!(p = m.choose(&[1.0, 2.0, 3.0]))),
    }
    m.op(b, name, &[x], &attrs)
}

fn adaptive_pool(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[3, 4])?;
    let (sizes, with_indices): (Vec<Expr>, _) =
        (m.several(b.rank(x)? - 2, &[1, 1, 2, 3, 7]), m.flag());
    match m.flag() {
        true => m.op(b, "adaptive_average_pool", &[x], attrs!(sizes = sizes)),
        false => {
            m.op(b, "adaptive_max_pool", &[x], attrs!(sizes = sizes, with_indices = with_indices))
        }
    }
}

fn batch_norm(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=4)?;
    normalised(m, b, x)
}

fn normalised(m: &mut Maker, b: &mut Builder, x: Value) -> Result<Value> {
    let mut inputs = vec![x];
    for _ in 0..4 {
        inputs.push(m.weight(b, b.dtype(x)?, &b.dims(x)?[1..2])?);
    }
    inputs[4] = m.op(b, "abs", &inputs[4..], &[])?;
    m.op(b, "batch_norm", &inputs, attrs!(axis = 1_usize, epsilon = 0.1))
}
