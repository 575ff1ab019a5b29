//! The CPU's `pack-operands`. A right factor that arrives at run time mostly stays in place: each task
//! packs its part of it while that is in cache.

mod dot_product;
mod form;
pub(super) mod long_sums;

pub(super) use dot_product::takes_weights;
use tensmith_ir::{Builder, Contraction, Function, Packing, Result, Value};

use crate::options::Options;
use crate::pack::contraction::{contract, parts_to_pack};
use crate::pack::depth_order;
use crate::pack::panels::Panels;
use crate::pack::storage::Storage;
use crate::pack::visit::{Candidate, pack_each};
use form::{panel_width, stays_in_place};

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    pack_each(function, options, panel_width, pack)
}

fn pack(b: &mut Builder, storage: &Storage<'_>, candidate: Candidate<'_>) -> Result<Option<Value>> {
    let Candidate { node, compute, inputs, contraction, left, right } = candidate;
    let Storage { flow, options, .. } = storage;
    let known = |input: usize| flow.tensor(node.inputs()[input]);
    let compute = depth_order::ordered(b, compute, left, inputs);
    let dot = dot_product::choose(b, &options.target, &compute, inputs, &known);
    let width = panel_width(options, &compute, node.source());
    let is_in_place = dot.is_none() && stays_in_place(flow, node, &compute, right);
    let terms_per_lane = dot.map_or(1, |dot| dot.product.terms);
    let packing = Packing { width, terms_per_lane, codes: None, is_in_place };
    let record = Contraction { packing: Some(packing), ..contraction };
    if is_in_place {
        return b.structured(compute.with_contraction(Some(record)), inputs).map(Some);
    }
    let copied_left = dot.map(|dot| dot.copy_left(b, inputs)).transpose()?.flatten();
    let compute = dot.map_or(compute.clone(), |dot| dot.in_whole_steps(&compute));
    let body = compute.body();

    let stored_as = storage.narrow_dtype(node, &compute, right);
    let is_constant = |input: usize| flow.is_constant(node.inputs()[input]);
    let mut packed = Vec::new();
    for part in parts_to_pack(body, right, contraction.column, &is_constant) {
        let exists = dot.map_or(true.into(), |dot| dot.term_exists);
        packed.push(Panels::pack(b, &compute, inputs, (part, exists), packing, stored_as)?);
    }
    contract(b, &compute, inputs, &packed, copied_left, record).map(Some)
}
