//! Normalisation by stored statistics.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_with_axis, same_dims};
use crate::map;

op! {
    /// On the inputs `x, scale, bias, mean, variance`: `(x - mean) * scale / sqrt(variance +
    /// epsilon) + bias`. The last four have one element for each channel, of any float dtype.
    ///
    /// For a batch's own statistics, pass its [`moments`](crate::moments).
    pub struct BatchNorm = "batch_norm" {
        /// The axis of the channels.
        axis: usize,
        /// What is added to the variance.
        epsilon: f64,
    }
}

impl Op for BatchNorm {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, scale, bias, mean, variance] = arity(inputs)?;
        let (dtype, dims) = (Takes::Floats.check(b, &[x])?, dims_with_axis(b, x, self.axis)?);
        let (wide, channel) = (compute_type(dtype), self.axis..self.axis + 1);
        for &parameter in &inputs[1..] {
            Takes::Floats.check(b, &[parameter])?;
            let what = "the dims of a parameter and the channels";
            same_dims(b, what, &b.dims(parameter)?, &dims[channel.clone()])?;
        }
        let factor = map(b, &[scale, variance], |_, v| {
            v[0].cast(wide) / (v[1].cast(wide) + self.epsilon).sqrt()
        })?;
        // Folding the mean into the bias would cancel digits where the mean is large.
        Ok(vec![b.compute_unchecked(&dims, |k, i| {
            let [mean, factor, bias] =
                [mean, factor, bias].map(|v| k.load(v, &i[channel.clone()]).cast(wide));
            ((k.load(x, i).widen() - mean) * factor + bias).cast(dtype)
        })?])
    }
}
