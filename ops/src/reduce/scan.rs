//! Running sums, products and extremes.

use tensmith_ir::scalar::Inst;
use tensmith_ir::{Builder, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, call, dims_with_axis};
use crate::{cast, flip, replaced, widen};

op! {
    /// Combines each element with all those before it along an axis, in order.
    pub struct Scan = "scan" {
        /// How.
        kind: Reduction,
        /// The axis.
        axis: usize,
        /// Whether the element itself is left out.
        exclusive: bool,
        /// Whether to start from the end.
        reverse: bool,
    }
}

impl Op for Scan {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([x], Self { kind, axis, exclusive, reverse }) = (arity(inputs)?, self.clone());
        let is_extreme = matches!(kind, Reduction::Max | Reduction::Min);
        let dtype = if is_extreme { Takes::Any } else { Takes::Numbers }.check(b, inputs)?;
        let dims = dims_with_axis(b, x, axis)?;
        let flipped = if reverse { &[axis][..] } else { &[] };
        let mut terms = flip(b, x, flipped)?;
        if exclusive {
            terms = b.compute_unchecked(&dims, |k, i| {
                let has_previous = i[axis].greater(0);
                let previous = k.load_if(terms, &replaced(i, axis, i[axis] - 1), has_previous);
                k.condition(has_previous)
                    .select(previous, k.add(Inst::Const(kind.identity(dtype)), dtype))
            })?;
        }
        let terms = widen(b, terms)?;
        let name = format!("scan.{}", kind.word());
        let totals = call(b, &name, &[terms], &[axis.into()], b.ty(terms).clone())?;
        let totals = cast(b, totals, dtype)?;
        Ok(vec![flip(b, totals, flipped)?])
    }
}

/// For each element of `x`, the last position along `axis`, up to its own, that holds the extreme so
/// far. `extremes` is the forward, inclusive [`Scan`] of `x` by maximum or minimum.
#[doc(hidden)]
pub fn running_extreme_positions(
    b: &mut Builder,
    x: Value,
    extremes: Value,
    axis: usize,
) -> Result<Value> {
    let dims = dims_with_axis(b, x, axis)?;
    crate::check::same_dims(b, "the dims of a tensor and its scan", &dims, &b.dims(extremes)?)?;
    let records = b.compute_unchecked(&dims, |k, i| {
        let element = k.load(x, i);
        (element.eq(k.load(extremes, i)) | element.is_nan()).select(k.index(i[axis]), 0)
    })?;
    b.op(Scan { kind: Reduction::Max, axis, exclusive: false, reverse: false }, &[records])
}
