//! `split-depth`: cuts a very long sum with few results into parts, which are contractions of their
//! own. Threads can then share it, each part stays in cache, and fewer digits are lost.
//!
//! ```text
//! partial[p, m, n] = sum over k < length of x[m, p * length + k] * w[p * length + k, n]
//! y[m, n] = sum over p of partial[p, m, n] + the few terms that are left
//! ```
//!
//! A plain reduction to a few numbers, such as a tensor's largest element, is cut in the same way.
//! Where the sizes turn out not to call for it there are no parts, and all terms are left.

use tensmith_ir::axes::lookup;
use tensmith_ir::{
    Builder, Compute, Contraction, Expr, Function, Node, NodeKind, Reduction, Result,
};
use tensmith_ir::{MAX_RANK, Sym, Value, Visit, symbols};
use tensmith_ops::lists::replaced;

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::options::Options;
use crate::pack::contraction::ready;

/// A shorter sum is left whole.
const MIN_DEPTH: i64 = 16 << 10;

/// With more results, their tiles are tasks enough, and the partial sums would be many.
const MAX_RESULTS: i64 = 64 << 10;
const MAX_COLUMNS: i64 = 512;

/// A part has at least this many terms.
const MIN_LENGTH: i64 = 1 << 10;
const MAX_PARTS: i64 = 64;

/// The same for a reduction that is no contraction: its most results, and the least terms in a part.
const MAX_PLAIN_RESULTS: i64 = 3;
const MIN_PLAIN_TERMS: i64 = 32 << 10;

pub(in crate::cpu) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let most_parts = match compute.contraction() {
            Some(_) => parts_of_product(&flow, &estimates, node, &compute),
            None => parts_of_plain(&flow, node, &compute),
        };
        let can_be_cut = compute.dims().len() < MAX_RANK
            && compute.body().exprs().all(|e| e.linear_in(symbols::reduced_axis(0)).is_some());
        let Some((kind, parts)) = compute.reduction().zip(most_parts).filter(|_| can_be_cut) else {
            return Ok(Visit::Keep);
        };
        Ok(Visit::Replace(vec![in_parts(
            b,
            &compute,
            kind,
            parts,
            &rewriter.values(node.inputs())?,
        )?]))
    })
}

/// When a reduction is cut, and into how many parts at most.
#[derive(Clone, Copy)]
struct Parts {
    pays: Expr,
    most: Expr,
}

fn parts_of_product(
    flow: &Dataflow<'_>,
    estimates: &Estimates,
    node: &Node,
    compute: &Compute,
) -> Option<Parts> {
    let (dims, &[depth]) = (compute.dims(), compute.reduced_extents()) else { return None };
    let has_few_results = dims.iter().product::<Expr>().less_eq(MAX_RESULTS);
    let is_long = match depth.as_const() {
        Some(depth) => depth >= MIN_DEPTH,
        // It may count the samples of some statistic. In a batch of products it counts tokens.
        None => dims.len() == 2 || dims.iter().all(|dim| dim.as_const().is_some()),
    };
    let splits = is_long
        && !has_few_results.is_false()
        && ready(flow, node, compute).is_some()
        && estimates.product(dims) <= MAX_RESULTS
        && estimates.product(dims.last()) <= MAX_COLUMNS;
    let pays = depth.greater_eq(MIN_DEPTH).and(has_few_results);
    splits.then(|| Parts { pays, most: (depth / MIN_LENGTH).minimum(MAX_PARTS) })
}

fn parts_of_plain(flow: &Dataflow<'_>, node: &Node, compute: &Compute) -> Option<Parts> {
    let (depth, terms) =
        (*compute.reduced_extents().first()?, compute.reduced_extents().iter().product::<Expr>());
    let results = compute.dims().iter().product::<Expr>().as_const()?;
    // The results of another reduction are few beside the work that made them.
    let is_reduced = |&input: &Value| {
        flow.producer(input).and_then(|at| flow.compute(at)).and_then(Compute::reduction).is_some()
    };
    let most = (terms / MIN_PLAIN_TERMS).minimum(depth).minimum(MAX_PARTS);
    let pays = most.greater(1);
    let splits = results <= MAX_PLAIN_RESULTS
        && !pays.is_false()
        && !flow.is_constant(node.outputs()[0])
        && !node.inputs().iter().all(is_reduced);
    splits.then_some(Parts { pays, most })
}

fn in_parts(
    b: &mut Builder,
    compute: &Compute,
    kind: Reduction,
    Parts { pays, most }: Parts,
    inputs: &[Value],
) -> Result<Value> {
    let (dims, step, depth) =
        (compute.dims(), symbols::reduced_axis(0), compute.reduced_extents()[0]);
    let most = pays.select(most, 0);
    let mut counts = most.as_const().into_iter().flat_map(|most| (most / 2 + 1..=most).rev());
    let parts = counts.find(|&count| (depth % count).is(0)).map_or(most, Expr::from);
    let length = depth / parts;
    let mut reduction = |dims: Vec<Expr>, extent: Expr, pairs: &[(Sym, Expr)]| {
        let record =
            compute.contraction().map(|_| Contraction { column: dims.len() - 1, packing: None });
        let body = compute.body().map_exprs(&mut |e| e.substitute(&lookup(pairs)));
        let part =
            Compute::new(dims, Some((kind, replaced(compute.reduced_extents(), 0, extent))), body);
        b.structured(part.with_contraction(record), inputs)
    };
    let moved = (0..dims.len()).map(|n| (symbols::axis(n), symbols::axis(n + 1).into()));
    let pairs: Vec<_> = moved.chain([(step, symbols::axis(0) * length + step)]).collect();
    let partial = reduction([&[parts], dims].concat(), length, &pairs)?;
    let left = pays.select(depth % parts, depth);
    let rest =
        (!left.is(0)).then(|| reduction(dims.to_vec(), left, &[(step, depth - left + step)]));
    let rest = rest.transpose()?;
    // A product's results may be many, so they are not even visited unless there are parts.
    let has_total = pays.or(compute.contraction().is_none());
    let total_dims = match dims.first() {
        Some(&first) => replaced(dims, 0, has_total.select(first, 0)),
        None => Vec::new(),
    };
    let total = b.reduce_unchecked(kind, &total_dims, &[parts], |k, i, r| {
        k.load(partial, &[r, i].concat())
    })?;
    rest.map_or(Ok(total), |rest| {
        b.compute_unchecked(dims, |k, i| {
            k.load(rest, i).binary(kind.op(), k.load_if(total, i, has_total))
        })
    })
}
