//! Indices and sizes that come from data.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (6, gather),
    (3, by_element),
    (2, by_coordinates),
    (1, one_hot),
    (2, top_k),
    (2, compress),
    (1, search),
];

fn gather(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let (axis, dims, rank) = (m.axis(b, x)?, b.dims(x)?, m.random.usize(..3));
    let batch_dims = if m.one_in(5) { m.random.usize(..=axis) } else { 0 };
    let shape = [&dims[..batch_dims], &m.dims(rank)].concat();
    let indices = m.indices(b, &shape, dims[axis])?;
    m.op(b, "gather", &[x, indices], attrs!(axis = axis, batch_dims = batch_dims))
}

fn by_element(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=3)?;
    let (axis, mut dims) = (m.axis(b, x)?, b.dims(x)?);
    let extent = std::mem::replace(&mut dims[axis], m.dim());
    let indices = m.indices(b, &dims, extent)?;
    if m.flag() {
        return m.op(b, "gather_elements", &[x, indices], attrs!(axis = axis));
    }
    let (updates, combine) =
        (m.operand(b, b.dtype(x)?, &dims)?, m.flag().then(|| m.word("sum product max min")));
    m.op(b, "scatter_elements", &[x, indices, updates], attrs!(axis = axis, combine = combine))
}

fn by_coordinates(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=3)?;
    let (dims, depth, points) = (b.dims(x)?, m.axis(b, x)? + 1, m.dim());
    let least = dims[..depth].iter().copied().fold(dims[0], Expr::minimum);
    let indices = m.indices(b, &[points, depth.into()], least)?;
    if m.flag() {
        return m.op(b, "gather_nd", &[x, indices], attrs!(batch_dims = 0_usize));
    }
    let updates = m.operand(b, b.dtype(x)?, &[&[points], &dims[depth..]].concat())?;
    let combine = m.flag().then(|| m.word("sum max"));
    m.op(b, "scatter_nd", &[x, indices, updates], attrs!(combine = combine))
}

fn one_hot(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (dims, dtype) = (m.dims(2), m.dtype());
    let inputs =
        [m.input(b, DType::I64, &dims)?, m.operand(b, dtype, &[])?, m.operand(b, dtype, &[])?];
    let attrs = attrs!(axis = m.random.usize(..3), depth = m.int(b, 1..=9)?, wraps = m.flag());
    m.op(b, "one_hot", &inputs, attrs)
}

fn top_k(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=3)?;
    let axis = m.axis(b, x)?;
    let attrs =
        attrs!(axis = axis, k = m.int(b, 0..=5)?.minimum(b.dims(x)?[axis]), largest = m.flag());
    m.op(b, "top_k", &[x], attrs)
}

fn compress(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=3)?;
    let axis = m.axis(b, x)?;
    let mask = m.input(b, DType::Bool, &b.dims(x)?[axis..=axis])?;
    ops::compress(b, x, mask, axis)
}

fn search(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (values, length, right) = (m.any(b, 1..=3)?, m.dim(), m.flag());
    let table = m.weight(b, b.dtype(values)?, &[length])?;
    let (sorted, _) = ops::sort(b, table, 0, false)?;
    m.op(b, "search_sorted", &[sorted, values], attrs!(right = right))
}
