//! What models are made of: contractions with their epilogues, norms and attention.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (16, linear),
    (7, matmul),
    (1, experts),
    (4, softmax),
    (4, norm),
    (2, spelled_norm),
    (2, local_norm),
    (5, attention),
];

/// Perhaps a scale, a bias, a residual and an activation. `channel` is the shape of a bias.
pub(super) fn epilogue(
    m: &mut Maker,
    b: &mut Builder,
    mut y: Value,
    channel: &[Expr],
) -> Result<Value> {
    let dtype = b.dtype(y)?;
    for (name, rarity) in [("mul", 5), ("add", 2)] {
        if m.one_in(rarity) {
            let operand = m.weight(b, dtype, channel)?;
            y = m.op(b, name, &[y, operand], &[])?;
        }
    }
    if m.one_in(3) {
        let residual = m.operand(b, dtype, &b.dims(y)?)?;
        y = m.op(b, "add", &[residual, y], &[])?;
    }
    let activation = m.word("relu relu gelu tanh silu hard_swish").0;
    if dtype.is_float() && m.flag() { m.op(b, activation, &[y], &[]) } else { Ok(y) }
}

pub(super) fn project(m: &mut Maker, b: &mut Builder, x: Value, columns: Expr) -> Result<Value> {
    let (dtype, depth) = (b.dtype(x)?, b.dims(x)?.pop().unwrap_or(1.into()));
    let weight = if m.flag() {
        m.weight(b, dtype, &[depth, columns])?
    } else {
        let weight = m.weight(b, dtype, &[columns, depth])?;
        ops::transpose(b, weight, &[1, 0])?
    };
    m.op(b, "matmul", &[x, weight], &[])
}

fn linear(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = if m.one_in(8) { m.any(b, 1..=4)? } else { m.floats(b, 2..=3)? };
    // Some are deep enough for their terms to be summed in blocks.
    let columns = if m.one_in(12) { m.choose(&[130, 520, 1100]).into() } else { m.width() };
    let y = project(m, b, x, columns)?;
    epilogue(m, b, y, &[columns])
}

fn matmul(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=4)?;
    let (mut dims, is_left) = (b.dims(x)?, m.flag());
    let rank = dims.len();
    dims[rank - 1 - usize::from(!is_left)] = m.dim();
    (dims[rank - 2], dims[rank - 1]) = match is_left {
        true => (b.dims(x)?[rank - 1], dims[rank - 1]),
        false => (dims[rank - 2], b.dims(x)?[rank - 2]),
    };
    if rank > 2 && m.one_in(3) {
        dims[0] = if dims[0].is(1) { m.dim() } else { 1.into() };
    }
    let other = m.operand(b, b.dtype(x)?, &dims)?;
    let y = m.op(b, "matmul", &if is_left { [x, other] } else { [other, x] }, &[])?;
    epilogue(m, b, y, &[])
}

/// Rows times matrices that data chooses: for groups of rows, or for each row.
fn experts(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, count) = (m.floats(b, 2..=2)?, Expr::from(m.random.usize(1..5)));
    let (dtype, dims, columns) = (b.dtype(x)?, b.dims(x)?, m.width());
    let matrices = m.weight(b, dtype, &[count, dims[1], columns])?;
    if m.flag() {
        let indices = m.indices(b, &dims[..1], count)?;
        let (x, chosen) = (ops::unsqueeze(b, x, &[1])?, ops::gather(b, matrices, indices, 0)?);
        return m.op(b, "matmul", &[x, chosen], &[]);
    }
    let ends = m.indices(b, &[count], dims[0] + 1)?;
    let ends = m.op(b, "abs", &[ends], &[])?;
    let (ends, _) = ops::sort(b, ends, 0, false)?;
    m.op(b, "grouped_matmul", &[x, matrices, ends], &[])
}

fn softmax(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, name) = (m.floats(b, 1..=4)?, m.word("softmax softmax log_softmax").0);
    let axis = m.axis(b, x)?;
    m.op(b, name, &[x], attrs!(axis = axis))
}

fn norm(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, name) = (m.floats(b, 2..=4)?, m.word("layer_norm layer_norm rms_norm group_norm").0);
    let (dims, mut inputs) = (b.dims(x)?, vec![x]);
    let axis = if m.one_in(3) { m.axis(b, x)? } else { dims.len() - 1 };
    let is_grouped = name == "group_norm";
    for _ in 0..m.random.usize(..3) {
        inputs.push(m.weight(
            b,
            b.dtype(x)?,
            if is_grouped { &dims[1..2] } else { &dims[axis..] },
        )?);
    }
    let groups = m.choose(&[1.into(), 2.into(), 4.into(), dims[1]]);
    let trailing = attrs!(axis = axis, epsilon = 1e-3);
    let grouped = attrs!(groups = groups, epsilon = 1e-3);
    m.op(b, name, &inputs, if is_grouped { grouped } else { trailing })
}

fn spelled_norm(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=4)?;
    let axis = [m.axis(b, x)?];
    let mean = ops::reduce(b, ReduceKind::Mean, x, &axis, true)?;
    let centred = m.op(b, "sub", &[x, mean], &[])?;
    let squares = m.op(b, "mul", &[centred, centred], &[])?;
    let variance = ops::reduce(b, ReduceKind::Mean, squares, &axis, true)?;
    let epsilon = b.number(b.dtype(x)?, 1e-2)?;
    let variance = m.op(b, "add", &[variance, epsilon], &[])?;
    let deviation = m.op(b, "sqrt", &[variance], &[])?;
    m.op(b, "div", &[centred, deviation], &[])
}

fn local_norm(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 2..=4)?;
    let (axis, p, size) = (m.axis(b, x)?, m.choose(&[1.0, 2.0]), m.choose(&[1_usize, 2, 3, 5]));
    match m.flag() {
        true => m.op(b, "lp_normalize", &[x], attrs!(axis = axis, p = p)),
        false => m.op(
            b,
            "lrn",
            &[x],
            attrs!(axis = axis, size = size, alpha = 0.1, beta = 0.75, bias = 1.0),
        ),
    }
}

fn attention(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 3..=3)?;
    let (dtype, dims) = (b.dtype(x)?, b.dims(x)?);
    let (heads, size) =
        (Expr::from(m.choose(&[1, 2, 3])), Expr::from(m.choose(&[2, 4, 8, 8, 12, 16, 32])));
    let (projects, past) = (m.flag(), m.one_in(3).then(|| m.dim()));
    let mut head = |b: &mut Builder, past: Option<Expr>| {
        let flat = match projects {
            true => project(m, b, x, heads * size)?,
            false => m.operand(b, dtype, &[dims[0], dims[1], heads * size])?,
        };
        let split = b.reshape(flat, &[dims[0], dims[1], heads, size])?;
        let new = ops::transpose(b, split, &[0, 2, 1, 3])?;
        let Some(past) = past else { return Ok(new) };
        let cache = m.input(b, dtype, &[dims[0], heads, past, size])?;
        let all = ops::concat(b, &[cache, new], 2)?;
        m.keep(all);
        Result::<Value>::Ok(all)
    };
    let (queries, keys, values) = (head(b, None)?, head(b, past)?, head(b, past)?);
    let group = m.choose(&[1, 1, 2, 3]);
    let queries = if group > 1 {
        m.operand(b, dtype, &[dims[0], heads * group, dims[1], size])?
    } else {
        queries
    };
    let [keys, values] = [keys, values].map(|x| ops::repeat_heads(b, x, 1, heads * group));
    let (keys, values) = (keys?, values?);
    let (keys, scale) = (ops::transpose(b, keys, &[0, 1, 3, 2])?, b.number(dtype, 0.03)?);
    let scores = m.op(b, "matmul", &[queries, keys], &[])?;
    let mut scores = m.op(b, "mul", &[scores, scale], &[])?;
    if m.flag() {
        let (mask, hidden) =
            (m.partner(b, scores, DType::Bool)?, b.number(dtype, f64::NEG_INFINITY)?);
        scores = m.op(b, "select", &[mask, scores, hidden], &[])?;
    }
    if m.one_in(3) {
        let mut window = ops::AttentionWindow::default();
        (window.after, window.before, window.first_query) = (Some(0), m.flag().then_some(3), past);
        scores = ops::mask_scores(b, scores, None, &window)?;
    }
    let mut weights = m.op(b, "softmax", &[scores], attrs!(axis = 3_usize))?;
    if m.one_in(3) {
        let (is_nan, zero) = (m.op(b, "is_nan", &[weights], &[])?, b.number(dtype, 0.0)?);
        weights = m.op(b, "select", &[is_nan, zero, weights], &[])?;
    }
    let mixed = m.op(b, "matmul", &[weights, values], &[])?;
    let mixed = ops::transpose(b, mixed, &[0, 2, 1, 3])?;
    ops::flatten(b, mixed, 2..4)
}
