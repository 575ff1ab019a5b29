//! `split-reductions`: reduces rows first and their results after, where a long reduction has too
//! few results for threads to share. The rows can then also be reduced where they are produced.

use tensmith_ir::{Compute, Expr, Function, NodeKind, Result, Sym, Visit, symbols};

use crate::analysis::estimates::Estimates;
use crate::options::Options;
use tensmith_ir::axes::lookup;

/// With this many results, the threads have enough to share.
const ENOUGH_RESULTS: i64 = 4;

/// A shorter reduction is not worth a second step.
const MIN_TERMS: i64 = 16 << 10;

/// A shorter row spends its time combining lanes.
const MIN_ROW: i64 = 128;

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let estimates = Estimates::new(function, options);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let (dims, extents) = (compute.dims(), compute.reduced_extents());
        let is_long = !compute.is_packed()
            && estimates.product(dims) < ENOUGH_RESULTS
            && estimates.product(extents) >= MIN_TERMS;
        let cut =
            (1..extents.len()).rev().find(|&cut| estimates.product(&extents[cut..]) >= MIN_ROW);
        let cut =
            cut.filter(|&cut| is_long && estimates.product(&extents[..cut]) >= ENOUGH_RESULTS);
        let (Some(kind), Some(cut)) = (compute.reduction(), cut) else { return Ok(Visit::Keep) };
        if dims.len() + cut > tensmith_ir::MAX_RANK {
            return Ok(Visit::Keep);
        }
        let renamed = |n: usize| match n.checked_sub(cut) {
            None => symbols::axis(dims.len() + n),
            Some(inner) => symbols::reduced_axis(inner),
        };
        let pairs: Vec<(Sym, Expr)> =
            (0..extents.len()).map(|n| (symbols::reduced_axis(n), renamed(n).into())).collect();
        let body = compute.body().map_exprs(&mut |e| e.substitute(&lookup(&pairs)));
        let of_rows = Compute::new(
            [dims, &extents[..cut]].concat(),
            Some((kind, extents[cut..].to_vec())),
            body,
        );
        let rows = b.structured(of_rows, &rewriter.values(node.inputs())?)?;
        Ok(Visit::Replace(vec![b.reduce_unchecked(kind, dims, &extents[..cut], |k, i, r| {
            k.load(rows, &[i, r].concat())
        })?]))
    })
}
