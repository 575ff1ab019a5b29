//! Pools over sliding windows and over whole images.

use std::sync::Arc;

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::lists::exprs;
use tensmith_ops::{self as ops, ReduceKind};

use super::window::{AutoPad, read_window};
use super::{Row, plain, row};
use crate::node::Node;

/// A pool with the node's window, and these attributes of its own.
macro_rules! pool {
    ($b:ident, $n:ident, $op:ident { $($own:tt)* }) => {{
        let window = read_window($b, $n, $n.input(0)?, None)?;
        ops::$op {
            // Pads that keep the size leave no partial window.
            ceil_mode: $n.get_or("ceil_mode", false)? && !AutoPad::read($n)?.is_same(),
            strides: exprs(&window.strides),
            dilations: exprs(&window.dilations),
            kernel: window.kernel,
            pads_before: window.before,
            pads_after: window.after,
            $($own)*
        }
    }};
}

pub(super) const ROWS: &[Row] = &[
    row("AveragePool", 1, |b, n| average_pool(b, n, None)),
    row("GlobalAveragePool", 1, |b, n| {
        Ok(vec![ops::global_pool(b, ReduceKind::Mean, n.input(0)?)?])
    }),
    row("GlobalLpPool", 1, global_lp_pool),
    row("GlobalMaxPool", 1, |b, n| Ok(vec![ops::global_pool(b, ReduceKind::Max, n.input(0)?)?])),
    row("LpPool", 1, |b, n| {
        let op = pool!(b, n, LpPool { p: exponent(n)? });
        plain(b, n, op)
    }),
    row("MaxPool", 1, max_pool),
];

pub(super) fn average_pool(
    b: &mut Builder,
    n: &Node<'_>,
    divisor: Option<i64>,
) -> Result<Vec<Value>> {
    let count_include_pad = n.get_or("count_include_pad", false)?;
    let op = pool!(b, n, AveragePool { count_include_pad, divisor });
    plain(b, n, op)
}

fn exponent(n: &Node<'_>) -> Result<f64> {
    if n.opset == 1 { n.float("p", 2.0) } else { Ok(n.get_or("p", 2_i64)? as f64) }
}

fn global_lp_pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, p) = (n.input(0)?, exponent(n)?);
    if p <= 0.0 {
        return Err(b.invalid(format!("\"p\" must be positive, but is {p}")));
    }
    let powers = ops::map(b, &[x], |_, x| ops::power(x[0].widen().abs(), p))?;
    let (sum, dtype) = (ops::global_pool(b, ReduceKind::Sum, powers)?, b.dtype(x)?);
    Ok(vec![ops::map(b, &[sum], |_, sum| ops::power(sum[0], 1.0 / p).cast(dtype))?])
}

fn max_pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let is_column_major = n.get_or("storage_order", false)?;
    let op = pool!(b, n, MaxPool { with_indices: n.wants(1) });
    let mut results = b.apply(Arc::new(op), &[x])?;
    if let [_, indices] = &mut results[..] {
        *indices = ops::tensor_offsets(b, *indices, x, is_column_major)?;
    }
    Ok(results)
}
