//! Sums, means, extremes and norms along axes.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op, word_enum};

use crate::check::{Takes, entries};
use crate::{Rows, axis_mask, cast, map, per, squeeze};

word_enum! {
    /// What a [`Reduce`] gives. With no elements, a sum is 0 and an extreme is the dtype's opposite one.
    pub enum ReduceKind {
        Sum = "sum",
        /// On integers it truncates.
        Mean = "mean",
        Product = "product",
        Max = "max",
        Min = "min",
        /// Whether any element is not zero, as a boolean.
        Any = "any",
        /// Whether no element is zero, as a boolean.
        All = "all",
        L1 = "l1",
        L2 = "l2",
        SumSquares = "sum_squares",
        LogSum = "log_sum",
        LogSumExp = "log_sum_exp",
    }
}

op! {
    /// Combines the elements along some axes.
    pub struct Reduce = "reduce" {
        /// How.
        kind: ReduceKind,
        /// For each axis, the condition that it is reduced.
        reduced: Vec<Expr>,
        /// Whether reduced axes stay, with size 1. They must if they are chosen at run time.
        keep_dims: bool,
    }
}

impl Op for Reduce {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        use ReduceKind::{
            All, Any, L1, L2, LogSum, LogSumExp, Max, Mean, Min, Product, SumSquares,
        };
        let [x] = arity(inputs)?;
        let (dims, kind) = (b.dims(x)?, self.kind);
        entries(b, "reduced", &self.reduced, dims.len())?;
        let reduced: Vec<Expr> = self.reduced.iter().map(|axis| axis.differs(0)).collect();
        if !self.keep_dims && reduced.iter().any(|axis| axis.as_const().is_none()) {
            return Err(b.invalid("axes that are chosen at run time need `keep_dims`"));
        }
        let rows = Rows::new(dims, reduced, self.keep_dims);
        let takes = if matches!(kind, Max | Min | Any | All) { Takes::Any } else { Takes::Numbers };
        let dtype = takes.check(b, &[x])?;
        let wide = match kind {
            Any | All => DType::Bool,
            Mean if dtype.is_int() => {
                if dtype.is_signed() {
                    DType::I64
                } else {
                    DType::U64
                }
            }
            L2 | LogSum | LogSumExp if dtype.is_int() => DType::F64,
            _ => compute_type(dtype),
        };
        let reduction = match kind {
            LogSumExp => return Ok(vec![log_sum_exp(b, &rows, x, wide)?]),
            Max | Any => Reduction::Max,
            Min | All => Reduction::Min,
            Product => Reduction::Product,
            _ => Reduction::Sum,
        };
        let total = rows.reduce(b, reduction, |k, i, _| {
            let element = k.load(x, i).cast(wide);
            match kind {
                L1 => element.abs(),
                L2 | SumSquares => element * element,
                _ => element,
            }
        })?;
        Ok(vec![map(b, &[total], |_, total| match kind {
            Any | All => total[0],
            Mean => per(total[0], rows.length()).cast(dtype),
            L2 => total[0].sqrt().cast(dtype),
            LogSum => total[0].log().cast(dtype),
            _ => total[0].cast(dtype),
        })?])
    }
}

fn log_sum_exp(b: &mut Builder, rows: &Rows, x: Value, wide: DType) -> Result<Value> {
    let largest = rows.reduce(b, Reduction::Max, |k, i, _| k.load(x, i).cast(wide))?;
    // Subtracting an infinity from itself would give NaN.
    let shift = map(b, &[largest], |_, v| v[0].abs().lt(f64::INFINITY).select(v[0], 0.0))?;
    let sum = rows.reduce(b, Reduction::Sum, |k, i, row| {
        (k.load(x, i).cast(wide) - k.load(shift, row)).exp()
    })?;
    let result = map(b, &[sum, shift], |_, v| v[0].log() + v[1])?;
    cast(b, result, b.dtype(x)?)
}

/// Reduces `x` along `axes`, which are read as by [`axis_mask`] and so may come from data.
pub fn reduce(
    b: &mut Builder,
    kind: ReduceKind,
    x: Value,
    axes: &[impl Into<Expr> + Copy],
    keep_dims: bool,
) -> Result<Value> {
    let reduced = axis_mask(b, axes, b.rank(x)?)?;
    if keep_dims || reduced.iter().all(|axis| axis.as_const().is_some()) {
        return b.op(Reduce { kind, reduced, keep_dims }, &[x]);
    }
    let kept = b.op(Reduce { kind, reduced, keep_dims: true }, &[x])?;
    squeeze(b, kept, axes)
}

/// Reduces every axis of `x` after the batch and the channels to size 1.
pub fn global_pool(b: &mut Builder, kind: ReduceKind, x: Value) -> Result<Value> {
    let rank = crate::check::dims_with_axis(b, x, 1)?.len();
    reduce(b, kind, x, &(2..rank).collect::<Vec<_>>(), true)
}
