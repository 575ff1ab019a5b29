//! Puts a back end's kernel in the place of each attention.

use rustc_hash::FxHashMap;
use tensmith_ir::axes::{Axis, facts_of, linearize, position};
use tensmith_ir::scalar::Body;
use tensmith_ir::{Builder, Expr, Function, NodeKind, Result, Value, Visit, symbols};

use super::find::Attention;
use super::inputs::Inputs;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::sources::joined_sources;
use crate::graph::{common, dead};
use crate::options::Options;

/// `add` gives an attention's result, as `[axes.., column]`. It is told whether the queries and the
/// keys are computed for it alone.
pub(crate) fn replace_attention(
    function: &Function,
    options: &Options,
    add: impl Fn(&mut Builder, &Inputs<'_>, &Attention, [bool; 2]) -> Result<Value>,
) -> Result<Function> {
    let (flow, values) = (Dataflow::new(function), function.values().collect::<Vec<_>>());
    let facts = tensmith_ir::Facts::default();
    let find = |at: usize| {
        let result =
            *flow.nodes[at].outputs().first().filter(|&&result| !flow.is_constant(result))?;
        Some((result, Attention::find(&flow, &values, &facts, at)?))
    };
    let found: FxHashMap<Value, Attention> = (0..flow.nodes.len()).filter_map(find).collect();
    if found.is_empty() || !options.fuses {
        return Ok(function.clone());
    }
    let tiled = function.rewrite(false, |rewriter, b, node| {
        let Some(attention) = node.outputs().first().and_then(|result| found.get(result)) else {
            return Ok(Visit::Keep);
        };
        b.set_source(&joined_sources(attention.nodes.map(|at| flow.nodes[at].source())));
        let attention = attention.clone().map_exprs(&|e| rewriter.expr(e));
        // What a computation gives to attention alone can be written in any order for nothing.
        let is_computed = |formula: &Body| {
            formula.loads().map(|load| values[load.input]).any(|value| {
                let node = flow.producer(value).map(|at| flow.nodes[at].kind());
                !flow.leaves_region(value)
                    && matches!(node, Some(NodeKind::Compute(_) | NodeKind::Constant(_)))
            })
        };
        let computed = [&attention.query, &attention.key].map(is_computed);
        let inputs = Inputs { rewriter, values: &values, has_scores: attention.has_scores() };
        let result = add(b, &inputs, &attention, computed)?;
        let dims = rewriter.ty(node.outputs()[0]).sizes();
        Ok(Visit::Replace(vec![in_own_shape(b, &attention, result, &dims)?]))
    })?;
    dead::run(&common::run(&tiled, options)?, options)
}

/// The `result` as the computation that it replaces had it.
fn in_own_shape(
    b: &mut Builder,
    attention: &Attention,
    result: Value,
    dims: &[Expr],
) -> Result<Value> {
    let at = [&attention.positions[..], &[symbols::axis(attention.column_at).into()]].concat();
    let axes: Vec<Axis> = dims
        .iter()
        .enumerate()
        .filter(|(_, dim)| !dim.is(1))
        .map(|(n, &dim)| (symbols::axis(n), dim))
        .collect();
    match facts_of(&axes).simplify(linearize(&at, &b.ty(result).sizes()) - position(&axes)).is(0) {
        true => b.reinterpret(result, dims),
        false => b.compute_unchecked(dims, |k, _| k.load(result, &at)),
    }
}
