//! Combining the rows that share an id.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};

use crate::check::Takes;
use crate::{ScatterNd, fill, map, narrow, unsqueeze};

/// **Unstable.** `count` rows, each of which combines `initial` with the slices of `x` that have
/// its id.
///
/// The dims of `ids` are the leading ones of `x`. A slice whose id is negative is dropped, and an
/// id of `count` or more is an error.
pub fn reduce_segments(
    b: &mut Builder,
    kind: Reduction,
    initial: f64,
    [x, ids]: [Value; 2],
    count: Expr,
) -> Result<Value> {
    Takes::Integers.check(b, &[ids])?;
    b.require(count.greater_eq(0), "there cannot be {} segments", &[count])?;
    let (dims, rank) = (b.dims(x)?, b.rank(ids)?);
    let slice =
        dims.get(rank..).ok_or_else(|| b.invalid("the ids have more axes than the data"))?;
    // One more row takes what is dropped.
    let rows = map(b, &[ids], |k, ids| {
        let (id, spare) = (ids[0].cast(DType::I64), k.index(count));
        id.lt(0).select(spare, id.checked(id.lt(spare), Fault::IndexOutOfRange))
    })?;
    let rows = unsqueeze(b, rows, &[rank])?;
    let start = fill(b, b.dtype(x)?, initial, &[&[count + 1], slice].concat())?;
    let totals = b.op(ScatterNd { combine: Some(kind) }, &[start, rows, x])?;
    narrow(b, totals, 0, 0, count)
}
