//! Turns each computation into stages: loops over flat buffers.

use tensmith_ir::axes::{Axis, linearize, lookup, position};
use tensmith_ir::fused::{Origin, Reduce, Stage, TOTAL, panel, panel_column};
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::{Compute, DType, Expr, Facts, Node, Result, Scope, Sym, Value, symbols};

use super::epilogue::with_epilogue;
use super::loops::split_axes;
use super::pieces::into_pieces;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;

/// The stages that give one node's result.
#[derive(Default)]
pub(super) struct NodeStages {
    /// One stage, or its pieces. None if the node is no computation, or went into a later one.
    pub stages: Vec<Stage>,
    /// The positions of the node and of the reductions that went into it.
    pub nodes: Vec<usize>,
}

/// The stages of each node. A reduction that takes an epilogue moves to the epilogue's position.
pub(super) fn of_nodes(
    flow: &Dataflow<'_>,
    estimates: &Estimates,
    lanes: i64,
    takes_epilogues: bool,
) -> Result<Vec<NodeStages>> {
    let mut all: Vec<NodeStages> = Vec::with_capacity(flow.nodes.len());
    for (at, node) in flow.nodes.iter().enumerate() {
        let mut own = NodeStages::default();
        if let Some(compute) = flow.compute(at) {
            own.stages = into_pieces(stage_of(flow, node, compute)?, estimates)?;
            own.nodes.push(at);
            if takes_epilogues {
                for producer in sole_producers(flow, at).into_iter().rev() {
                    absorb_reduction(&mut own, &mut all[producer], lanes)?;
                }
            }
        }
        all.push(own);
    }
    for stage in all.iter_mut().flat_map(|node| &mut node.stages) {
        split_axes(stage, lanes)?;
    }
    Ok(all)
}

/// The positions, in order, of the nodes whose results only the node at `at` needs.
fn sole_producers(flow: &Dataflow<'_>, at: usize) -> Vec<usize> {
    let is_own = |input: &Value| !flow.leaves_region(*input) && flow.consumers(*input) == [at];
    let inputs = flow.nodes[at].inputs().iter().copied().filter(is_own);
    let mut producers: Vec<usize> = inputs.filter_map(|input| flow.producer(input)).collect();
    producers.sort_unstable();
    producers
}

/// Moves `producer` into `consumer`, if it is a reduction and just one piece reads it.
fn absorb_reduction(
    consumer: &mut NodeStages,
    producer: &mut NodeStages,
    lanes: i64,
) -> Result<()> {
    let [reduction] = &producer.stages[..] else { return Ok(()) };
    let reads_it = |piece: &&mut Stage| piece.loads().any(|load| load.input == reduction.output);
    let mut readers = consumer.stages.iter_mut().filter(reads_it);
    if let (Some(piece), None) = (readers.next(), readers.next())
        && let Some(both) = with_epilogue(reduction, piece, lanes)?
    {
        *piece = both;
        consumer.nodes.extend(std::mem::take(producer).nodes);
    }
    Ok(())
}

/// A computation with one offset for each load, and without the axes that have one point.
fn stage_of(flow: &Dataflow<'_>, node: &Node, compute: &Compute) -> Result<Stage> {
    let all = compute.axes();
    let (parallel, reduced) = all.split_at(compute.dims().len());
    let longer_than_one = |axes: &[Axis]| -> Vec<Axis> {
        axes.iter().copied().filter(|(_, extent)| !extent.is(1)).collect()
    };
    let (axes, body) = (longer_than_one(parallel), flat_body(flow, node, compute)?);
    let (element, reduce) = match compute.reduction() {
        Some(kind) => {
            let packing = compute.contraction().and_then(|contraction| contraction.packing);
            let element = total(body.dtype())?;
            (element, Some(Reduce { kind, axes: longer_than_one(reduced), term: body, packing }))
        }
        None => (body, None),
    };
    let origin = Origin {
        dims: compute.dims().to_vec(),
        extents: compute.reduced_extents().to_vec(),
        source: node.source().to_owned(),
    };
    let (output, offset) = (node.outputs()[0].index(), position(&axes));
    Ok(Stage {
        axes,
        unrolled: Vec::new(),
        reduce,
        element,
        output,
        offset,
        guard: true.into(),
        origin,
    })
}

fn flat_body(flow: &Dataflow<'_>, node: &Node, compute: &Compute) -> Result<Body> {
    let unit_axes = compute.axes().into_iter().filter(|(_, extent)| extent.is(1));
    let mut values: Vec<(Sym, Expr)> = unit_axes.map(|(axis, _)| (axis, 0.into())).collect();
    // A packed factor's loops go over panels and their columns, so those stand for `/` and `%`.
    let panels = compute.contraction().and_then(|c| Some((symbols::axis(c.column), c.packing?)));
    let in_place = panels.filter(|(_, packing)| packing.is_in_place);
    values.extend(in_place.map(|(column, own)| (column, panel() * own.width + panel_column())));
    let by_panel = |index: Expr| match panels {
        Some((_, packing)) if packing.is_in_place => index,
        Some((column, packing)) if index == column % packing.width => panel_column().into(),
        Some((column, _)) if index.uses(column) => panel().into(),
        _ => index,
    };
    let (scope, facts) = (Scope::default(), compute.facts(&Facts::default()));
    let result = scope.splice(compute.body(), &lookup(&values), &|e| e, &mut |load| {
        let input = node.inputs()[load.input];
        let indices: Vec<Expr> = load.indices.iter().copied().map(by_panel).collect();
        let offset = facts.simplify(linearize(&indices, flow.dims(input)));
        scope.read(Access { input: input.index(), indices: &[offset], ..load })
    });
    scope.finish(result)
}

/// The element of a reduction that has no epilogue.
fn total(dtype: DType) -> Result<Body> {
    let scope = Scope::default();
    scope.finish(scope.read(Access { input: TOTAL, indices: &[], guard: true.into(), dtype }))
}
