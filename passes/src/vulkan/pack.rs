//! The GPU's `pack-operands`. Only weights are packed: a tile reads anything else where it lies.

use tensmith_ir::{Builder, Compute, Contraction, Function, Packing, Result, Value};

use super::walk::VECTOR;
use crate::options::Options;
use crate::pack::contraction::{contract, parts_to_pack};
use crate::pack::depth_order;
use crate::pack::panels::Panels;
use crate::pack::storage::Storage;
use crate::pack::visit::{Candidate, pack_each};

/// A row of a panel of `f32`s is one line of a GPU's cache.
pub(super) const PANEL_WIDTH: i64 = 32;

fn panel_width(_: &Options, compute: &Compute, _: &str) -> i64 {
    let columns = compute.dims().last().and_then(|columns| columns.as_const());
    columns
        .map_or(PANEL_WIDTH, |columns| ((columns + VECTOR - 1) / VECTOR * VECTOR).min(PANEL_WIDTH))
}

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    pack_each(function, options, panel_width, pack)
}

fn pack(b: &mut Builder, storage: &Storage<'_>, candidate: Candidate<'_>) -> Result<Option<Value>> {
    let Candidate { node, compute, inputs, contraction, left, right } = candidate;
    let Storage { flow, options, .. } = storage;
    let is_constant = |input: usize| flow.is_constant(node.inputs()[input]);
    if !compute.body().loads_of(right).all(|load| is_constant(load.input)) {
        return Ok(None);
    }
    let compute = depth_order::ordered(b, compute, left, inputs);
    let width = panel_width(options, &compute, node.source());
    let packing = Packing { width, terms_per_lane: 1, codes: None, is_in_place: false };
    let stored_as = storage.narrow_dtype(node, &compute, right);
    let parts = parts_to_pack(compute.body(), right, contraction.column, &is_constant);
    let pack = |part| Panels::pack(b, &compute, inputs, (part, true.into()), packing, stored_as);
    let packed = parts.into_iter().map(pack).collect::<Result<Vec<_>>>()?;
    let record = Contraction { packing: Some(packing), ..contraction };
    contract(b, &compute, inputs, &packed, None, record).map(Some)
}
