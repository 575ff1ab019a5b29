//! Pooling.

use std::sync::Arc;

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, batched, many};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    many("max_pool1d max_pool2d max_pool3d", |b, n| max_pool(b, n, false)),
    many("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", |b, n| {
        max_pool(b, n, true)
    }),
    many("avg_pool1d avg_pool2d avg_pool3d", |b, n| {
        let op = average_pool(n)?;
        batched(b, n.input()?, n.spatial_rank(), |b, x| {
            // The mean of integers is truncated.
            let dtype = b.dtype(x)?;
            let x = if dtype.is_float() { x } else { ops::cast(b, x, DType::F64)? };
            let means = b.op(op, &[x])?;
            Ok(vec![ops::cast(b, means, dtype)?])
        })
    }),
    many(
        "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
        |b, n| {
            let sizes: Vec<Expr> = n.get("output_size")?;
            batched(b, n.input()?, sizes.len(), |b, x| match sizes.iter().all(|size| size.is(1)) {
                true => Ok(vec![ops::global_pool(b, ReduceKind::Mean, x)?]),
                false => b.apply(Arc::new(ops::AdaptiveAveragePool { sizes }), &[x]),
            })
        },
    ),
    many("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", |b, n| {
        let op = ops::AdaptiveMaxPool { sizes: n.get("output_size")?, with_indices: true };
        batched(b, n.input()?, n.spatial_rank(), |b, x| b.apply(Arc::new(op), &[x]))
    }),
    many("max_unpool2d max_unpool3d", |b, n| {
        n.ignore(&["stride", "padding"]);
        let sizes: Vec<Expr> = n.get("output_size")?;
        batched(b, n.input()?, sizes.len(), |b, x| {
            let indices = b.reshape(n.get("indices")?, &b.dims(x)?)?;
            Ok(vec![ops::max_unpool(b, x, indices, &sizes)?])
        })
    }),
];

/// The kernel, the strides, the dilations and the pads.
fn window(n: &Node<'_, '_>) -> Result<[Vec<Expr>; 4]> {
    let rank = n.spatial_rank();
    let kernel = n.list("kernel_size", rank)?;
    let strides = if n.get::<Vec<Expr>>("stride")?.is_empty() {
        kernel.clone()
    } else {
        n.list("stride", rank)?
    };
    Ok([kernel, strides, n.get_or("dilation", vec![1.into(); rank])?, n.list("padding", rank)?])
}

fn max_pool(b: &mut Builder, n: &Node<'_, '_>, with_indices: bool) -> Result<Vec<Value>> {
    let ([kernel, strides, dilations, pads_before], ceil_mode) = (window(n)?, n.get("ceil_mode")?);
    let pads_after = pads_before.clone();
    let op = ops::MaxPool {
        kernel,
        strides,
        dilations,
        pads_before,
        pads_after,
        ceil_mode,
        with_indices,
    };
    batched(b, n.input()?, n.spatial_rank(), |b, x| b.apply(Arc::new(op), &[x]))
}

pub(super) fn average_pool(n: &Node<'_, '_>) -> Result<ops::AveragePool> {
    let [kernel, strides, dilations, pads] = window(n)?;
    Ok(ops::AveragePool {
        kernel,
        strides,
        dilations,
        pads_before: pads.clone(),
        pads_after: pads,
        ceil_mode: n.get("ceil_mode")?,
        count_include_pad: n.get("count_include_pad")?,
        divisor: n.get("divisor_override")?,
    })
}
