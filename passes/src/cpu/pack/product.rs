//! Which products are packed, and in panels of what width.

use tensmith_ir::scalar::InstId;
use tensmith_ir::{Compute, Contraction, Node};

use crate::analysis::dataflow::Dataflow;
use crate::cpu::registers::{PANEL_VECTORS, panel_vectors};
use crate::options::Options;
use crate::tuning::{Knob, Site};

/// The record and the two factors of a contraction that is to be packed.
pub(super) fn ready(
    flow: &Dataflow<'_>,
    node: &Node,
    compute: &Compute,
) -> Option<(Contraction, InstId, InstId)> {
    let is_ready = |c: &Contraction| c.packing.is_none() && c.column + 1 == compute.dims().len();
    // One of constants runs once, at compile time.
    let (left, right) = compute.factors().filter(|_| !flow.is_constant(node.outputs()[0]))?;
    Some((compute.contraction().filter(is_ready)?, left, right))
}

pub(super) fn panel_width(options: &Options, compute: &Compute, source: &str) -> i64 {
    let (target, dtype, dims) = (&options.target, compute.body().dtype(), compute.dims());
    let site = Site::new("contraction", &[dims, compute.reduced_extents()], source);
    let usual = panel_vectors(target, dtype, dims[dims.len() - 1]);
    options.tuning.choose(&site, Knob::PanelVectors, &PANEL_VECTORS, usual) * target.lanes(dtype)
}
