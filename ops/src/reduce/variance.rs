//! Variance, in two passes: the mean, and then the distances from it.

use tensmith_ir::{Builder, Op, Result, Value, arity, op};

use crate::check::Takes;
use crate::{Rows, map, per};

op! {
    /// The sum of squared distances from the mean, over `max(count - correction, 0)`.
    pub struct Variance = "variance" {
        /// The reduced axes.
        axes: Vec<usize>,
        /// Whether they stay, with size 1.
        keep_dims: bool,
        /// 0 for a population, and 1 for a sample.
        correction: f64,
    }
}

impl Op for Variance {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let rows = Rows::along(b, x, &self.axes, self.keep_dims)?;
        let mean = rows.mean(b, x)?;
        let squares = rows.squares(b, x, Some(mean))?;
        Ok(vec![map(b, &[squares], |k, v| {
            let count = k.index(rows.length()).cast(v[0].dtype());
            (v[0] / (count - self.correction).max(0)).cast(dtype)
        })?])
    }
}

/// **Unstable.** The mean and the population variance of `x` along `axes`, both widened.
pub fn moments(
    b: &mut Builder,
    x: Value,
    axes: &[usize],
    keep_dims: bool,
) -> Result<(Value, Value)> {
    Takes::Floats.check(b, &[x])?;
    let rows = Rows::along(b, x, axes, keep_dims)?;
    let mean = rows.mean(b, x)?;
    let squares = rows.squares(b, x, Some(mean))?;
    Ok((mean, map(b, &[squares], |_, v| per(v[0], rows.length()))?))
}
