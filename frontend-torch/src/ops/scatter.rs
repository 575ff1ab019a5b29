//! Writing at indices from data.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::{self as ops, ScatterElements};

use super::index::{Advanced, broadcast_flat};
use super::{Row, along, flat, many, one, replaced, stretched, with_rank};
use crate::node::Node;
use crate::promote::Operand;
use crate::step::inverse;

/// How updates are combined with each other and with what is there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    Replace,
    By(Reduction),
    Mean,
}

pub(super) const COMBINATIONS: &[(&str, Combine)] = &[
    ("sum", Combine::By(Reduction::Sum)),
    ("add", Combine::By(Reduction::Sum)),
    ("prod", Combine::By(Reduction::Product)),
    ("multiply", Combine::By(Reduction::Product)),
    ("amax", Combine::By(Reduction::Max)),
    ("amin", Combine::By(Reduction::Min)),
    ("mean", Combine::Mean),
];

pub(super) const ROWS: &[Row] = &[
    many("scatter scatter_reduce", |b, n| match n.has("reduce") {
        true => scatter_elements(b, n, n.choice("reduce", COMBINATIONS)?),
        false => scatter_elements(b, n, Combine::Replace),
    }),
    many("scatter_add", |b, n| scatter_elements(b, n, Combine::By(Reduction::Sum))),
    many("index_copy", |b, n| scatter_slices(b, n, n.get("source")?, Combine::Replace)),
    many("index_fill", |b, n| {
        let value = n.get::<Operand>("value")?.tensor(b, b.dtype(n.input()?)?)?;
        scatter_slices(b, n, value, Combine::Replace)
    }),
    many("index_add", |b, n| {
        let source = n.get("source")?;
        let alpha = n.get::<Operand>("alpha")?.tensor(b, b.dtype(source)?)?;
        let scaled = crate::promote::Rule::Plain.op(
            b,
            n,
            ops::Mul,
            &[source, alpha].map(Operand::Tensor),
        )?;
        scatter_slices(b, n, scaled, Combine::By(Reduction::Sum))
    }),
    many("index_reduce", |b, n| {
        scatter_slices(b, n, n.get("source")?, n.choice("reduce", COMBINATIONS)?)
    }),
    one("index_put _unsafe_index_put _index_put_impl", index_put),
    one("put", |b, n| {
        let [x, index, source] = n.first::<Value, 3>()?.map(|x| flat(b, x));
        let combine = n.get::<bool>("accumulate")?.then_some(Reduction::Sum);
        let updated = b.op(ScatterElements { axis: 0, combine }, &[x?, index?, source?])?;
        b.reshape(updated, &b.dims(n.input()?)?)
    }),
    one("masked_scatter", |b, n| {
        let (([x, mask], dims), source) =
            (broadcast_flat(b, n.first()?)?, flat(b, n.get("source")?)?);
        let (taken, supply) = (ops::cast(b, mask, DType::I64)?, b.dims(source)?[0]);
        let before = ops::Scan { kind: Reduction::Sum, axis: 0, exclusive: true, reverse: false };
        let before = b.op(before, &[taken])?;
        let filled = b.compute_unchecked(&b.dims(x)?, |k, i| {
            let (is_taken, at) = (k.load(mask, i), k.load(before, i));
            let exists = !is_taken | at.lt(k.index(supply));
            let at =
                k.unchecked_index(at.checked(exists, tensmith_ir::scalar::Fault::IndexOutOfRange));
            is_taken.select(k.load_or_zero(source, &[at]), k.load(x, i))
        })?;
        b.reshape(filled, &dims)
    }),
];

fn scatter_elements(b: &mut Builder, n: &Node<'_, '_>, combine: Combine) -> Result<Vec<Value>> {
    along(b, n, |b, x, axis| {
        let (index, includes_self) =
            (with_rank(b, n.get("index")?, 1)?, n.get_or("include_self", true)?);
        let updates = match n.at::<Operand>(3)? {
            Operand::Tensor(source) => with_rank(b, source, 1)?,
            value => {
                value.tensor(b, b.dtype(x)?).and_then(|x| ops::expand(b, x, &b.dims(index)?))?
            }
        };
        if b.tensor(index)?.elements().is(0) {
            return Ok(vec![x]);
        }
        let index = ops::non_negative_indices(b, index)?;
        Ok(vec![scatter(b, [x, index, updates], axis, combine, includes_self)?])
    })
}

fn scatter_slices(
    b: &mut Builder,
    n: &Node<'_, '_>,
    source: Value,
    combine: Combine,
) -> Result<Vec<Value>> {
    along(b, n, |b, x, axis| {
        let mut index = n.get("index")?;
        if n.name != "index_fill" {
            index = ops::non_negative_indices(b, index)?;
        }
        let inputs = spread(b, [x, index, source], axis)?;
        Ok(vec![scatter(b, inputs, axis, combine, n.get_or("include_self", true)?)?])
    })
}

/// A vector of indices and the slices that go there, as an index and an update for each element.
pub(super) fn spread(
    b: &mut Builder,
    [x, index, source]: [Value; 3],
    axis: usize,
) -> Result<[Value; 3]> {
    let index = flat(b, index)?;
    let dims = replaced(&b.dims(x)?, axis, b.dims(index)?[0]);
    Ok([
        x,
        b.compute_unchecked(&dims, |k, i| k.load(index, &[i[axis]]))?,
        stretched(b, source, &dims)?,
    ])
}

fn scatter(
    b: &mut Builder,
    [mut x, index, updates]: [Value; 3],
    axis: usize,
    how: Combine,
    includes_self: bool,
) -> Result<Value> {
    let kind = match how {
        Combine::Replace => {
            return b.op(ScatterElements { axis, combine: None }, &[x, index, updates]);
        }
        Combine::By(kind) => kind,
        Combine::Mean => Reduction::Sum,
    };
    let (dtype, points) = (b.dtype(x)?, b.dims(index)?);
    if !includes_self {
        let identity = tensmith_ir::scalar::Inst::Const(kind.identity(dtype));
        let identities = b.compute_unchecked(&points, |k, _| k.add(identity, dtype))?;
        x = b.op(ScatterElements { axis, combine: None }, &[x, index, identities])?;
    }
    let combined = ScatterElements { axis, combine: Some(kind) };
    let total = b.op(combined.clone(), &[x, index, updates])?;
    if how != Combine::Mean {
        return Ok(total);
    }
    let own = ops::fill(b, DType::I64, f64::from(u8::from(includes_self)), &b.dims(x)?)?;
    let ones = ops::fill(b, DType::I64, 1.0, &points)?;
    let counts = b.op(combined, &[own, index, ones])?;
    let counts = ops::map(b, &[counts], |_, count| count[0].max(1).cast(dtype))?;
    if dtype.is_float() {
        b.op(ops::Div, &[total, counts])
    } else {
        b.op(ops::FloorDiv, &[total, counts])
    }
}

fn index_put(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    n.ignore(&["unsafe"]);
    let (x, given) = (n.input()?, n.get::<Vec<Option<Value>>>("indices")?);
    let values = ops::cast(b, n.get("values")?, b.dtype(x)?)?;
    let combine = n.get::<bool>("accumulate")?.then_some(Reduction::Sum);
    // One value under one mask needs no list of places, and so no size that depends on data.
    if let (None, Some(mask)) = (combine, sole_mask(b, x, &given)?)
        && b.tensor(values)?.elements().is(1)
    {
        let value = b.reshape(values, &[])?;
        return b.op(ops::Select, &[mask, value, x]);
    }
    let (advanced, dims) = (Advanced::new(b, x, &given)?, b.dims(x)?);
    let others = advanced.others.iter().map(|&axis| dims[axis]);
    let by_point: Vec<Expr> = advanced.points.iter().copied().chain(others).collect();
    let order = advanced.result_order();
    let values =
        stretched(b, values, &order.iter().map(|&axis| by_point[axis]).collect::<Vec<_>>())?;
    if let [(axis @ 1.., index)] = advanced.indices[..] {
        let slices = ops::flatten(b, values, axis..axis + advanced.points.len())?;
        let inputs = spread(b, [x, index, slices], axis)?;
        return b.op(ScatterElements { axis, combine }, &inputs);
    }
    let inputs = [
        ops::transpose(b, x, &advanced.indexed_first())?,
        advanced.coordinates(b)?,
        ops::transpose(b, values, &inverse(&order))?,
    ];
    let updated = b.op(ops::ScatterNd { combine }, &inputs)?;
    ops::transpose(b, updated, &inverse(&advanced.indexed_first()))
}

/// The only index, shaped to broadcast to `x`, if it is a mask.
fn sole_mask(b: &mut Builder, x: Value, given: &[Option<Value>]) -> Result<Option<Value>> {
    let first = given.iter().take_while(|index| index.is_none()).count();
    let (&[Some(mask)], dims) = (&given[first..], b.dims(x)?) else { return Ok(None) };
    let mut own = b.dims(mask)?;
    if b.dtype(mask)? != DType::Bool || dims.get(first..first + own.len()) != Some(&own) {
        return Ok(None);
    }
    own.resize(dims.len() - first, 1.into());
    b.reshape(mask, &own).map(Some)
}
