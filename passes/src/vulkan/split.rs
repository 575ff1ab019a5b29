//! The GPU's `split-depth`: cuts a long reduction with few results into parts, which workgroups
//! compute side by side. It also keeps any one invocation's loop short.
//!
//! ```text
//! partial[p, ..] = the terms from p * length to below (p + 1) * length, counted over all reduced axes
//! y[..] = partial[p, ..], reduced over p
//! ```
//!
//! The number of parts is a formula of the sizes, so a large batch has just one.

use tensmith_ir::axes::{Axis, coordinates, facts_of, lookup, position, volume};
use tensmith_ir::scalar::{BinaryOp, Inst};
use tensmith_ir::{Builder, Compute, Contraction, Expr, Function, MAX_RANK, Node, NodeKind};
use tensmith_ir::{Reduction, Result, Scope, Sym, Value, Visit, symbols};

use super::walk::{VECTOR, has_whole_vectors};
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::options::Options;
use crate::tuning::{Knob, Site};

/// When a kind of reduction is cut, and how finely.
struct Policy {
    /// The results, times the parts, that keep a large GPU busy.
    enough_results: i64,
    /// A part has at least so many terms.
    least_terms: i64,
    /// With a dynamic number of terms, it is cut if it has no more results than this.
    few_results: i64,
}

/// 128 of the usual tiles. A part's terms must make up for storing its totals.
const CONTRACTION: Policy =
    Policy { enough_results: 128 * 64 * 64, least_terms: 256, few_results: 128 * 128 };
/// A workgroup for each result, with a few steps for each invocation.
const PLAIN: Policy = Policy { enough_results: 512, least_terms: 4096, few_results: 64 };
/// Up to so many rows, a workgroup shares out each sum by itself.
const FEW_ROWS: i64 = 4;
const MAX_STATIC_PARTS: i64 = 128;

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let can_be_cut = compute.dims().len() < MAX_RANK
            && !flow.is_constant(node.outputs()[0])
            && compute
                .contraction()
                .is_none_or(|own| own.packing.is_none_or(|p| p.codes.is_none()));
        let Some(kind) = compute.reduction().filter(|_| can_be_cut) else { return Ok(Visit::Keep) };
        let Some(cut) = Cut::choose(&flow, &estimates, options, node, &compute) else {
            return Ok(Visit::Keep);
        };
        Ok(Visit::Replace(vec![cut.add(b, &compute, kind, &rewriter.values(node.inputs())?)?]))
    })
}

struct Cut {
    parts: Expr,
    length: Expr,
    /// Whether the last part may reach past the last term.
    overhangs: bool,
}

impl Cut {
    fn choose(
        flow: &Dataflow<'_>,
        estimates: &Estimates,
        options: &Options,
        node: &Node,
        compute: &Compute,
    ) -> Option<Self> {
        let (dims, extents) = (compute.dims(), compute.reduced_extents());
        let (results, terms): (Expr, Expr) = (dims.iter().product(), extents.iter().product());
        let has_tiles = compute.contraction().is_some()
            && estimates.product(&dims[..dims.len() - 1]) > FEW_ROWS;
        let policy = if has_tiles { CONTRACTION } else { PLAIN };
        let wanted = Expr::from(policy.enough_results) / results.maximum(1);
        let Some(terms) = terms.as_const() else {
            // The results of another reduction are few beside the work that made them.
            let is_reduced = |&input: &Value| {
                flow.node_of(input).is_some_and(|node| match node.kind() {
                    NodeKind::Compute(compute) => compute.reduction().is_some(),
                    other => matches!(other, NodeKind::Launch(_)),
                })
            };
            let parts = wanted.minimum(terms / policy.least_terms).maximum(1);
            let may_be_long = results.less_eq(policy.few_results).is_true()
                && !node.inputs().iter().any(is_reduced);
            let cut = Self { parts, length: terms.ceil_div(parts), overhangs: true };
            return ((may_be_long || estimates.of(parts) > 1) && !parts.is(1)).then_some(cut);
        };
        let most = (terms / policy.least_terms).min(MAX_STATIC_PARTS);
        let usual = estimates.of(wanted).min(most).max(1);
        // An even cut needs no test for the end.
        let usual = (usual / 2 + 1..=usual).rev().find(|parts| terms % parts == 0).unwrap_or(usual);
        let site = Site::new("parts", &[dims, extents], node.source());
        let others =
            [1, 2, 4, 16].into_iter().filter(|&parts| parts * policy.least_terms <= 4 * terms);
        let parts = options.tuning.choose(&site, Knob::Parts, &Vec::from_iter(others), usual);
        let pays = wanted.greater(1).or(parts != usual);
        let overhangs = terms % parts != 0;
        let length = match overhangs {
            true => pays.select((terms + parts - 1) / parts, terms),
            // As a product, it is seen to be whole vectors.
            false => pays.select(1, parts) * (terms / parts),
        };
        (parts > 1).then(|| Self { parts: pays.select(parts, 1), length, overhangs })
    }

    fn add(
        &self,
        b: &mut Builder,
        compute: &Compute,
        kind: Reduction,
        inputs: &[Value],
    ) -> Result<Value> {
        let (dims, body) = (compute.dims(), compute.body());
        let reduced = compute.axes().split_off(dims.len());
        let (part, terms) = (symbols::axis(0), volume(&reduced));
        // Where it can, a part counts in vectors, so that none is seen to cross from tap to tap.
        let vectors = self
            .length
            .exact_div(VECTOR)
            .filter(|_| reduced.len() > 1 && has_whole_vectors(&reduced));
        let extents = vectors.map_or(vec![self.length], |count| vec![count, VECTOR.into()]);
        let steps: Vec<Axis> = (0..).map(symbols::reduced_axis).zip(extents.clone()).collect();
        let number = part * self.length + position(&steps);
        // A term past the end repeats the last, and then counts for nothing.
        let (exists, number) = match self.overhangs {
            true => (number.less(terms), number.minimum(terms - 1)),
            false => (true.into(), number),
        };
        let moved = (0..dims.len()).map(|n| (symbols::axis(n), symbols::axis(n + 1).into()));
        let values: Vec<(Sym, Expr)> = moved.chain(coordinates(number, &reduced)).collect();
        let (scope, facts) =
            (Scope::default(), facts_of(&[&[(part, self.parts)], &steps[..]].concat()));
        let term = scope
            .splice(body, &lookup(&values), &|e| facts.simplify(e), &mut |load| scope.read(load));
        let or_else = |id, bits| {
            scope
                .condition(exists)
                .select(scope.scalar(id), scope.add(Inst::Const(bits), body.dtype()))
        };
        let term = match scope.inst(term.id()).0 {
            Inst::Binary(BinaryOp::Mul, x, y) if kind == Reduction::Sum => {
                or_else(x, 0) * or_else(y, 0)
            }
            _ => or_else(term.id(), kind.identity(body.dtype())),
        };
        let record = compute.contraction().map(|own| Contraction { column: own.column + 1, ..own });
        let partial = Compute::new(
            [&[self.parts], dims].concat(),
            Some((kind, extents)),
            scope.finish(term)?,
        );
        let partial = b.structured(partial.with_contraction(record), inputs)?;
        b.reduce_unchecked(kind, dims, &[self.parts], |k, i, r| k.load(partial, &[r, i].concat()))
    }
}
