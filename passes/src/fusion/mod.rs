//! Turns computations into kernels.
//!
//! Each computation is a stage. A reduction takes the map that alone reads it as its epilogue;
//! stages that read only their own row of each other's results form a group; each group is
//! scheduled as one kernel.

mod epilogue;
pub(crate) mod group;
mod pieces;
mod reshape_loops;
pub(crate) mod stage;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Error, Function, NodeKind, Region, Result, Value, Visit};

use crate::Options;
use crate::schedule::{self, Context};
use crate::structured::joined_sources;
use group::Group;
use stage::Stage;

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let cx = Context::new(function, options);
    let mut launches = FxHashMap::default();
    for Placed { group, at, .. } in groups(&cx, stages(&cx)?) {
        let mut nodes: Vec<usize> =
            group.stages.iter().flat_map(|stage| stage.nodes.clone()).collect();
        nodes.sort_by_key(|&n| (!cx.flow.compute(n).is_some_and(|c| c.body().is_fallible()), n));
        let source = joined_sources(nodes.iter().map(|&n| cx.flow.nodes[n].source()));
        let launch = schedule::kernel(&cx, group).map_err(|error| error.at(&source))?;
        launches.insert(cx.flow.nodes[at].outputs()[0], (launch, source));
    }
    function.rewrite(false, |rewriter, b, node| {
        if !matches!(node.kind(), NodeKind::Compute(_)) {
            return Ok(Visit::Keep);
        }
        if let Some((launch, source)) = launches.get(&node.outputs()[0]) {
            let kind = NodeKind::Launch(Arc::clone(&launch.kernel));
            let NodeKind::Launch(kernel) =
                kind.substitute(&|symbol| Some(rewriter.expr(symbol.into())))?
            else {
                return Err(Error::internal("a launch changed its kind"));
            };
            let types = launch.outputs.iter().map(|&output| rewriter.ty(output)).collect();
            b.set_source(source);
            let results = b.launch(kernel, &rewriter.values(&launch.inputs)?, types)?;
            launch.outputs.iter().zip(results).for_each(|(&old, new)| rewriter.set(old, new));
        }
        Ok(Visit::Drop)
    })
}

/// The stages of each node, with epilogues joined to their reductions at the epilogue's position.
/// A node has several if it is cut into pieces.
fn stages(cx: &Context<'_>) -> Result<Vec<Vec<Stage>>> {
    let (flow, lanes) = (&cx.flow, cx.lanes(DType::F32));
    let mut stages: Vec<Vec<Stage>> = Vec::with_capacity(flow.nodes.len());
    for (at, node) in flow.nodes.iter().enumerate() {
        let Some(compute) = flow.compute(at) else {
            stages.push(Vec::new());
            continue;
        };
        let mut pieces = Stage::new(flow, at, compute, cx.target)?.into_pieces(&cx.estimates)?;
        let is_mine = |input: &&Value| {
            cx.options.fuses && !flow.leaves_region(**input) && flow.consumers(**input) == [at]
        };
        let mut producers: Vec<usize> =
            node.inputs().iter().filter(is_mine).filter_map(|&v| flow.producer(v)).collect();
        producers.sort_unstable();
        for producer in producers.into_iter().rev() {
            let [reduction] = &stages[producer][..] else { continue };
            let reads = |piece: &&mut Stage| {
                piece.loads().any(|load| load.input == reduction.output.index())
            };
            let mut readers = pieces.iter_mut().filter(reads);
            if let (Some(piece), None) = (readers.next(), readers.next())
                && let Some(fused) = reduction.with_epilogue(piece, lanes)?
            {
                *piece = fused;
                stages[producer].clear();
            }
        }
        stages.push(pieces);
    }
    stages.iter_mut().flatten().try_for_each(|stage| stage.split_axes(lanes))?;
    Ok(stages)
}

/// A group, and the position of the node at which it is launched.
struct Placed {
    group: Group,
    at: usize,
    /// Whether the launch may still move later, since nothing outside has read from it.
    is_open: bool,
    is_in_pieces: bool,
}

/// Each stage joins the group of one of its producers. The launch moves down to the stage or, if
/// the stage needs nothing else and no check lies between them, the stage moves up to the launch.
fn groups(cx: &Context<'_>, stages: Vec<Vec<Stage>>) -> Vec<Placed> {
    let flow = &cx.flow;
    let mut groups: Vec<Placed> = Vec::new();
    let mut group_of: Vec<Option<usize>> = vec![None; flow.function.value_count()];
    let mut barrier = 0;
    for (at, mut pieces) in stages.into_iter().enumerate() {
        let inputs: Vec<usize> = match flow.compute(at) {
            Some(_) => pieces.iter().flat_map(Stage::loads).map(|load| load.input).collect(),
            // A region may give a value from outside as its result.
            None => (flow.nodes[at].regions().iter().flat_map(Region::results))
                .chain(flow.nodes[at].inputs())
                .map(|input| input.index())
                .collect(),
        };
        if !matches!(flow.nodes[at].kind(), NodeKind::Compute(_) | NodeKind::Constant(_)) {
            barrier = at;
        }
        let mut sources: Vec<usize> = inputs.iter().filter_map(|&input| group_of[input]).collect();
        sources.sort_unstable();
        sources.dedup();
        let mut joined = None;
        for &source in sources.iter().rev() {
            let placed = &mut groups[source];
            let moves_up =
                barrier < placed.at && inputs.iter().all(|&input| group_of[input] == Some(source));
            let may_join = cx.options.fuses
                && pieces.len() == 1
                && !placed.is_in_pieces
                && flow.regions[placed.at] == flow.regions[at]
                && (placed.is_open || moves_up);
            if let Some(stage) = pieces.pop_if(|_| may_join) {
                pieces.extend(placed.group.join(cx, stage));
                joined = pieces.is_empty().then_some(source);
                placed.at = if pieces.is_empty() && placed.is_open { at } else { placed.at };
            }
        }
        if !pieces.is_empty() {
            joined = Some(groups.len());
            groups.push(Placed {
                at,
                is_open: true,
                is_in_pieces: pieces.len() > 1,
                group: Group::new(pieces),
            });
        }
        if joined.is_some() {
            group_of[flow.nodes[at].outputs()[0].index()] = joined;
        }
        let others = sources.into_iter().filter(|&source| Some(source) != joined);
        others.for_each(|source| groups[source].is_open = false);
    }
    groups
}
