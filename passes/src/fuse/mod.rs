//! `fuse`: gathers computations into groups, each of which will be one kernel.
//!
//! 1. Each computation becomes a stage, or a few if it is cut into `pieces`.
//! 2. A reduction takes the map that alone reads it as its `epilogue`.
//! 3. A stage's `loops` are split where its indices divide them.
//! 4. Stages that read only their own row of each other's results form a `chain`, if the back end
//!    accepts it. `grouping` finds the chains, and where in the function each can run.
//!
//! Nothing here matches a pattern. Layer norm, softmax, attention and a Winograd convolution are
//! chains because of their indices, however an exporter spelled them.

mod chain;
mod epilogue;
mod grouping;
mod loops;
mod pieces;
mod stages;

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::fused::{Group, GroupTensor, Stage, TOTAL};
use tensmith_ir::{DType, Function, NodeKind, Result, TensorType, Value, Visit};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::sources::joined_sources;
use crate::backend::{Backend, Chain, Context};
use crate::options::Options;
use grouping::Gathered;

pub(crate) fn run(
    function: &Function,
    options: &Options,
    backend: &impl Backend,
) -> Result<Function> {
    let lanes = backend.preferences(&options.target).lanes;
    fuse(function, options, lanes, &|cx, chain| backend.accepts(cx, chain))
}

fn fuse(
    function: &Function,
    options: &Options,
    lanes: i64,
    accepts: &dyn Fn(&Context<'_>, &Chain<'_>) -> bool,
) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    let cx = Context { target: &options.target, estimates: &estimates, tuning: &options.tuning };
    // Until a group is finished, its stages know each tensor by its `Value::index`.
    let tensors: Vec<GroupTensor> = function.values().map(|value| tensor(&flow, value)).collect();
    let stages = stages::of_nodes(&flow, &estimates, lanes, options.fuses)?;
    let verdict = |stages: &[Stage], rows| {
        options.fuses && accepts(&cx, &Chain { stages, tensors: &tensors, rows })
    };

    let values: Vec<Value> = function.values().collect();
    let mut fused_at = FxHashMap::default();
    for gathered in grouping::gather(&flow, &tensors, stages, &verdict) {
        let last_node = flow.nodes[gathered.at];
        fused_at.insert(last_node.outputs()[0], finish(&flow, &values, &tensors, gathered));
    }
    function.rewrite(false, |rewriter, b, node| {
        if !matches!(node.kind(), NodeKind::Compute(_)) {
            return Ok(Visit::Keep);
        }
        if let Some(fused) = fused_at.get(&node.outputs()[0]) {
            let group = fused.group.substitute(&|symbol| Some(rewriter.expr(symbol.into())));
            b.set_source(&fused.source);
            let results = b.fused(Arc::new(group), &rewriter.values(&fused.inputs)?)?;
            fused.outputs.iter().zip(results).for_each(|(&old, new)| rewriter.set(old, new));
        }
        Ok(Visit::Drop)
    })
}

fn tensor(flow: &Dataflow<'_>, value: Value) -> GroupTensor {
    // Stages read nothing but tensors, so any type will do for another value.
    let ty = flow.function.ty(value).as_tensor().cloned();
    let ty = ty.unwrap_or_else(|| TensorType::new(DType::U8, [0]));
    GroupTensor { ty, is_constant: flow.is_constant(value) }
}

/// A group, with what its node needs.
struct Fused {
    group: Group,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
    source: String,
}

/// Finds which results are needed outside a group, and numbers its tensors from 0.
fn finish(
    flow: &Dataflow<'_>,
    values: &[Value],
    tensors: &[GroupTensor],
    gathered: Gathered,
) -> Fused {
    let Gathered { mut stages, mut nodes, rows, .. } = gathered;
    let read: IndexSet<usize> = stages.iter().flat_map(Stage::loads).map(|l| l.input).collect();
    let written: IndexSet<usize> = stages.iter().map(|stage| stage.output).collect();
    let is_needed_outside = |tensor: &usize| {
        !read.contains(tensor)
            || flow.leaves_region(values[*tensor])
            || flow.consumers(values[*tensor]).iter().any(|user| !nodes.contains(user))
    };
    let inputs: Vec<usize> = read.difference(&written).copied().collect();
    let outputs: Vec<usize> = written.iter().copied().filter(is_needed_outside).collect();

    let numbered: IndexSet<usize> =
        inputs.iter().chain(&outputs).chain(&written).copied().collect();
    // The one input that is no tensor is a reduction's total.
    let renumbered = |old: usize| numbered.get_index_of(&old).unwrap_or(TOTAL);
    for stage in &mut stages {
        loops::simplify(stage, rows);
        stage.output = renumbered(stage.output);
        stage.element = stage.element.map_inputs(renumbered);
        if let Some(reduce) = &mut stage.reduce {
            reduce.term = reduce.term.map_inputs(renumbered);
        }
    }
    let group = Group {
        tensors: numbered.iter().map(|&old| tensors[old].clone()).collect(),
        arguments: inputs.len() + outputs.len(),
        stages,
        rows,
        plan: None,
    };

    // An error at run time should lead with a node that can fail.
    nodes.sort_by_key(|&at| (!flow.compute(at).is_some_and(|c| c.body().is_fallible()), at));
    let source = joined_sources(nodes.iter().map(|&at| flow.nodes[at].source()));
    let as_values = |tensors: Vec<usize>| tensors.into_iter().map(|n| values[n]).collect();
    Fused { group, inputs: as_values(inputs), outputs: as_values(outputs), source }
}
