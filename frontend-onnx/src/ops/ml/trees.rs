//! Tree ensembles.

use tensmith_ir::{Builder, DType, Result, Scalar, Value};
use tensmith_ops as ops;
use tensmith_ops::trees::{Forest, Tally};

use super::forest::{self, numbers};
use super::scores::{Labels, Single, TRANSFORMS, Transform, is_above};
use super::{samples, table};
use crate::node::Node;

const TALLIES: [(&str, Tally); 4] =
    [("SUM", Tally::Sum), ("AVERAGE", Tally::Mean), ("MIN", Tally::Min), ("MAX", Tally::Max)];

/// The trees' totals for the node's input.
fn tally(b: &mut Builder, n: &Node<'_>, forest: &Forest, tally: Tally) -> Result<Value> {
    let x = samples(b, n.input(0)?)?;
    forest.tally(b, x, tally)
}

/// The totals plus their base values, if there are any, in `dtype`.
fn scores(b: &mut Builder, totals: Value, bases: &[f64], dtype: DType) -> Result<Value> {
    let count = if bases.is_empty() { None } else { b.dims(totals)?[1].as_const() };
    let bases = match count {
        Some(count) => table(b, "base_values", DType::F64, &[count as usize], bases)?,
        None => b.number(DType::F64, 0.0)?,
    };
    ops::map(b, &[totals, bases], |_, v| has_votes(v[0]).select(v[0] + v[1], v[1]).cast(dtype))
}

fn has_votes(total: Scalar<'_>) -> Scalar<'_> {
    total.bitcast(DType::I64).ne(i64::MIN)
}

pub(super) fn ensemble(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let tallies = [Tally::Mean, Tally::Sum, Tally::Min, Tally::Max];
    let kind = tallies.get(n.get_or::<usize>("aggregate_function", 1)?);
    let transform = TRANSFORMS.get(n.get_or::<usize>("post_transform", 0)?);
    let (Some(&kind), Some(&(_, transform))) = (kind, transform) else {
        return Err(b.invalid("`aggregate_function` must be below 4, and `post_transform` below 5"));
    };
    let dtype = ops::check::Takes::Floats.check(b, &[n.input(0)?])?;
    let totals = tally(b, n, &forest::listed(b, n)?, kind)?;
    let scores = scores(b, totals, &[], dtype)?;
    Ok(vec![transform.apply(b, scores)?])
}

pub(super) fn regressor(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let forest = forest::named(b, n, "target", n.required("n_targets")?)?;
    let totals = tally(b, n, &forest, n.choice("aggregate_function", &TALLIES)?)?;
    let scores = scores(b, totals, &numbers(n, "base_values")?, DType::F32)?;
    Ok(vec![Transform::of(n)?.apply(b, scores)?])
}

pub(super) fn classifier(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (labels, transform) = (Labels::of(b, n, "classlabels_int64s")?, Transform::of(n)?);
    let (mut forest, bases) =
        (forest::named(b, n, "class", labels.count)?, numbers(n, "base_values")?);

    if labels.count == 2 && forest.votes.iter().all(|vote| vote.0 == 0) {
        // Converters write the second class's score alone, as votes for the first.
        if bases.len() > 1 {
            let cause = "it has two base values, but votes for the first class alone";
            return Err(b.invalid(cause).with_remedy("keep only one, if they are the second's"));
        }
        let is_probability =
            transform != Transform::Logistic && forest.votes.iter().all(|vote| vote.1 >= 0.0);
        let (single, threshold) =
            if is_probability { (Single::Probability, 0.5) } else { (Single::Margin, 0.0) };
        forest.targets = 1;
        let totals = tally(b, n, &forest, Tally::Sum)?;
        let score = scores(b, totals, &bases, DType::F32)?;
        let class = is_above(b, score, threshold)?;
        return Ok(vec![labels.at(b, class)?, transform.apply_to_pair(b, score, single)?]);
    }
    let totals = tally(b, n, &forest, Tally::Sum)?;
    let scores = scores(b, totals, &bases, DType::F32)?;
    // Among many classes, one with no vote and no base value has a score of 0 but cannot win.
    let ranked =
        ops::map(b, &[totals, scores], |_, v| match bases.is_empty() && labels.count > 2 {
            true => has_votes(v[0]).select(v[1], f64::NEG_INFINITY),
            false => v[1],
        })?;
    Ok(vec![labels.best(b, ranked)?, transform.apply(b, scores)?])
}
