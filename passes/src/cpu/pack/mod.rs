//! `pack-operands`: stores the right factor of each contraction in the order in which its register
//! tiles read it, and records that as its [`Packing`].
//!
//! For `y[m, n] = sum over k of x[m, k] * w[k, n]` and panels of 16 columns:
//!
//! ```text
//! packed[p, k, j] = w[k, 16 * p + j], or 0 past the last column
//! y[m, n] = sum over k of x[m, k] * packed[n / 16, k, n % 16]
//! ```
//!
//! The copy is an ordinary computation, so `prepare-weights` makes it at compile time if it can. A factor
//! that arrives at run time mostly stays in place: each task packs its part of it while that is in cache.

mod depth_order;
mod dot_product;
pub(super) mod long_sums;
mod lookups;
mod panels;
mod product;
mod storage;

pub(super) use dot_product::takes_weights;
use tensmith_ir::scalar::{Access, Body, Inst, InstId};
use tensmith_ir::{Builder, Compute, Contraction, Function, NodeKind, Packing, Result, Scope};
use tensmith_ir::{Value, Visit, symbols};

use self::product::{panel_width, ready};
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::options::Options;
use crate::structured::operands::{Operands, copy_part, reduction_of};
use lookups::Tables;
use panels::Panels;
use storage::Storage;

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    let storage = Storage { flow: &flow, options, estimates: Estimates::new(function, options) };
    let tables = Tables::new(&storage);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let inputs = rewriter.values(node.inputs())?;
        let Some((contraction, left, right)) = ready(&flow, node, &compute) else {
            let lookup = tables.redirect(&storage, b, &compute, node.inputs(), &inputs)?;
            return Ok(lookup.map_or(Visit::Keep, |lookup| Visit::Replace(vec![lookup])));
        };
        let known = |input: usize| flow.tensor(node.inputs()[input]);
        let compute = depth_order::ordered(b, &compute, left, &inputs);
        let dot = dot_product::choose(b, &options.target, &compute, &inputs, &known);
        let width = panel_width(options, &compute, node.source());
        let is_in_place = dot.is_none() && storage.stays_in_place(node, &compute, right);
        let terms_per_lane = dot.map_or(1, |dot| dot.product.terms);
        let packing = Packing { width, terms_per_lane, codes: None, is_in_place };
        let record = Contraction { packing: Some(packing), ..contraction };
        if is_in_place {
            return Ok(Visit::Replace(vec![
                b.structured(compute.with_contraction(Some(record)), &inputs)?,
            ]));
        }
        let copied_left = dot.map(|dot| dot.copy_left(b, &inputs)).transpose()?.flatten();
        let compute = dot.map_or(compute.clone(), |dot| dot.in_whole_steps(&compute));
        let body = compute.body();

        let stored_as = storage.narrow_dtype(node, &compute, right);
        let is_constant = |input: usize| flow.is_constant(node.inputs()[input]);
        let mut packed = Vec::new();
        for part in parts_to_pack(body, right, contraction.column, &is_constant) {
            let exists = dot.map_or(true.into(), |dot| dot.term_exists);
            packed.push(Panels::pack(b, &compute, &inputs, (part, exists), packing, stored_as)?);
        }
        Ok(Visit::Replace(vec![contract(b, &compute, &inputs, &packed, copied_left, record)?]))
    })
}

/// The instructions whose results are packed: the whole right factor, unless that would store it
/// wider than it is. Narrow weights are widened and scaled in registers.
fn parts_to_pack(
    body: &Body,
    right: InstId,
    column: usize,
    is_constant: &dyn Fn(usize) -> bool,
) -> Vec<InstId> {
    let (insts, column) = (body.insts(), symbols::axis(column));
    let is_narrow = |id: InstId| insts[id].1.size() < body.dtype().size();
    if let Inst::Cast(operand) = insts[right].0
        && is_narrow(operand)
    {
        return vec![operand];
    }
    // Quantised weights are codes and scales, and each is packed by itself.
    let mut leaves = body.needed_by(right);
    leaves.retain(|&id| insts[id].0.exprs().iter().any(|e| e.uses(column)));
    let is_weight = |&id: &InstId| body.load(id).is_some_and(|load| is_constant(load.input));
    let is_quantized = leaves.iter().all(is_weight) && leaves.iter().any(|&id| is_narrow(id));
    if is_quantized { leaves } else { vec![right] }
}

/// The contraction on its packed factor, and on a copy of its left one if there is one.
fn contract(
    b: &mut Builder,
    compute: &Compute,
    inputs: &[Value],
    packed: &[Panels],
    copied_left: Option<Value>,
    record: Contraction,
) -> Result<Value> {
    let body = compute.body();
    let (scope, operands) = (Scope::default(), Operands::default());
    let read = |value: Value, indices: &[_], guard| {
        let access = Access { input: 0, indices, guard, dtype: b.dtype(value).ok()? };
        Some(operands.read(&scope, value, access))
    };
    let term = copy_part(&scope, body, body.result(), &|e| e, &mut |id, _| {
        if let Some(panels) = packed.iter().find(|panels| panels.part == id) {
            return Some(
                read(panels.value, &panels.indices, true.into())?.cast(body.insts()[id].1),
            );
        }
        let load = body.load(id)?;
        read(copied_left.unwrap_or(inputs[load.input]), load.indices, load.guard)
    });
    operands.emit(
        b,
        compute.dims().to_vec(),
        reduction_of(compute),
        scope.finish(term)?,
        Some(record),
    )
}
