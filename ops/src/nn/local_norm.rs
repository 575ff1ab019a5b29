//! Division by a norm along one axis.

use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, dims_with_axis, positive};
use crate::{Rows, map, power, replaced};

op! {
    /// Divides by the `p`-norm along an axis. A row whose norm is 0 gives zeros.
    pub struct LpNormalize = "lp_normalize" {
        /// The axis.
        axis: usize,
        /// The exponent, which must be positive.
        p: f64,
    }
}

impl Op for LpNormalize {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        check_norm_exponent(b, self.p)?;
        let rows = Rows::along(b, x, &[self.axis], false)?;
        let sum =
            rows.reduce(b, Reduction::Sum, |k, i, _| power(k.load(x, i).widen().abs(), self.p))?;
        let norm = map(b, &[sum], |_, sum| {
            sum[0].ne(0).select(power(sum[0], 1.0 / self.p), f64::INFINITY)
        })?;
        Ok(vec![b.compute_unchecked(rows.dims(), |k, i| {
            (k.load(x, i).widen() / k.load(norm, &rows.row(i))).cast(dtype)
        })?])
    }
}

pub(crate) fn check_norm_exponent(b: &Builder, p: f64) -> Result<()> {
    if p > 0.0 && p.is_finite() {
        return Ok(());
    }
    Err(b.invalid(format!("a norm's exponent must be positive and finite, but is {p}")))
}

op! {
    /// Local response normalisation: `x / (bias + alpha * m) ^ beta`, where `m` is the mean square
    /// over a window of neighbouring channels, padded with zeros.
    pub struct Lrn = "lrn" {
        /// The axis of the channels.
        axis: usize,
        /// The window's size. It starts `(size - 1) / 2` channels back.
        size: usize,
        /// The formula's `alpha`.
        alpha: f64,
        /// The formula's `beta`.
        beta: f64,
        /// The formula's `bias`.
        bias: f64,
    }
}

/// A window up to this size keeps its constant length, which makes the better kernel.
const MAX_UNCLIPPED_WINDOW: usize = 64;

impl Op for Lrn {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (dtype, axis) = (Takes::Floats.check(b, inputs)?, self.axis);
        let (dims, size) = (dims_with_axis(b, x, axis)?, Expr::from(self.size));
        positive(b, "the window's size", &[size])?;
        // What reaches further than there are channels finds only zeros.
        let reach = |steps: Expr| match self.size {
            ..=MAX_UNCLIPPED_WINDOW => steps,
            _ => steps.minimum(dims[axis]),
        };
        let (back, ahead) = (reach((size - 1) / 2), reach(size / 2));
        let squares =
            b.reduce_unchecked(Reduction::Sum, &dims, &[back + 1 + ahead], |k, i, r| {
                let neighbour =
                    k.load_or_zero(x, &replaced(i, axis, i[axis] + r[0] - back)).widen();
                neighbour * neighbour
            })?;
        Ok(vec![map(b, &[x, squares], |_, v| {
            let level = v[1] * (self.alpha / self.size as f64) + self.bias;
            (v[0].widen() / power(level, self.beta)).cast(dtype)
        })?])
    }
}
