//! Which contractions are packed, which parts of them, and what they are afterwards.

use tensmith_ir::scalar::{Access, Body, Inst, InstId};
use tensmith_ir::{Builder, Compute, Contraction, Node, Result, Scope, Value, symbols};

use super::panels::Panels;
use crate::analysis::dataflow::Dataflow;
use crate::structured::operands::{Operands, copy_part, reduction_of};

/// The record and the two factors of a contraction that is to be packed.
pub(crate) fn ready(
    flow: &Dataflow<'_>,
    node: &Node,
    compute: &Compute,
) -> Option<(Contraction, InstId, InstId)> {
    let is_ready = |c: &Contraction| c.packing.is_none() && c.column + 1 == compute.dims().len();
    // One of constants runs once, at compile time.
    let (left, right) = compute.factors().filter(|_| !flow.is_constant(node.outputs()[0]))?;
    Some((compute.contraction().filter(is_ready)?, left, right))
}

/// The instructions whose results are packed: the whole right factor, unless that would store it
/// wider than it is. Narrow weights are widened and scaled in registers.
pub(crate) fn parts_to_pack(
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
pub(crate) fn contract(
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
