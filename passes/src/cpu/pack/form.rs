//! How wide a product's panels are, and whether they are made ahead of its kernel.

use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::scalar::InstId;
use tensmith_ir::{Compute, Expr, Node, Value};

use crate::analysis::dataflow::Dataflow;
use crate::cpu::registers::{PANEL_VECTORS, panel_vectors};
use crate::options::Options;
use crate::tuning::{Knob, Site};

/// A right factor of up to this many elements is copied within the cache.
const MAX_CACHED_ELEMENTS: i64 = 32 << 10;
/// With this many rows, several blocks of them would each pack the same panels.
const MANY_ROWS: i64 = 1024;
/// Several reduced axes are not cut into parts, so tasks pack them only if they are this short.
const MAX_WHOLE_DEPTH: i64 = 256;

pub(super) fn panel_width(options: &Options, compute: &Compute, source: &str) -> i64 {
    let (target, dtype, dims) = (&options.target, compute.body().dtype(), compute.dims());
    let site = Site::new("contraction", &[dims, compute.reduced_extents()], source);
    let usual = panel_vectors(target, dtype, dims[dims.len() - 1]);
    options.tuning.choose(&site, Knob::PanelVectors, &PANEL_VECTORS, usual) * target.lanes(dtype)
}

/// Whether tasks should pack the `right` factor for themselves. A whole copy is better if it is
/// made seldom, if it stays in cache anyway, or if it lets the contraction join a chain.
pub(super) fn stays_in_place(
    flow: &Dataflow<'_>,
    node: &Node,
    compute: &Compute,
    right: InstId,
) -> bool {
    let body = compute.body();
    let Some(load) = body.loads_of(right).next().filter(|_| compute.has_plain_right()) else {
        return false;
    };
    let (factor, used) = (node.inputs()[load.input], body.symbols_of(right));
    let (own, rows): (Vec<Axis>, Vec<Axis>) =
        compute.axes().into_iter().partition(|(axis, _)| used.contains(axis));
    let region = |value: Value| flow.producer(value).map_or(0, |at| flow.regions[at]);
    let is_small = volume(&own).less_eq(MAX_CACHED_ELEMENTS).is_true();
    // As in attention, where the rows are as many as the columns or the terms.
    let is_among_tokens = compute.dims().len() > 2
        && rows
            .iter()
            .any(|row| row.1.as_const().is_none() && own.iter().any(|axis| axis.1 == row.1));
    let depth = compute.reduced_extents().iter().filter(|extent| !extent.is(1));
    !flow.is_constant(factor)
        && region(factor) == region(node.outputs()[0])
        && !is_small
        && !is_among_tokens
        && !volume(&rows).greater_eq(MANY_ROWS).is_true()
        && (depth.clone().count() == 1
            || depth.product::<Expr>().less_eq(MAX_WHOLE_DEPTH).is_true())
}
