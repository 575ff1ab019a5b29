//! Linear algebra beyond the matrix product.

use tensmith_ops as ops;

use super::{Row, row};

pub(super) const ROWS: &[Row] = &[
    row("Det", 11, |b, n| Ok(vec![ops::determinant(b, n.input(0)?)?])),
    row("Einsum", 12, |b, n| {
        Ok(vec![ops::einsum(b, n.required("equation")?, &n.inputs_from(0)?)?])
    }),
];
