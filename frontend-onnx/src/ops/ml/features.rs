//! Steps that prepare a table's numbers.

use tensmith_ir::{Builder, DType, Result, Tensor, Value};
use tensmith_ops::check::{Takes, dims_of_ranks, entries, same_size};
use tensmith_ops::{self as ops, ReduceKind};

use super::{float_samples, table};
use crate::node::Node;

/// A constant with one entry, or one for each of the columns of `x`.
fn for_columns(b: &mut Builder, x: Value, name: &str, list: Value) -> Result<Value> {
    let (dims, count) = (dims_of_ranks(b, x, 1..)?, b.tensor(list)?.elements());
    if count != 1.into() {
        same_size(b, &format!("the columns and `{name}`"), dims[dims.len() - 1], count)?;
    }
    Ok(list)
}

fn floats_for_columns(b: &mut Builder, x: Value, name: &str, list: &[f64]) -> Result<Value> {
    let list = table(b, name, b.dtype(x)?, &[list.len()], list)?;
    for_columns(b, x, name, list)
}

pub(super) fn scale(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let is_wide = Takes::Numbers.check(b, &[x])? == DType::F64;
    let x = ops::cast(b, x, if is_wide { DType::F64 } else { DType::F32 })?;
    let offset = floats_for_columns(b, x, "offset", &n.get_or("offset", vec![0.0])?)?;
    let scale = floats_for_columns(b, x, "scale", &n.get_or("scale", vec![1.0])?)?;
    Ok(vec![ops::map(b, &[x, offset, scale], |_, v| ((v[0] - v[1]) * v[2]).cast(DType::F32))?])
}

pub(super) fn impute(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let dtype = Takes::Numbers.check(b, &[x])?;
    let float = n.float("replaced_value_float", 0.0)?;
    let int: i64 = n.get_or("replaced_value_int64", 0)?;
    let (floats, ints) = ("imputed_value_floats", "imputed_value_int64s");
    n.ignore(if dtype.is_float() { ints } else { floats });
    let fill = match dtype.is_float() {
        true => floats_for_columns(b, x, floats, &n.required::<Vec<f64>>(floats)?)?,
        false => {
            let list: Vec<i64> = n.required(ints)?;
            let list = b.constant(Tensor::from_vec(&[list.len()], list)?)?;
            for_columns(b, x, ints, list)?
        }
    };
    Ok(vec![ops::map(b, &[x, fill], |k, v| {
        let is_missing = match dtype.is_float() {
            true if float.is_nan() => v[0].is_nan(),
            true => v[0].eq(float),
            false => v[0].cast(DType::I64).eq(k.int(DType::I64, int.into())),
        };
        is_missing.select(v[1].cast(dtype), v[0])
    })?])
}

pub(super) fn binarize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, threshold) = (n.input(0)?, n.float("threshold", 0.0)?);
    let dtype = Takes::Numbers.check(b, &[x])?;
    Ok(vec![ops::map(b, &[x], |_, x| x[0].cast(DType::F64).gt(threshold).cast(dtype))?])
}

pub(super) fn normalize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let norms = [("MAX", ReduceKind::Max), ("L1", ReduceKind::L1), ("L2", ReduceKind::L2)];
    let x = ops::cast(b, n.input(0)?, DType::F32)?;
    dims_of_ranks(b, x, 1..=2)?;
    let norm = ops::reduce(b, n.choice("norm", &norms)?, x, &[-1], true)?;
    Ok(vec![ops::map(b, &[x, norm], |_, v| v[1].eq(0).select(v[0], v[0] / v[1]))?])
}

/// Picks columns. A vector counts as one row.
pub(super) fn extract(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, columns] = n.inputs()?;
    let x = if dims_of_ranks(b, x, 1..)?.len() == 1 { ops::unsqueeze(b, x, &[0])? } else { x };
    let count = b.tensor(columns)?.elements();
    let columns = b.reshape(columns, &[count])?;
    let columns = ops::non_negative_indices(b, columns)?;
    Ok(vec![ops::gather(b, x, columns, b.rank(x)? - 1)?])
}

/// Joins the inputs' rows, each cut or filled with zeros to its stated width.
pub(super) fn join(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (inputs, widths): (_, Vec<usize>) = (n.inputs_from(0)?, n.required("inputdimensions")?);
    entries(b, "inputdimensions", &widths, inputs.len())?;
    let mut pieces = Vec::new();
    for (x, width) in inputs.into_iter().zip(widths) {
        let x = float_samples(b, x)?;
        pieces.push(b.compute(&[b.dims(x)?[0], width.into()], |k, i| k.load_or_zero(x, i))?);
    }
    Ok(vec![ops::concat(b, &pieces, 1)?])
}
