//! The losses of a classifier.

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::{self as ops, LossReduction};

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("NegativeLogLikelihoodLoss", 12, |b, n| {
        Ok(vec![loss(b, n, n.input(0)?, n.optional_input(2))?])
    }),
    row("SoftmaxCrossEntropyLoss", 12, cross_entropy),
];

fn loss(b: &mut Builder, n: &Node<'_>, logs: Value, weights: Option<Value>) -> Result<Value> {
    let reductions =
        [("mean", LossReduction::Mean), ("sum", LossReduction::Sum), ("none", LossReduction::None)];
    let (reduction, ignored) = (n.choice("reduction", &reductions)?, n.get("ignore_index")?);
    let inputs: Vec<Value> = [logs, n.input(1)?].into_iter().chain(weights).collect();
    b.op(ops::NegativeLogLikelihood { reduction, ignored }, &inputs)
}

fn cross_entropy(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let dtype = b.dtype(n.input(0)?)?;
    let scores = ops::widen(b, n.input(0)?)?;
    let weights = n.optional_input(2).map(|weights| ops::widen(b, weights)).transpose()?;
    let logs = b.op(ops::LogSoftmax { axis: 1 }, &[scores])?;
    let loss = loss(b, n, logs, weights)?;
    Ok(vec![ops::cast(b, loss, dtype)?, ops::cast(b, logs, dtype)?])
}
