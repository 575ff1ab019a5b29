//! New tensors, and copies. What PyTorch leaves uninitialised is zero.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, like, one, reduce, stretched};
use crate::node::Node;
use crate::number::Number;
use crate::promote::Operand;

pub(super) const ROWS: &[Row] = &[
    one("clone lift_fresh_copy", |_, n| n.input()),
    one("_to_copy prims::convert_element_type", |b, n| {
        n.exporter.cast(b, n.input()?, n.get_or("dtype", b.dtype(n.input()?)?)?)
    }),
    one("copy", |b, n| like(b, n.exporter, n.get("src")?, n.input()?)),
    one("zeros zeros_like new_zeros zero", |b, n| full(b, n, Operand::Number(Number::Float(0.0)))),
    one("empty empty_like new_empty empty_strided new_empty_strided empty_permuted", |b, n| {
        n.ignore(&["stride", "physical_layout"]);
        full(b, n, Operand::Number(Number::Float(0.0)))
    }),
    one("ones ones_like new_ones", |b, n| full(b, n, Operand::Number(Number::Float(1.0)))),
    one("full full_like new_full", |b, n| full(b, n, n.get("fill_value")?)),
    one("fill", |b, n| full(b, n, n.get("value")?)),
    one("scalar_tensor", |b, n| {
        let value = n.at::<Number>(0)?.tensor(b, compute_type(n.result_dtype()?))?;
        n.exporter.cast(b, value, n.result_dtype()?)
    }),
    one("eye", |b, n| {
        let (dtype, rows) = (n.result_dtype()?, n.get("n")?);
        b.op(ops::Eye { dtype, rows, columns: n.get_or("m", rows)?, diagonal: 0.into() }, &[])
    }),
    one("arange", arange),
    one("linspace", |b, n| spaced(b, n, None)),
    one("logspace", |b, n| spaced(b, n, Some(n.get("base")?))),
    one("one_hot", one_hot),
    one("tril_indices triu_indices", |b, n| {
        let ones = ops::fill(b, DType::Bool, 1.0, &[n.get("row")?, n.get("col")?])?;
        let triangle = ops::Trilu { upper: n.name == "triu_indices", diagonal: n.get("offset")? };
        let triangle = b.op(triangle, &[ones])?;
        let places = b.op(ops::NonZero, &[triangle])?;
        let places = ops::swap_axes(b, places, 0, 1)?;
        ops::cast(b, places, n.result_dtype()?)
    }),
];

/// The dims of a new tensor: `size`, or else those of the input.
pub(super) fn new_dims(b: &Builder, n: &Node<'_, '_>) -> Result<Vec<Expr>> {
    n.ignore(&["self"]);
    n.get::<Option<Vec<Expr>>>("size")?.map_or_else(|| b.dims(n.input()?), Ok)
}

fn full(b: &mut Builder, n: &Node<'_, '_>, value: Operand) -> Result<Value> {
    let (dtype, dims) = (n.result_dtype()?, new_dims(b, n)?);
    let value = value.tensor(b, compute_type(dtype))?;
    let value = n.exporter.cast(b, value, dtype)?;
    let known = b.as_constant(value).filter(|x| x.len() == 1).map(|x| x.bits(0));
    match known.filter(|&bits| dtype.encode(dtype.decode(bits)) == bits) {
        Some(bits) => ops::fill(b, dtype, dtype.decode(bits), &dims),
        None => stretched(b, value, &dims),
    }
}

fn arange(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let int = |value: i64| Number::Int(value.into());
    let bounds = [n.get_or("start", int(0))?, n.get("end")?, n.get_or("step", int(1))?];
    let dtype = n.result_dtype()?;
    if let [Some(start), Some(end), Some(step)] = bounds.map(Number::as_expr) {
        return ops::int_range(b, dtype, start, end, step);
    }
    let [start, end, step] = bounds.map(|bound| bound.tensor(b, DType::F64));
    let (start, step) = (start?, step?);
    let numbers = ops::range(b, start, end?, step)?;
    if dtype.is_float() {
        return ops::cast(b, numbers, dtype);
    }
    // The floats decide the length, but the elements step by whole numbers.
    b.compute_unchecked(&b.dims(numbers)?, |k, i| {
        let [start, step] = [start, step].map(|x| k.load(x, &[]).cast(DType::I64));
        (start + k.index(i[0]) * step).cast(dtype)
    })
}

/// Evenly spaced numbers, or powers of `base` with such exponents.
fn spaced(b: &mut Builder, n: &Node<'_, '_>, base: Option<f64>) -> Result<Value> {
    let (dtype, count) = (n.result_dtype()?, n.get::<Expr>("steps")?);
    let [start, end] = n.first::<Operand, 2>()?.map(|bound| bound.tensor(b, dtype));
    let ends = [b.reshape(start?, &[])?, b.reshape(end?, &[])?];
    // Programs truncate such numbers to indices, so each must be rounded as in PyTorch.
    let wide = if dtype.is_float() && base.is_none() { compute_type(dtype) } else { DType::F64 };
    b.compute_unchecked(&[count], |k, i| {
        let [start, end] = ends.map(|x| k.load(x, &[]).cast(wide));
        let float = |index: Expr| k.index(index).cast(wide);
        let step = (end - start) / float((count - 1).maximum(1));
        // Each half is measured from its own end, so that both ends are exact.
        let is_first_half = k.condition(i[0].less((count / 2).maximum(1)));
        let from_end = (-step).mul_add(float(count - 1 - i[0]), end);
        let x = is_first_half.select(step.mul_add(float(i[0]), start), from_end);
        base.map_or(x, |base| x.like(base).pow(x)).cast(dtype)
    })
}

fn one_hot(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (x, mut classes) = (n.input()?, n.get::<Expr>("num_classes")?);
    if classes.is(-1) {
        let largest = reduce::all_axes(b, ops::ReduceKind::Max, x)?;
        classes = b.read_int(largest)?.clamped(-1, tensmith_ir::arith::MAX_SIZE) + 1;
    }
    let dims = b.dims(x)?;
    b.compute_unchecked(&[&dims[..], &[classes]].concat(), |k, i| {
        let class = k.checked_index(k.load(x, &i[..dims.len()]), classes);
        k.condition(class.equals(i[dims.len()])).cast(DType::I64)
    })
}
