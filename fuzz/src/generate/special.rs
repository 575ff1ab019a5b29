//! Quantisation, sampling and signals.

use tensmith_ir::{Builder, DType, Expr, Result, Value};

use super::images::{groups, image, window};
use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (3, quantize),
    (6, integer_layer),
    (1, packed),
    (3, block_weights),
    (2, grid_sample),
    (2, boxes),
    (1, deform_conv),
    (1, col2im),
    (1, rotary),
    (1, cache),
    (1, loss),
    (2, signal),
];

fn quantize(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    use DType::{F8E4M3FN, F32, I4, I8, U8, U16};
    let (x, to) = (m.floats(b, 1..=3)?, m.choose(&[U8, U8, I8, I8, I4, U16, F8E4M3FN]));
    let (dtype, axis, mut dims) = (b.dtype(x)?, m.axis(b, x)?, b.dims(x)?);
    let block = m.one_in(4).then(|| m.choose(&[2_usize, 16]));
    match block {
        Some(block) => dims[axis] = dims[axis].ceil_div(block),
        None => dims = if m.flag() { vec![dims[axis]] } else { Vec::new() },
    }
    let (scale, zero) = (m.weight(b, dtype, &dims)?, m.weight(b, to, &dims)?);
    let attrs = attrs!(to = to, axis = axis, block = block, precision = F32, saturate = m.flag());
    let codes = m.op(b, "quantize", &[x, scale, zero], attrs)?;
    m.op(b, "dequantize", &[codes, scale, zero], attrs!(to = dtype, axis = axis, block = block))
}

fn integer_layer(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let [left, right] = [0; 2].map(|_| m.choose(&[DType::U8, DType::I8]));
    let (rows, channels) = (m.dim(), m.width());
    let y = if m.one_in(3) {
        let dims = [1.into(), channels, rows, m.dim()];
        let (x, (kernel, attrs), (groups, outputs)) =
            (m.operand(b, left, &dims)?, window(m, 2), groups(m, channels));
        let weight =
            m.weight(b, right, &[outputs * groups, channels / groups, kernel[0], kernel[1]])?;
        m.op(b, "integer_conv", &[x, weight], &[&attrs[..2], attrs!(groups = groups)].concat())?
    } else {
        let columns = m.width();
        let inputs =
            [m.operand(b, left, &[rows, channels])?, m.weight(b, right, &[channels, columns])?];
        m.op(b, "integer_matmul", &inputs, &[])?
    };
    if m.flag() {
        return Ok(y);
    }
    let scale = b.number(DType::F32, 1e-3)?;
    m.op(b, "dequantize", &[y, scale], attrs!(to = DType::F32, axis = 0_usize))
}

fn packed(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (format, elements, bytes) =
        m.choose(&[("q4_0", 32, 18), ("q8_0", 32, 34), ("q4_k", 256, 144), ("q6_k", 256, 210)]);
    let (rows, format) = (m.choose(&[1, 2, 5]), m.word(format));
    let data = m.weight(b, DType::U8, &[Expr::from(rows * bytes)])?;
    let dims = vec![Expr::from(rows), elements.into()];
    m.op(b, "dequantize_packed", &[data], attrs!(format = format, dims = dims, to = DType::F32))
}

fn block_weights(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let [rows, blocks, length] =
        [&[1, 3, 16, 33, 70][..], &[1, 2, 4], &[16, 32]].map(|all| Expr::from(m.choose(all)));
    let bits: usize = m.choose(&[2, 3, 4, 4, 5, 6, 7, 8, 8]);
    let (zero, scales, offsets) =
        (m.choose(&[0_usize, 1 << (bits - 1)]), m.choose(&[1_usize, 2]), m.choose(&[0, 0, 1, 2]));
    let mut weights = vec![m.weight(b, DType::U8, &[rows, blocks, length])?];
    for _ in 0..scales + offsets {
        let (dtype, count) =
            (m.choose(&[DType::F32, DType::F16, DType::I8]), m.choose(&[blocks, blocks, 1.into()]));
        weights.push(m.weight(b, dtype, &[rows, count])?);
    }
    let (rank, rounded) = (m.choose(&[0, 1, 1, 2]), !m.one_in(4));
    let outer = m.dims(rank);
    if m.one_in(4) {
        let inputs = [vec![m.indices(b, &outer, rows)?], weights].concat();
        return m.op(b, "block_gather", &inputs, attrs!(bits = bits, zero = zero, scales = scales));
    }
    let dims = [&outer[..], &[blocks, length]].concat();
    let left = match rounded {
        true => vec![m.input(b, DType::I8, &dims)?, m.operand(b, DType::F32, &dims[..=rank])?],
        false => vec![m.operand(b, DType::F32, &dims)?],
    };
    let attrs = attrs!(bits = bits, zero = zero, scales = scales, rounded = rounded);
    let y = m.op(b, "block_matmul", &[left, weights].concat(), attrs)?;
    super::layers::epilogue(m, b, y, &[rows])
}

fn grid_sample(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[4])?;
    let (dtype, batch, align_corners) = (b.dtype(x)?, b.dims(x)?[0], m.flag());
    let sizes: Vec<Expr> = m.several(2, &[1, 3, 8, 9]);
    let grid = if m.flag() {
        m.input(b, dtype, &[batch, sizes[0], sizes[1], 2.into()])?
    } else {
        let maps = m.input(b, dtype, &[batch, 2.into(), 3.into()])?;
        m.op(b, "affine_grid", &[maps], attrs!(sizes = sizes, align_corners = align_corners))?
    };
    let (filter, padding) = (m.word("nearest linear cubic"), m.word("zeros border reflection"));
    let attrs = attrs!(
        filter = filter,
        padding = padding,
        align_corners = align_corners,
        pads_points = m.flag()
    );
    m.op(b, "grid_sample", &[x, grid], attrs)
}

fn boxes(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, count) = (image(m, b, &[4])?, Expr::from(m.choose(&[0, 1, 3])));
    let (corners, images) = (
        m.weight(b, b.dtype(x)?, &[count, 4.into()])?,
        tensmith_ops::fill(b, DType::I64, 0.0, &[count])?,
    );
    let bins = attrs!(height = m.choose(&[1_i64, 2, 3]), width = m.choose(&[1_i64, 2, 9]));
    let (name, own) = match m.random.u8(..3) {
        0 => (
            "roi_align",
            attrs!(
                scale = 2.0,
                samples = m.choose(&[1_usize, 2]),
                half_pixel = m.flag(),
                takes_max = m.flag()
            )
            .to_vec(),
        ),
        1 => ("max_roi_pool", attrs!(scale = 2.0).to_vec()),
        _ => ("crop_and_resize", attrs!(nearest = m.flag(), extrapolation = -1.0).to_vec()),
    };
    m.op(b, name, &[x, corners, images], &[&bins[..], &own].concat())
}

fn deform_conv(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = image(m, b, &[4])?;
    let (dtype, dims, outputs, ones) = (b.dtype(x)?, b.dims(x)?, m.width(), vec![1_usize; 2]);
    let weight = m.weight(b, dtype, &[outputs, dims[1], 3.into(), 3.into()])?;
    let offsets = m.input(b, dtype, &[dims[0], 18.into(), dims[2], dims[3]])?;
    let attrs = attrs!(
        strides = ones,
        dilations = ones,
        pads_before = ones,
        pads_after = ones,
        groups = 1_usize,
        offset_groups = 1_usize
    );
    m.op(b, "deform_conv", &[x, weight, offsets], attrs)
}

fn col2im(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (sizes, channels, ones): (Vec<Expr>, _, _) =
        (m.several(2, &[1, 3, 8, 9]), m.width(), vec![1_usize; 2]);
    let x = m.input(b, m.float, &[1.into(), channels * 9, sizes[0] * sizes[1]])?;
    let attrs = attrs!(
        sizes = sizes,
        kernel = vec![3_usize; 2],
        strides = ones,
        dilations = ones,
        pads_before = ones,
        pads_after = ones
    );
    m.op(b, "col2im", &[x], attrs)
}

fn rotary(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=4)?;
    let (dtype, dims, interleaved) = (b.dtype(x)?, b.dims(x)?, m.flag());
    let pairs = [dims[dims.len() - 2], dims[dims.len() - 1] / m.choose(&[2, 2, 4])];
    let inputs = [x, m.weight(b, dtype, &pairs)?, m.weight(b, dtype, &pairs)?];
    m.op(b, "rotary", &inputs, attrs!(interleaved = interleaved))
}

fn cache(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let new = m.floats(b, 2..=4)?;
    let (dtype, mut dims) = (b.dtype(new)?, b.dims(new)?);
    let (axis, held) = (m.random.usize(1..dims.len()), m.dim());
    let length = std::mem::replace(&mut dims[axis], held) + held;
    let (past, starts) = (m.operand(b, dtype, &dims)?, m.indices(b, &dims[..1], held + 1)?);
    let starts = m.op(b, "abs", &[starts], attrs!())?;
    let cache =
        m.op(b, "write_rows", &[past, new, starts], attrs!(axis = axis, length = length))?;
    match m.flag() {
        true => m.op(b, "evict_rows", &[cache, starts], attrs!(axis = axis, length = held)),
        false => Ok(cache),
    }
}

fn loss(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=3)?;
    let mut dims = b.dims(x)?;
    let extent = dims.remove(1);
    let classes = m.indices(b, &dims, extent)?;
    let attrs = attrs!(reduction = m.word("none sum mean"), ignored = m.flag().then_some(1_i64));
    m.op(b, "negative_log_likelihood", &[x, classes], attrs)
}

fn signal(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (length, dtype) = (m.width(), m.float);
    match m.random.u8(..4) {
        0 => {
            let attrs = attrs!(
                coefficients = vec![0.5, -0.5],
                length = length,
                periodic = m.flag(),
                dtype = dtype
            );
            m.op(b, "cosine_window", &[], attrs)
        }
        1 => {
            let ends = [b.number(DType::F32, 20.0)?, b.number(DType::F32, 3000.0)?];
            m.op(
                b,
                "mel_weights",
                &ends,
                attrs!(bands = 5_i64, dft_length = length, sample_rate = 8000_i64, dtype = dtype),
            )
        }
        _ => {
            let dims = [m.dim(), m.width(), m.choose(&[1, 2]).into()];
            let x = m.operand(b, dtype, &dims)?;
            let attrs =
                attrs!(axis = 1_i64, length = length, inverse = m.flag(), onesided = m.flag());
            m.op(b, "dft", &[x], attrs)
        }
    }
}
