//! Bags of embeddings.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;

use super::image::numbered;
use super::scatter::{Combine, scatter, spread};
use super::{Row, flat, one};
use crate::node::Node;

pub(super) const ROWS: &[Row] =
    &[one("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag)];

/// Only the first result, the bags. The others serve the gradient.
fn embedding_bag(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [table, indices, offsets] = n.first()?;
    let how = numbered(
        n,
        "mode",
        [Combine::By(Reduction::Sum), Combine::Mean, Combine::By(Reduction::Max)],
    )?;
    let (dims, starts) = (dims_of_ranks(b, table, 2..=2)?, dims_of_ranks(b, offsets, 1..=1)?[0]);
    if b.rank(indices)? != 1 {
        return Err(Error::invalid("its indices must be a vector"));
    }
    let bags = starts - n.get::<bool>("include_last_offset")?;
    let padding = match n.get::<Option<Expr>>("padding_idx")? {
        // The public operator counts from the end; for the inner ones, -1 means none.
        Some(row) if n.name == "embedding_bag" => row + dims[0] * row.less(0),
        row => row.unwrap_or((-1).into()),
    };
    let indices = ops::non_negative_indices(b, indices)?;
    let mut rows = ops::gather(b, table, indices, 0)?;
    if let Some(weights) = n.get("per_sample_weights")? {
        let column = flat(b, weights).and_then(|weights| ops::unsqueeze(b, weights, &[1]))?;
        rows = b.op(ops::Mul, &[rows, column])?;
    }
    let inputs = [ops::cast(b, offsets, DType::I64)?, ops::iota(b, b.dims(indices)?[0])?];
    let begun = b.op(ops::SearchSorted { right: true }, &inputs)?;
    // Padding, and whatever lies outside the bags, goes into one more bag, which is dropped.
    let bag = ops::map(b, &[begun, indices], |k, v| {
        (v[0].gt(0) & v[1].cast(DType::I64).ne(k.index(padding))).select(v[0] - 1, k.index(bags))
    })?;
    let zeros = ops::fill(b, b.dtype(table)?, 0.0, &[bags + 1, dims[1]])?;
    let inputs = spread(b, [zeros, bag, rows], 0)?;
    scatter(b, inputs, 0, how, false).and_then(|all| ops::narrow(b, all, 0, 0, bags))
}
