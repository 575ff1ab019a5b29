//! The positions of extremes.

use tensmith_ir::{Builder, Op, Reduction, Result, Value, arity, op};

use crate::Rows;

macro_rules! arg_extreme {
    ($(#[$($doc:tt)*])* $op:ident = $name:literal, $extreme:ident) => {
        op! {
            $(#[$($doc)*])*
            pub struct $op = $name {
                /// The axis, which must not be empty.
                axis: usize,
                /// Whether it stays, with size 1.
                keep_dims: bool,
                /// Whether the last of several equal extremes is taken, or else the first.
                last: bool,
            }
        }

        impl Op for $op {
            fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
                let [x] = arity(inputs)?;
                let rows = Rows::along(b, x, &[self.axis], self.keep_dims)?;
                Ok(vec![position(b, &rows, x, Reduction::$extreme, self.axis, self.last)?])
            }
        }
    };
}

arg_extreme! {
    /// The position of the largest element along an axis, as an `i64`. NaN wins.
    ArgMax = "arg_max", Max
}

arg_extreme! {
    /// The position of the smallest element along an axis, as an `i64`. NaN wins.
    ArgMin = "arg_min", Min
}

fn position(
    b: &mut Builder,
    rows: &Rows,
    x: Value,
    extreme: Reduction,
    axis: usize,
    last: bool,
) -> Result<Value> {
    let has_no_rows = tensmith_ir::Expr::any(rows.outer_dims().iter().map(|dim| dim.equals(0)));
    b.require(rows.length().greater(0).or(has_no_rows), "an empty axis has no extreme", &[])?;
    let best = rows.reduce(b, extreme, |k, i, _| k.load(x, i).widen())?;
    let (tie, miss) =
        if last { (Reduction::Max, 0.into()) } else { (Reduction::Min, rows.length() - 1) };
    rows.reduce(b, tie, |k, i, row| {
        let element = k.load(x, i).widen();
        (element.eq(k.load(best, row)) | element.is_nan()).select(k.index(i[axis]), k.index(miss))
    })
}
