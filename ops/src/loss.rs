//! The loss of a classifier.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{
    Builder, DType, Expr, Op, Reduction, Result, Scalar, Scope, Value, op, word_enum,
};

use crate::check::{Takes, dims_with_axis, same_dims};
use crate::{cast, inserted, map, removed};

word_enum! {
    /// How the losses of the samples are combined.
    pub enum LossReduction {
        /// They are not.
        None = "none",
        Sum = "sum",
        /// Their sum over the sum of their weights.
        Mean = "mean",
    }
}

op! {
    /// Minus the weighted log-probability of each sample's class. The inputs are log-probabilities
    /// `[n, classes, rest..]`, classes `[n, rest..]` and perhaps weights `[classes]`.
    pub struct NegativeLogLikelihood = "negative_log_likelihood" {
        /// How the losses are combined.
        reduction: LossReduction,
        /// The class, perhaps out of range, whose samples have no loss and no weight.
        ignored: Option<i64>,
    }
}

impl Op for NegativeLogLikelihood {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (&[x, targets] | &[x, targets, _]) = inputs else {
            return Err(b.invalid(format!("expected 2 or 3 inputs, found {}", inputs.len())));
        };
        let weights = inputs.get(2).copied();
        let dtype = Takes::Floats.check(b, &[x, weights.unwrap_or(x)])?;
        Takes::Integers.check(b, &[targets])?;
        let dims = dims_with_axis(b, x, 1)?;
        let (samples, classes) = (removed(&dims, 1), dims[1]);
        same_dims(b, "the dims of the targets and the samples", &b.dims(targets)?, &samples)?;
        if let Some(weights) = weights {
            same_dims(b, "the dims of the weights and the classes", &b.dims(weights)?, &[classes])?;
        }
        let targets = Targets { targets, classes, weights, ignored: self.ignored, dtype };
        let losses = b.compute_unchecked(&samples, |k, i| {
            let (counts, class, weight) = targets.at(k, i);
            counts.select(-k.load(x, &inserted(i, 1, class)).widen() * weight, 0.0)
        })?;
        if self.reduction == LossReduction::None {
            return Ok(vec![cast(b, losses, dtype)?]);
        }
        let mut total =
            b.reduce_unchecked(Reduction::Sum, &[], &samples, |k, _, r| k.load(losses, r))?;
        if self.reduction == LossReduction::Mean {
            let weight = b.reduce_unchecked(Reduction::Sum, &[], &samples, |k, _, r| {
                let (counts, _, weight) = targets.at(k, r);
                counts.select(weight, 0.0)
            })?;
            total = map(b, &[total, weight], |_, v| v[0] / v[1])?;
        }
        Ok(vec![cast(b, total, dtype)?])
    }
}

struct Targets {
    targets: Value,
    classes: Expr,
    weights: Option<Value>,
    ignored: Option<i64>,
    dtype: DType,
}

impl Targets {
    /// Whether a sample counts, its class and that class's weight.
    fn at<'s>(&self, k: &'s Scope<'s>, sample: &[Expr]) -> (Scalar<'s>, Expr, Scalar<'s>) {
        let target = k.load(self.targets, sample).cast(DType::I64);
        let counts = self.ignored.map_or(k.condition(true.into()), |ignored| target.ne(ignored));
        let class = k.checked_index(counts.select(target, 0), self.classes);
        let one = k.constant(compute_type(self.dtype), 1.0);
        (counts, class, self.weights.map_or(one, |weights| k.load(weights, &[class]).widen()))
    }
}
