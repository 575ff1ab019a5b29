//! `split-depth`: cuts a very long sum with few results into parts, which are contractions of their
//! own. Threads can then share it, each part stays in cache, and fewer digits are lost.
//!
//! ```text
//! partial[p, m, n] = sum over k < length of x[m, p * length + k] * w[p * length + k, n]
//! y[m, n] = sum over p of partial[p, m, n] + the few terms that are left
//! ```
//!
//! Where the sizes turn out not to call for it there are no parts, and all terms are left.

use tensmith_ir::axes::lookup;
use tensmith_ir::{Builder, Compute, Contraction, Expr, Function, NodeKind, Reduction, Result};
use tensmith_ir::{MAX_RANK, Sym, Value, Visit, symbols};
use tensmith_ops::lists::replaced;

use super::product::ready;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::options::Options;

/// A shorter sum is left whole.
const MIN_DEPTH: i64 = 16 << 10;

/// With more results, their tiles are tasks enough, and the partial sums would be many.
const MAX_RESULTS: i64 = 64 << 10;
const MAX_COLUMNS: i64 = 512;

/// A part has at least this many terms.
const MIN_LENGTH: i64 = 1 << 10;
const MAX_PARTS: i64 = 64;

pub(in crate::cpu) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let (dims, &[depth]) = (compute.dims(), compute.reduced_extents()) else {
            return Ok(Visit::Keep);
        };
        let is_long = match depth.as_const() {
            Some(depth) => depth >= MIN_DEPTH,
            // It may count the samples of some statistic. In a batch of products it counts tokens.
            None => dims.len() == 2 || dims.iter().all(|dim| dim.as_const().is_some()),
        };
        let splits = is_long
            && !dims.iter().product::<Expr>().greater(MAX_RESULTS).is_true()
            && ready(&flow, node, &compute).is_some()
            && dims.len() < MAX_RANK
            && estimates.product(dims) <= MAX_RESULTS
            && estimates.product(dims.last()) <= MAX_COLUMNS
            && compute.body().exprs().all(|e| e.linear_in(symbols::reduced_axis(0)).is_some());
        if !splits {
            return Ok(Visit::Keep);
        }
        Ok(Visit::Replace(vec![in_parts(b, &compute, depth, &rewriter.values(node.inputs())?)?]))
    })
}

fn in_parts(b: &mut Builder, compute: &Compute, depth: Expr, inputs: &[Value]) -> Result<Value> {
    let (dims, step) = (compute.dims(), symbols::reduced_axis(0));
    let pays = depth.greater_eq(MIN_DEPTH).and(dims.iter().product::<Expr>().less_eq(MAX_RESULTS));
    let most = pays.select((depth / MIN_LENGTH).minimum(MAX_PARTS), 0);
    let mut counts = most.as_const().into_iter().flat_map(|most| (most / 2 + 1..=most).rev());
    let parts = counts.find(|&count| (depth % count).is(0)).map_or(most, Expr::from);
    let length = depth / parts;
    let mut contraction = |dims: Vec<Expr>, extent: Expr, pairs: &[(Sym, Expr)]| {
        let record = Contraction { column: dims.len() - 1, packing: None };
        let body = compute.body().map_exprs(&mut |e| e.substitute(&lookup(pairs)));
        let part = Compute::new(dims, Some((Reduction::Sum, vec![extent])), body);
        b.structured(part.with_contraction(Some(record)), inputs)
    };
    let moved = (0..dims.len()).map(|n| (symbols::axis(n), symbols::axis(n + 1).into()));
    let pairs: Vec<_> = moved.chain([(step, symbols::axis(0) * length + step)]).collect();
    let partial = contraction([&[parts], dims].concat(), length, &pairs)?;
    let left = pays.select(depth % parts, depth);
    let rest =
        (!left.is(0)).then(|| contraction(dims.to_vec(), left, &[(step, depth - left + step)]));
    let rest = rest.transpose()?;
    let if_in_parts = replaced(dims, 0, pays.select(dims[0], 0));
    let total = b.reduce_unchecked(Reduction::Sum, &if_in_parts, &[parts], |k, i, r| {
        k.load(partial, &[r, i].concat())
    })?;
    rest.map_or(Ok(total), |rest| {
        b.compute_unchecked(dims, |k, i| k.load(rest, i) + k.load_if(total, i, pays))
    })
}
