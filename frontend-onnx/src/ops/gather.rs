//! Operators that read at positions which come from data.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, axis_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Gather", 1, |b, n| {
        let [x, indices] = n.inputs()?;
        Ok(vec![ops::gather(b, x, indices, axis_of(b, n, x, 0)?)?])
    }),
    row("GatherElements", 11, |b, n| {
        let op = ops::GatherElements { axis: axis_of(b, n, n.input(0)?, 0)? };
        Ok(vec![b.op(op, &n.inputs::<2>()?)?])
    }),
    row("GatherND", 11, |b, n| {
        let op = ops::GatherNd { batch_dims: n.get_or("batch_dims", 0)? };
        Ok(vec![b.op(op, &n.inputs::<2>()?)?])
    }),
    row("ReverseSequence", 10, reverse_sequence),
];

fn reverse_sequence(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, lengths] = n.inputs()?;
    let dims = b.dims(x)?;
    let batch = ops::normalize_axis(b, n.get_or("batch_axis", 1)?, dims.len())?;
    let time = ops::normalize_axis(b, n.get_or("time_axis", 0)?, dims.len())?;
    if batch == time {
        return Err(b.invalid("the batch axis and the time axis must differ"));
    }
    let lengths = b.reshape(lengths, &[dims[batch]])?;
    Ok(vec![b.compute_unchecked(&dims, |k, i| {
        let length = k.checked_index(k.load(lengths, &[i[batch]]), dims[time] + 1);
        let mut at: Vec<Expr> = i.to_vec();
        at[time] = i[time].less(length).select(length - 1 - i[time], i[time]);
        k.load(x, &at)
    })?])
}
