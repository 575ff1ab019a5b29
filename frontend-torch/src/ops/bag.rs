//! Bags of embeddings.

use tensmith_ir::{Builder, Error, Expr, Reduction, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;

use super::image::numbered;
use super::scatter::Combine;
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
    let bags = ops::Bags::new(b, [indices, offsets], bags, padding)?;
    let weights = n
        .get::<Option<Value>>("per_sample_weights")?
        .map(|weights| flat(b, weights))
        .transpose()?;
    let kind = if let Combine::By(kind) = how { kind } else { Reduction::Sum };
    let (totals, dtype) = (bags.reduce(b, kind, table, weights)?, b.dtype(table)?);
    if matches!(how, Combine::By(Reduction::Sum)) {
        return ops::cast(b, totals, dtype);
    }
    let sizes = bags.sizes(b).and_then(|sizes| ops::unsqueeze(b, sizes, &[1]))?;
    ops::map(b, &[totals, sizes], |_, v| {
        let result = if kind == Reduction::Sum { v[0] / v[1].cast(v[0].dtype()) } else { v[0] };
        v[1].gt(0).select(result, 0).cast(dtype)
    })
}
