//! Operators that make a tensor from their attributes and from sizes.

use tensmith_ir::{Builder, Error, Result, Tensor, Value};

use super::{Row, row};
use crate::node::{Node, Sparse};

pub(super) const ROWS: &[Row] =
    &[row("Constant", 1, constant), row("Identity", 1, |_, n| Ok(vec![n.input(0)?]))];

fn constant(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let floats = |shape: &[usize], values: &[f64]| {
        Tensor::from_vec(shape, values.iter().map(|&value| value as f32).collect())
    };
    let given = [
        n.get::<Tensor>("value")?.map(Ok),
        n.get("sparse_value")?.map(|Sparse(dense)| Ok(dense)),
        n.get("value_float")?.map(|value| floats(&[], &[value])),
        n.get::<Vec<f64>>("value_floats")?.map(|values| floats(&[values.len()], &values)),
        n.get::<i64>("value_int")?.map(|value| Tensor::from_slice(&[], &[value])),
        n.get::<Vec<i64>>("value_ints")?.map(|values| Tensor::from_vec(&[values.len()], values)),
    ];
    let mut given = given.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(tensor), None) => Ok(vec![b.constant(tensor?)?]),
        _ => Err(Error::invalid("it must have exactly one value, and that must be numeric")),
    }
}
