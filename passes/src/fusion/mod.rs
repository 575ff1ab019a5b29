//! Turns computations into kernels.
//!
//! Each computation is a stage. A reduction takes the map that alone reads it as its epilogue;
//! stages that read only their own row of each other's results form a group; each group is
//! scheduled as one kernel, which stands where its last stage stood.

mod epilogue;
pub(crate) mod group;
mod pieces;
mod reshape_loops;
pub(crate) mod stage;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Error, Function, NodeKind, Result, Value, Visit};

use crate::Options;
use crate::schedule::{self, Context};
use crate::structured::joined_sources;
use group::Group;
use stage::Stage;

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let cx = Context::new(function, options);
    let mut launches = FxHashMap::default();
    for group in groups(&cx, stages(&cx)?) {
        let Some(last) = group.stages.last().map(|stage| stage.output) else { continue };
        let mut nodes: Vec<usize> =
            group.stages.iter().flat_map(|stage| stage.nodes.clone()).collect();
        nodes.sort_by_key(|&n| (!cx.flow.compute(n).is_some_and(|c| c.body().is_fallible()), n));
        let source = joined_sources(nodes.iter().map(|&n| cx.flow.nodes[n].source()));
        let launch = schedule::kernel(&cx, group).map_err(|error| error.at(&source))?;
        launches.insert(last, (launch, source));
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
        let mut pieces =
            Stage::new(flow, at, compute, &|dtype| cx.lanes(dtype))?.into_pieces(&cx.estimates)?;
        let is_mine =
            |input: &&Value| !flow.leaves_region(**input) && flow.consumers(**input) == [at];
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

/// Each stage joins the group of one of its producers, unless something outside has read from it.
fn groups(cx: &Context<'_>, stages: Vec<Vec<Stage>>) -> Vec<Group> {
    let flow = &cx.flow;
    let mut groups: Vec<Group> = Vec::new();
    let mut is_open: Vec<bool> = Vec::new();
    let mut group_of: Vec<Option<usize>> = vec![None; flow.function.value_count()];
    for (at, mut pieces) in stages.into_iter().enumerate() {
        let inputs: Vec<usize> = match flow.compute(at) {
            Some(_) => pieces.iter().flat_map(Stage::loads).map(|load| load.input).collect(),
            None => flow.nodes[at].inputs().iter().map(|input| input.index()).collect(),
        };
        let mut sources: Vec<usize> =
            inputs.into_iter().filter_map(|input| group_of[input]).collect();
        sources.sort_unstable();
        sources.dedup();
        let mut joined = None;
        for &source in sources.iter().rev().filter(|&&source| is_open[source]) {
            let is_here = flow.regions[groups[source].stages[0].nodes[0]] == flow.regions[at];
            let is_whole = pieces.len() == 1;
            if let Some(stage) = pieces.pop_if(|_| is_here && is_whole) {
                pieces.extend(groups[source].join(cx, stage));
                joined = pieces.is_empty().then_some(source);
            }
        }
        if !pieces.is_empty() {
            joined = Some(groups.len());
            is_open.push(pieces.len() == 1);
            groups.push(Group::new(pieces));
        }
        if joined.is_some() {
            group_of[flow.nodes[at].outputs()[0].index()] = joined;
        }
        sources
            .into_iter()
            .filter(|&source| Some(source) != joined)
            .for_each(|source| is_open[source] = false);
    }
    groups
}
