//! Sums of products in Einstein's notation, as a series of contractions of two tensors.

use std::collections::BTreeMap;

use tensmith_ir::{Builder, Error, Expr, Reduction, Result, Value};

use crate::check::{Takes, same_size};
use crate::{Broadcast, broadcast_dims, cast, widen};

/// The most operands of one equation.
const MAX_OPERANDS: usize = 64;

/// What a dynamic dim is taken to be when contractions are put in order.
const TYPICAL_DIM: f64 = 64.0;

/// The name of an axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One that `...` stands for, counted back from -1 at its end.
    Elided(isize),
    Letter(char),
}

struct Operand {
    value: Value,
    labels: Vec<Label>,
}

type Sizes = BTreeMap<Label, Expr>;

/// NumPy's `einsum`. Dims of 1 broadcast between operands, and any axis that the result lacks is
/// summed, even one under `...`.
pub fn einsum(b: &mut Builder, equation: &str, inputs: &[Value]) -> Result<Value> {
    let dtype = Takes::Numbers.check(b, inputs)?;
    if inputs.len() > MAX_OPERANDS {
        let cause = format!("an equation has more than {MAX_OPERANDS} operands");
        return Err(Error::limit(cause).at(b.source()));
    }
    let ranks = inputs.iter().map(|&input| b.rank(input)).collect::<Result<Vec<_>>>()?;
    let (terms, output) = parse(equation, &ranks)
        .map_err(|cause| b.invalid(format!("in the equation {equation:?}, {cause}")))?;
    let mut operands = Vec::new();
    for (&input, labels) in inputs.iter().zip(terms) {
        operands.push(Operand { value: widen(b, input)?, labels });
    }
    let sizes = label_sizes(b, &operands)?;
    // An axis that only one operand has is summed before it can multiply the work.
    for n in (0..operands.len()).filter(|_| inputs.len() > 1) {
        let kept = still_needed(&operands, &[n], &output);
        if operands[n].labels.iter().any(|label| !kept.contains(label)) {
            operands[n] = contract(b, &sizes, &operands[n..=n], kept)?;
        }
    }
    while operands.len() > 2 {
        let kept = |other: usize| still_needed(&operands, &[0, other], &output);
        let size = |label: &Label| sizes[label].as_const().map_or(TYPICAL_DIM, |size| size as f64);
        let elements = |&other: &usize| kept(other).iter().map(size).product::<f64>();
        let best = (1..operands.len()).min_by(|x, y| elements(x).total_cmp(&elements(y)));
        let (other, kept) = best.map_or((1, Vec::new()), |other| (other, kept(other)));
        let second = operands.remove(other);
        let pair = [operands.remove(0), second];
        operands.insert(0, contract(b, &sizes, &pair, kept)?);
    }
    let result = contract(b, &sizes, &operands, output)?;
    cast(b, result.value, dtype)
}

/// If a valid equation of one operand sums nothing, the axis of the result that each axis goes to.
#[doc(hidden)]
pub fn einsum_places(equation: &str, rank: usize) -> Option<Vec<usize>> {
    let (terms, output) = parse(equation, &[rank]).ok()?;
    terms[0].iter().map(|label| output.iter().position(|kept| kept == label)).collect()
}

/// The labels of each operand and of the result.
fn parse(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>), String> {
    let equation: String = equation.split_whitespace().collect();
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(l, r)| (l, Some(r)));
    let count = left.split(',').count();
    if count != ranks.len() {
        return Err(format!("there are {count} terms for {} operands", ranks.len()));
    }
    let (mut terms, mut widest) = (Vec::new(), 0);
    for (text, &rank) in left.split(',').zip(ranks) {
        let elided = rank.saturating_sub(labels(text, 0)?.len());
        let term = labels(text, elided)?;
        if term.len() != rank {
            return Err(format!("the term {text:?} does not fit an operand of rank {rank}"));
        }
        widest = widest.max(elided);
        terms.push(term);
    }
    let mut uses = BTreeMap::<Label, usize>::new();
    terms.iter().flatten().for_each(|&label| *uses.entry(label).or_default() += 1);
    let Some(right) = right else {
        uses.retain(|label, uses| matches!(label, Label::Elided(_)) || *uses == 1);
        return Ok((terms, uses.into_keys().collect()));
    };
    let output = labels(right, widest)?;
    if !output.iter().all(|label| uses.remove(label).is_some()) {
        return Err("the result repeats a letter, or has one that no operand has".to_owned());
    }
    Ok((terms, output))
}

/// The labels of a term, in which `...` stands for `elided` axes.
fn labels(term: &str, elided: usize) -> Result<Vec<Label>, String> {
    let (before, elided, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, elided, after));
    if !before.chars().chain(after.chars()).all(|c| c.is_ascii_alphabetic()) {
        return Err(format!("the term {term:?} must be letters, with `...` at most once"));
    }
    let middle = (-(elided as isize)..0).map(Label::Elided);
    let [before, after] = [before, after].map(|letters| letters.chars().map(Label::Letter));
    Ok(before.chain(middle).chain(after).collect())
}

fn label_sizes(b: &mut Builder, operands: &[Operand]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for operand in operands {
        let mut own = Sizes::new();
        for (&label, dim) in operand.labels.iter().zip(b.dims(operand.value)?) {
            same_size(b, "the dims of a diagonal", *own.entry(label).or_insert(dim), dim)?;
            let size = sizes.entry(label).or_insert(dim);
            *size = broadcast_dims(b, &[*size], &[dim])?[0];
        }
    }
    Ok(sizes)
}

/// The labels of the `chosen` operands that another operand or the result has.
fn still_needed(operands: &[Operand], chosen: &[usize], output: &[Label]) -> Vec<Label> {
    let others = (0..operands.len()).filter(|n| !chosen.contains(n));
    let needed: Vec<&Label> = others.flat_map(|n| &operands[n].labels).chain(output).collect();
    let own = distinct(chosen.iter().map(|&n| &operands[n]));
    own.into_iter().filter(|label| needed.contains(&label)).collect()
}

fn distinct<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Vec<Label> {
    let mut seen = Vec::new();
    for &label in operands.into_iter().flat_map(|operand| &operand.labels) {
        if !seen.contains(&label) {
            seen.push(label);
        }
    }
    seen
}

/// The product of one or two operands, summed over the labels that are not `kept`.
fn contract(
    b: &mut Builder,
    sizes: &Sizes,
    operands: &[Operand],
    kept: Vec<Label>,
) -> Result<Operand> {
    let mut summed = distinct(operands);
    summed.retain(|label| !kept.contains(label));
    let dims = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Vec<_>>();
    let stretch = |x: &Operand| Ok(Broadcast::within(b, &b.dims(x.value)?, &dims(&x.labels)));
    let stretches = operands.iter().map(stretch).collect::<Result<Vec<_>>>()?;
    let value = b.reduce_unchecked(Reduction::Sum, &dims(&kept), &dims(&summed), |k, i, r| {
        let axes: BTreeMap<&Label, &Expr> =
            kept.iter().zip(i).chain(summed.iter().zip(r)).collect();
        let load = |n: usize| {
            let index: Vec<Expr> = operands[n].labels.iter().map(|label| *axes[label]).collect();
            k.load(operands[n].value, &stretches[n].index(&index))
        };
        (1..operands.len()).fold(load(0), |product, n| product * load(n))
    })?;
    Ok(Operand { value, labels: kept })
}
