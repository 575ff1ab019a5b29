//! Operators that move elements, and those that make them from nothing.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (12, reshape),
    (10, transpose),
    (6, slice),
    (6, concat),
    (5, pad),
    (2, expand),
    (2, tile),
    (2, trilu),
    (2, blocks),
    (3, made),
];

fn reshape(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=5)?;
    let (mut dims, axis) = (b.dims(x)?, m.axis(b, x)?);
    let factor = m.choose(&[2, 3, 4, 8]);
    match m.random.u8(..6) {
        0 => dims.insert(axis, 1.into()),
        1 => m.random.shuffle(&mut dims),
        2 | 3 if axis > 0 => {
            let inner = dims.remove(axis);
            dims[axis - 1] *= inner;
        }
        _ => {
            let mut parts = [dims[axis] / factor, factor.into()];
            m.random.shuffle(&mut parts);
            dims.splice(axis..=axis, parts);
        }
    }
    b.reshape(x, &dims)
}

fn transpose(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 2..=5)?;
    let mut perm: Vec<usize> = (0..b.rank(x)?).collect();
    m.random.shuffle(&mut perm);
    m.op(b, "transpose", &[x], attrs!(perm = perm))
}

fn slice(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=5)?;
    let (axis, step) = (m.axis(b, x)?, m.choose(&[1, 1, 1, 2, 3, -1, -2]));
    let (near, far) = (m.int(b, 0..=3)?, m.choose(&[i64::MAX, -1, -2, 5, 16]));
    m.operators.insert(ops::Slice::NAME);
    if m.one_in(4) {
        let dim = b.dims(x)?[axis];
        let halves = ops::split(b, x, axis, &[dim / 2, dim - dim / 2])?;
        m.keep(halves[0]);
        return Ok(halves[1]);
    }
    if step > 0 {
        ops::slice(b, x, axis, near, far, step)
    } else {
        ops::slice(b, x, axis, far, near - 1, step)
    }
}

fn concat(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let (axis, mut dims, mut pieces) = (m.axis(b, x)?, b.dims(x)?, vec![x]);
    for _ in 0..m.choose(&[1, 1, 2, 4]) {
        if m.flag() {
            dims[axis] = m.dim();
        }
        let piece = m.operand(b, b.dtype(x)?, &dims)?;
        pieces.push(if m.one_in(3) { m.op(b, "max", &[piece, piece], &[])? } else { piece });
    }
    m.random.shuffle(&mut pieces);
    m.op(b, "concat", &pieces, attrs!(axis = axis))
}

fn pad(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let (rank, mode) =
        (b.rank(x)?, m.word("constant constant constant reflect symmetric edge wrap"));
    let [mut before, after]: [Vec<Expr>; 2] =
        [0; 2].map(|_| m.several(rank, &[0, 0, 0, 0, 1, 1, 2, 9, -1]));
    before[m.axis(b, x)?] = m.int(b, 0..=3)?;
    let fill =
        (mode.0 == "constant" && m.flag()).then(|| m.operand(b, b.dtype(x)?, &[])).transpose()?;
    let inputs: Vec<Value> = [x].into_iter().chain(fill).collect();
    m.op(b, "pad", &inputs, attrs!(mode = mode, before = before, after = after))
}

fn expand(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=3)?;
    let dims = [1.into()]
        .into_iter()
        .chain(b.dims(x)?)
        .map(|dim: Expr| if dim.is(1) { m.dim() } else { dim });
    let dims: Vec<Expr> = dims.collect();
    if dims.iter().any(|&dim| !b.is_closed(dim)) {
        m.input(b, DType::Bool, &dims)?;
    }
    m.op(b, "expand", &[x], attrs!(dims = dims))
}

fn tile(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let mut repeats: Vec<Expr> = m.several(b.rank(x)?, &[1, 1, 2, 3]);
    repeats[0] = m.int(b, 0..=3)?;
    m.op(b, "tile", &[x], attrs!(repeats = repeats))
}

fn trilu(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 2..=4)?;
    let attrs = attrs!(upper = m.flag(), diagonal = m.int(b, -9..=9)?);
    m.op(b, "trilu", &[x], attrs)
}

fn blocks(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, name) = (m.any(b, 4..=4)?, m.word("depth_to_space space_to_depth").0);
    let repeats: Vec<Expr> =
        if name == "depth_to_space" { [1, 4, 1, 1] } else { [1, 1, 2, 2] }.map(Expr::from).into();
    let x = if m.flag() { m.op(b, "tile", &[x], attrs!(repeats = repeats))? } else { x };
    let order = m.word("channel_last channel_first");
    m.op(b, name, &[x], attrs!(block = 2_usize, order = order))
}

/// A tensor that an operator makes from sizes, combined with one of that shape.
fn made(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 2..=4)?;
    let (dtype, dims) = (b.dtype(x)?, b.dims(x)?);
    let (rows, length, shift) = (dims[dims.len() - 2], dims[dims.len() - 1], m.int(b, -2..=2)?);
    let made = match m.random.u8(..4) {
        0 => m.op(b, "fill", &[], attrs!(dtype = dtype, value = 1.0, dims = dims))?,
        1 => m.op(
            b,
            "eye",
            &[],
            attrs!(dtype = dtype, rows = rows, columns = length, diagonal = shift),
        )?,
        2 => m.op(
            b,
            "iota",
            &[],
            attrs!(dtype = DType::I64, start = rows, step = shift, length = length),
        )?,
        _ => {
            let ends = [m.operand(b, DType::F32, &[])?, m.operand(b, DType::F32, &[])?];
            m.op(b, "ramp", &ends, attrs!(length = length))?
        }
    };
    let made = ops::cast(b, made, dtype)?;
    m.op(b, "add", &[x, made], &[])
}
