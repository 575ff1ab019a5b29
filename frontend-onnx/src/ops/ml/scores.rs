//! From a model's raw scores to its outputs: probabilities and labels.

use std::f64::consts::{PI, SQRT_2};

use tensmith_ir::{Builder, DType, Result, Scalar, Strings, Tensor, Value};
use tensmith_ops::{self as ops, ReduceKind};

use crate::node::Node;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax of the scores that are not zero.
    SoftmaxZero,
    Probit,
}

/// In the order of the numbers that `TreeEnsemble` has for them.
pub(super) const TRANSFORMS: [(&str, Transform); 5] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
    ("PROBIT", Transform::Probit),
];

/// What a classifier's only score says of the second of two classes.
#[derive(Clone, Copy)]
pub(super) enum Single {
    Probability,
    /// Positive for the second class, and negative for the first.
    Margin,
}

impl Transform {
    pub fn of(n: &Node<'_>) -> Result<Self> {
        n.choice("post_transform", &TRANSFORMS)
    }

    /// Applies it to `[rows, targets]`. onnxruntime gives a single target nothing but the probit.
    pub fn apply(self, b: &mut Builder, scores: Value) -> Result<Value> {
        match self {
            Self::Probit => ops::map_wide(b, &[scores], |_, p| probit(p[0])),
            _ if b.dims(scores)?[1] == 1.into() => Ok(scores),
            Self::None => Ok(scores),
            Self::Softmax => b.op(ops::Softmax { axis: 1 }, &[scores]),
            Self::Logistic => b.op(ops::Sigmoid, &[scores]),
            Self::SoftmaxZero => {
                let largest = ops::reduce(b, ReduceKind::Max, scores, &[1], true)?;
                let weights = ops::map_wide(b, &[scores, largest], |_, v| {
                    v[0].abs().le(1e-7).select(v[0].like(0), (v[0] - v[1]).exp())
                })?;
                let sum = ops::reduce(b, ReduceKind::Sum, weights, &[1], true)?;
                b.op(ops::Div, &[weights, sum])
            }
        }
    }

    /// Both classes' outputs, from one score `[rows, 1]`. Before the logistic function it is a margin.
    pub fn apply_to_pair(self, b: &mut Builder, score: Value, single: Single) -> Result<Value> {
        let first = ops::map(b, &[score], |_, score| match (self, single) {
            (Self::Logistic, _) | (_, Single::Margin) => -score[0],
            (_, Single::Probability) => 1.0 - score[0],
        })?;
        let pair = ops::concat(b, &[first, score], 1)?;
        if matches!(self, Self::Logistic | Self::Probit) { self.apply(b, pair) } else { Ok(pair) }
    }
}

/// The normal quantile by Winitzki's formula, as ONNX's reference and onnxruntime have it.
fn probit(p: Scalar<'_>) -> Scalar<'_> {
    const A: f64 = 0.147;
    let x = p * 2.0 - 1.0;
    let log = ((1.0 - x) * (1.0 + x)).log();
    let middle = log * 0.5 + 2.0 / (PI * A);
    let size = ((middle * middle - log / A).sqrt() - middle).max(0).sqrt() * SQRT_2;
    x.lt(0).select(-size, size)
}

/// The labels of classes, as a node's attributes list them.
pub(super) enum ListedLabels {
    Integers(Vec<i64>),
    Strings(Strings),
}

impl ListedLabels {
    /// `ints` is the attribute that holds them if they are integers.
    pub fn of(b: &Builder, n: &Node<'_>, ints: &str) -> Result<Self> {
        let ints = n.get::<Vec<i64>>(ints)?.filter(|ints| !ints.is_empty());
        let texts = n.get::<Strings>("classlabels_strings")?.filter(|texts| !texts.is_empty());
        match (ints, texts) {
            (Some(ints), None) => Ok(Self::Integers(ints)),
            (None, Some(texts)) => Ok(Self::Strings(texts)),
            _ => Err(b.invalid("it must have labels, either integers or strings")),
        }
    }
}

/// A classifier's classes.
pub(super) struct Labels {
    list: Value,
    pub count: usize,
}

impl Labels {
    /// `ints` is the attribute that holds them if they are integers.
    pub fn of(b: &mut Builder, n: &Node<'_>, ints: &str) -> Result<Self> {
        let (count, list) = match ListedLabels::of(b, n, ints)? {
            ListedLabels::Integers(ints) => {
                (ints.len(), b.constant(Tensor::from_vec(&[ints.len()], ints)?)?)
            }
            ListedLabels::Strings(texts) => (texts.len(), b.constant_strings(&texts)?),
        };
        Ok(Self { list, count })
    }

    /// The labels at these positions.
    pub fn at(&self, b: &mut Builder, positions: Value) -> Result<Value> {
        match ops::strings::are_strings(b, self.list) {
            true => ops::strings::take(b, self.list, positions),
            false => ops::gather(b, self.list, positions, 0),
        }
    }

    /// The label of each row's first best score.
    pub fn best(&self, b: &mut Builder, scores: Value) -> Result<Value> {
        let positions = first_best(b, scores)?;
        self.at(b, positions)
    }
}

/// The position of each row's first best score. A NaN wins only if it comes first, since no later
/// score compares as greater.
fn first_best(b: &mut Builder, scores: Value) -> Result<Value> {
    let ranked = b.compute(&b.dims(scores)?, |k, i| {
        let score = k.load(scores, i);
        let loses = score.is_nan() & k.condition(i[1].greater(0));
        loses.select(score.like(f64::NEG_INFINITY), score)
    })?;
    b.op(ops::ArgMax { axis: 1, keep_dims: false, last: false }, &[ranked])
}

/// For `[rows, 1]`, 1 where the score is above `threshold` and else 0, as `i64[rows]`.
pub(super) fn is_above(b: &mut Builder, score: Value, threshold: f64) -> Result<Value> {
    let score = ops::pick(b, score, 1, 0)?;
    ops::map(b, &[score], |_, score| score[0].gt(threshold).cast(DType::I64))
}
