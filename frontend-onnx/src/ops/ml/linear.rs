//! Linear models.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops as ops;

use super::scores::{Labels, Single, Transform, is_above};
use super::{float_samples, matrix, table};
use crate::node::Node;

fn scores(b: &mut Builder, n: &Node<'_>, targets: usize) -> Result<Value> {
    let x = float_samples(b, n.input(0)?)?;
    let weights = matrix(b, "coefficients", targets, &n.required::<Vec<f64>>("coefficients")?)?;
    let bias = match &n.get_or("intercepts", Vec::<f64>::new())?[..] {
        // For a model without intercepts, skl2onnx writes one 0, however many targets there are.
        zeros if zeros.iter().all(|&intercept| intercept == 0.0) => None,
        intercepts => Some(table(b, "intercepts", DType::F32, &[targets], intercepts)?),
    };
    ops::linear(b, x, weights, bias)
}

pub(super) fn regressor(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let scores = scores(b, n, n.get_or("targets", 1)?)?;
    Ok(vec![Transform::of(n)?.apply(b, scores)?])
}

pub(super) fn classifier(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    // It says how the model was trained.
    n.ignore("multi_class");
    let (labels, transform) = (Labels::of(b, n, "classlabels_ints")?, Transform::of(n)?);
    let intercepts = n.get_or("intercepts", Vec::<f64>::new())?.len();
    if (intercepts, labels.count) == (1, 2) {
        let score = scores(b, n, 1)?;
        let class = is_above(b, score, 0.0)?;
        let outputs = transform.apply_to_pair(b, score, Single::Probability)?;
        return Ok(vec![labels.at(b, class)?, outputs]);
    }
    let scores = scores(b, n, labels.count)?;
    Ok(vec![labels.best(b, scores)?, transform.apply(b, scores)?])
}
