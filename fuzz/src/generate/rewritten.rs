//! What a pass looks for, and chance would seldom make.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::images::{groups, image, window};
use super::layers::{epilogue, project};
use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (4, siblings),
    (6, quantized_layer),
    (3, separable),
    (3, branches),
    (2, long_reduction),
    (2, large_product),
    (3, padded_encoder),
    (2, between_codes),
];

/// Several products of one value and constant matrices.
fn siblings(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 1..=3)?;
    let (dtype, depth) = (b.dtype(x)?, b.dims(x)?.pop().unwrap_or(1.into()));
    let mut product = |m: &mut Maker| {
        let columns = m.width();
        let weight = m.weight(b, dtype, &[depth, columns])?;
        let y = m.op(b, "matmul", &[x, weight], &[])?;
        if m.flag() { epilogue(m, b, y, &[columns]) } else { Ok(y) }
    };
    for _ in 0..m.choose(&[1, 2, 2]) {
        let y = product(m)?;
        m.keep(y);
    }
    product(m)
}

/// `codes` as floats, with one scale or one for each position along `axis`.
fn dequantized(m: &mut Maker, b: &mut Builder, codes: Value, axis: Option<usize>) -> Result<Value> {
    let dims: Vec<Expr> =
        b.dims(codes)?.get(axis.unwrap_or(usize::MAX)).copied().into_iter().collect();
    // An infinite scale could not be taken out of a sum, so these are made from integers.
    let steps = m.weight(b, DType::I8, &dims)?;
    let scale = ops::map(b, &[steps], |_, v| v[0].cast(DType::F32) * 0.013)?;
    let mut inputs = vec![codes, scale];
    if !m.one_in(3) {
        inputs.push(m.weight(b, b.dtype(codes)?, &dims)?);
    }
    m.op(b, "dequantize", &inputs, attrs!(to = DType::F32, axis = axis.unwrap_or(0)))
}

/// A product or a convolution of dequantised tensors.
fn quantized_layer(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let [left, right] = [0; 2].map(|_| m.choose(&[DType::U8, DType::I8]));
    let (is_conv, channels) = (m.flag(), m.width());
    let dims = match is_conv {
        true => vec![m.choose(&[1, 1, 2]).into(), channels, m.dim(), m.dim()],
        false => [m.dims(1 + usize::from(left == right)), vec![channels]].concat(),
    };
    let (codes, axis) = (m.input(b, left, &dims)?, m.one_in(8).then_some(1));
    let x = dequantized(m, b, codes, axis)?;
    let axis = m.choose(&[None, Some(0), Some(0), Some(1)]);
    let y = if is_conv {
        let ((kernel, mut attrs), (groups, outputs)) = (window(m, 2), groups(m, channels));
        attrs.extend_from_slice(attrs!(groups = groups));
        let dims = [outputs * groups, channels / groups, kernel[0], kernel[1]];
        let codes = m.weight(b, right, &dims)?;
        let weight = dequantized(m, b, codes, axis)?;
        m.op(b, "conv", &[x, weight], &attrs)?
    } else {
        let (mut dims, is_transposed) = ([channels, m.width()], m.flag());
        dims.rotate_left(is_transposed.into());
        let codes = m.weight(b, right, &dims)?;
        let weight = dequantized(m, b, codes, axis)?;
        let weight = if is_transposed { ops::transpose(b, weight, &[1, 0])? } else { weight };
        m.op(b, "matmul", &[x, weight], &[])?
    };
    epilogue(m, b, y, &[])
}

/// A convolution that keeps the image's size, with its epilogue.
fn same_conv(m: &mut Maker, b: &mut Builder, x: Value, taps: i64, groups: Expr) -> Result<Value> {
    let (channels, ones) = (b.dims(x)?[1], vec![1_usize; 2]);
    let outputs = if groups.is(1) { m.width() } else { channels };
    let weight =
        m.weight(b, b.dtype(x)?, &[outputs, channels / groups, taps.into(), taps.into()])?;
    let (pads, groups) = (vec![taps / 2; 2], groups.as_const().unwrap_or(1));
    let attrs = attrs!(
        strides = ones,
        dilations = ones,
        pads_before = pads,
        pads_after = pads,
        groups = groups
    );
    let y = m.op(b, "conv", &[x, weight], attrs)?;
    epilogue(m, b, y, &[outputs, 1.into(), 1.into()])
}

/// A depthwise convolution and a pointwise one.
fn separable(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, taps) = (image(m, b, &[4])?, m.choose(&[3, 3, 5]));
    let y = same_conv(m, b, x, taps, b.dims(x)?[1])?;
    same_conv(m, b, y, 1, 1.into())
}

/// Convolutions of one image, concatenated.
fn branches(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[4])?;
    let mut pieces = vec![same_conv(m, b, x, 1, 1.into())?, same_conv(m, b, x, 3, 1.into())?];
    pieces.extend(m.flag().then_some(x));
    m.random.shuffle(&mut pieces);
    m.op(b, "concat", &pieces, attrs!(axis = 1_usize))
}

/// Enough terms to be summed in blocks, in parts, or row by row first.
fn long_reduction(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let sizes = [(2, 8200), (5, 4099), (33, 520), (129, 131), (1100, 17), (1, 65_543)];
    let (rows, length) = m.choose(&sizes);
    let (dtype, outer) = (m.dtype(), if m.flag() { 1.into() } else { m.dim() });
    let x = m.input(b, dtype, &[outer, rows.into(), length.into()])?;
    let reduced: Vec<Expr> = [m.flag(), !m.one_in(3), !m.one_in(4)].map(Expr::from).into();
    let (kind, keep_dims) = (m.word("sum sum mean max min sum_squares"), m.flag());
    m.op(b, "reduce", &[x], attrs!(kind = kind, reduced = reduced, keep_dims = keep_dims))
}

/// A product whose right factor is too large to be copied whole, or whose sum is very long.
fn large_product(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (depth, columns) = m.choose(&[(70, 530), (1100, 33), (300, 130), (16_400, 5), (4200, 9)]);
    let rows = if m.flag() { m.choose(&[1, 2, 3, 9]).into() } else { m.dim() };
    let mut factor = |dims: [Expr; 2]| match m.one_in(3) {
        true => {
            m.input(b, DType::F32, &[dims[1], dims[0]]).and_then(|x| ops::transpose(b, x, &[1, 0]))
        }
        false => m.input(b, DType::F32, &dims),
    };
    let factors = [factor([rows, depth.into()])?, factor([depth.into(), columns.into()])?];
    let y = m.op(b, "matmul", &factors, &[])?;
    epilogue(m, b, y, &[columns.into()])
}

/// Layers of attention that hide some tokens, and a result that may have no use for those.
fn padded_encoder(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (sentences, tokens) = (if m.flag() { m.choose(&[1, 2]).into() } else { m.dim() }, m.dim());
    let (dims, width) = ([sentences, tokens, 16.into()], Expr::from(16));
    let (mut x, marks) = (m.input(b, DType::F32, &dims)?, m.input(b, DType::F32, &dims[..2])?);
    let (least, hidden) = (m.choose(&[0.0, 0.8]), m.choose(&[f32::MIN, f32::MIN, -2.0]));
    let bias = b.compute(&[sentences, 1.into(), tokens], |k, i| {
        k.load(marks, &[i[0], i[2]])
            .gt(least)
            .select(k.constant(DType::F32, 0.0), f64::from(hidden))
    })?;
    for _ in 0..m.choose(&[1, 2]) {
        let [queries, keys, values] = [0; 3].map(|_| project(m, b, x, width));
        let keys = ops::transpose(b, keys?, &[0, 2, 1])?;
        let (products, scale) =
            (m.op(b, "matmul", &[queries?, keys], &[])?, b.number(DType::F32, 0.01)?);
        let scores = m.op(b, "mul", &[products, scale], &[])?;
        let scores = m.op(b, "add", &[scores, bias], &[])?;
        let weights = m.op(b, "softmax", &[scores], attrs!(axis = 2_usize))?;
        let mixed = m.op(b, "matmul", &[weights, values?], &[])?;
        let mixed = project(m, b, mixed, width)?;
        x = m.op(b, "add", &[mixed, x], &[])?;
        if m.one_in(8) {
            m.keep(x);
        }
    }
    let counted = m.choose(&[least, least, -0.5]);
    let weights = b.compute(&dims, |k, i| k.load(marks, &i[..2]).gt(counted).cast(DType::F32))?;
    let weighted = m.op(b, "mul", &[x, weights], &[])?;
    ops::reduce(b, ops::ReduceKind::Sum, weighted, &[1], false)
}

/// Codes that are dequantised, perhaps pooled or added to, and quantised again.
fn between_codes(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let dtype = m.choose(&[DType::U8, DType::I8]);
    let dims = [1.into(), m.width(), m.dim(), m.dim()];
    let coding = |m: &mut Maker, b: &mut Builder| -> Result<[Value; 2]> {
        Ok([
            b.number(DType::F32, m.choose(&[0.25, 0.037]))?,
            b.number(dtype, m.choose(&[0.0, 9.0]))?,
        ])
    };
    let ([scale, zero], codes) = (coding(m, b)?, m.input(b, dtype, &dims)?);
    let mut x =
        m.op(b, "dequantize", &[codes, scale, zero], attrs!(to = DType::F32, axis = 0_usize))?;
    if m.flag() {
        let (kernel, mut attrs) = window(m, 2);
        attrs.extend_from_slice(attrs!(
            kernel = kernel,
            ceil_mode = m.flag(),
            with_indices = false
        ));
        x = m.op(b, "max_pool", &[x], &attrs)?;
    }
    if m.flag() {
        x = epilogue(m, b, x, &[])?;
    }
    let [scale, zero] = coding(m, b)?;
    let attrs = attrs!(to = dtype, axis = 0_usize, precision = DType::F32, saturate = true);
    m.op(b, "quantize", &[x, scale, zero], attrs)
}
