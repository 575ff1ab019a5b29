//! The walk over a function, in which a back end decides for each contraction.

use tensmith_ir::scalar::InstId;
use tensmith_ir::{Builder, Compute, Contraction, Function, Node, NodeKind, Result, Value, Visit};

use super::contraction::ready;
use super::lookups::{PanelWidth, Tables};
use super::storage::Storage;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::options::Options;

/// A contraction that can be packed.
pub(crate) struct Candidate<'a> {
    /// The node in the old function. `compute` and `inputs` are the new function's.
    pub node: &'a Node,
    pub compute: &'a Compute,
    pub inputs: &'a [Value],
    pub contraction: Contraction,
    pub left: InstId,
    pub right: InstId,
}

/// Replaces each contraction for which `pack` gives a value, and has lookups in its weights read
/// the packed copy.
pub(crate) fn pack_each(
    function: &Function,
    options: &Options,
    panel_width: PanelWidth,
    pack: fn(&mut Builder, &Storage<'_>, Candidate<'_>) -> Result<Option<Value>>,
) -> Result<Function> {
    let flow = Dataflow::new(function);
    let storage = Storage { flow: &flow, options, estimates: Estimates::new(function, options) };
    let tables = Tables::new(&storage, panel_width);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = &rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let inputs = &rewriter.values(node.inputs())?;
        let replacement = match ready(&flow, node, compute) {
            Some((contraction, left, right)) => {
                pack(b, &storage, Candidate { node, compute, inputs, contraction, left, right })?
            }
            None => tables.redirect(&storage, b, compute, node.inputs(), inputs)?,
        };
        Ok(replacement.map_or(Visit::Keep, |value| Visit::Replace(vec![value])))
    })
}
