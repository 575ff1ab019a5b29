//! `merge-siblings`: multiplies a value once by the weights of several matrix products, such as
//! attention's three projections, laid side by side. Each product is then a slice of the result.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::{Expr, Function, Node, Region, Result, Tensor, Value, Visit};
use tensmith_ops::{Concat, MatMul};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::sources::joined_sources;
use crate::options::Options;
use crate::tuning::{Knob, Site};

/// A merged product loses its siblings' epilogues, which costs more than the launches that it
/// saves unless each takes fewer multiplications than this.
const MAX_MERGED_WORK: i64 = 4 << 20;

/// Each member is read at an offset of its own, and so by a kernel of its own.
const MAX_SIBLINGS: usize = 8;

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    let mut sets = Vec::new();
    collect(&flow, function.body(), &mut sets);
    let weight = |node: &Node| flow.tensor(node.inputs()[1]);
    sets.retain(|siblings: &Vec<&Node>| {
        let (left, right) =
            (flow.dims(siblings[0].inputs()[0]), flow.dims(siblings[0].inputs()[1]));
        let is_small = options.weights.is_none()
            && estimates.product(left.iter().chain(&right[1..])) <= MAX_MERGED_WORK;
        let site = Site::new("siblings", &[left, right], &source_of(siblings));
        options.tuning.choose(&site, Knob::MergeSiblings, &[0, 1], is_small.into()) == 1
    });
    if sets.is_empty() {
        return Ok(function.clone());
    }
    let members = sets
        .iter()
        .flat_map(|siblings| siblings.iter().map(move |node| (node.outputs()[0], siblings)));
    let siblings_of: FxHashMap<Value, &Vec<&Node>> = members.collect();
    function.rewrite(false, |rewriter, b, node| {
        let Some(siblings) = node.outputs().first().and_then(|output| siblings_of.get(output))
        else {
            return Ok(Visit::Keep);
        };
        if siblings[0].outputs() == node.outputs() {
            b.set_source(&source_of(siblings));
            let weights: Vec<&Tensor> = siblings.iter().filter_map(|node| weight(node)).collect();
            let parts = weights
                .iter()
                .map(|&weight| b.constant(weight.clone()))
                .collect::<Result<Vec<_>>>()?;
            let merged = b.op(Concat { axis: 1 }, &parts)?;
            let product = b.op(MatMul, &[rewriter.value(node.inputs()[0])?, merged])?;
            let mut start = 0;
            for (member, weight) in siblings.iter().zip(weights) {
                // A later member's own type may name these sizes by symbols that are not bound yet.
                let mut dims = b.dims(product)?;
                dims.pop();
                dims.push(weight.shape()[1].into());
                let slice = b.compute_unchecked(&dims, |k, i| {
                    let shifted = i
                        .iter()
                        .enumerate()
                        .map(|(n, &index)| if n + 1 == i.len() { index + start } else { index });
                    k.load(product, &shifted.collect::<Vec<Expr>>())
                })?;
                rewriter.set(member.outputs()[0], slice);
                start += weight.shape()[1];
            }
        }
        Ok(Visit::Drop)
    })
}

fn source_of(siblings: &[&Node]) -> String {
    joined_sources(siblings.iter().map(|node| node.source()))
}

/// The sets of two or more products, in one region, of one value and constant matrices.
fn collect<'f>(flow: &Dataflow<'f>, region: &'f Region, sets: &mut Vec<Vec<&'f Node>>) {
    let mut by_left: IndexMap<Value, Vec<&Node>> = IndexMap::new();
    for node in region.nodes() {
        node.regions().iter().for_each(|inner| collect(flow, inner, sets));
        if node.op::<MatMul>().is_some()
            && flow.tensor(node.inputs()[1]).is_some_and(|weight| weight.shape().len() == 2)
        {
            by_left.entry(node.inputs()[0]).or_default().push(node);
        }
    }
    let parts = by_left.values().flat_map(|siblings| siblings.chunks(MAX_SIBLINGS));
    sets.extend(parts.filter(|siblings| siblings.len() > 1).map(<[_]>::to_vec));
}
