//! A session's cache holds exactly the rows that were written. So a [`WriteRows`] into one is a
//! concatenation, once it is checked that the new rows follow the old ones.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Builder, DType, Expr, Function, Reduction, Result, Value, Visit, arity};
use tensmith_ops::{Concat, EvictRows, WriteRows};

use super::growth::original;
use crate::analysis::dataflow::Dataflow;

const REMEDY: &str = "a session's cache only grows, so give lengths and masks that count all its rows \
                      and the new ones, with no padding";

pub(super) fn as_concatenations(function: &Function) -> Result<Function> {
    let changed = into_state(&Dataflow::new(function));
    if changed.is_empty() {
        return Ok(function.clone());
    }
    // Layers share their starts, which are then read only once.
    let mut checked: FxHashMap<Value, Expr> = FxHashMap::default();
    function.rewrite(false, |rewriter, b, node| {
        if !node.outputs().first().is_some_and(|result| changed.contains(result)) {
            return Ok(Visit::Keep);
        }
        let operands = rewriter.values(node.inputs())?;
        let Some(&WriteRows { axis, length }) = node.op() else {
            return Ok(Visit::Replace(vec![operands[0]]));
        };
        let ([past, new, starts], old_starts) = (arity(&operands)?, node.inputs()[2]);
        let (held, length) = (b.dims(past)?[axis], rewriter.expr(length));
        let message =
            format!("the cache holds {{}} rows, but the new ones start at {{}}; {REMEDY}");
        if let Some(&start) = checked.get(&old_starts) {
            b.require(start.equals(held), &message, &[held, start])?;
        } else {
            let stray = stray_start(b, starts, held)?;
            b.require(stray.less(0), &message, &[held, stray])?;
            checked.insert(old_starts, held);
            // Masks that follow from the starts are now formulas of sizes.
            let (dtype, dims) = (b.dtype(starts)?, b.dims(starts)?);
            rewriter.set(old_starts, b.compute(&dims, |k, _| k.index(held).cast(dtype))?);
        }
        let total = held + b.dims(new)?[axis];
        let message = format!("the cache grows to {{}} rows, but {{}} are expected; {REMEDY}");
        b.require(length.equals(total), &message, &[total, length])?;
        Ok(Visit::Replace(vec![b.op(Concat { axis }, &[past, new])?]))
    })
}

/// The results of the nodes that write into a state of dynamic length, and of those that then
/// evict its oldest rows. Those are kept instead, so that a session can go back to them.
fn into_state(flow: &Dataflow<'_>) -> FxHashSet<Value> {
    let function = flow.function;
    let inputs: FxHashMap<_, _> = function.inputs().iter().map(|it| (it.name(), it)).collect();
    let outputs: FxHashMap<_, _> = function.outputs().collect();
    let mut returns: FxHashMap<Value, usize> = FxHashMap::default();
    outputs.values().for_each(|&value| *returns.entry(value).or_default() += 1);
    let producer = |value| flow.node_of(original(flow, value));
    let changed = function.states().iter().filter_map(|state| {
        let past = inputs.get(state.input()).filter(|input| input.default().is_none())?.value();
        let next = *outputs.get(state.output())?;
        let (last, is_only_state) = (producer(next)?, returns[&next] == 1);
        let write = match last.op::<EvictRows>() {
            Some(_)
                if last.outputs() == [next] && is_only_state && flow.consumers(next).is_empty() =>
            {
                producer(last.inputs()[0])?
            }
            _ => last,
        };
        let axis = write.op::<WriteRows>()?.axis;
        let grows =
            original(flow, write.inputs()[0]) == past && flow.dims(past)[axis].as_const().is_none();
        grows.then(|| [write.outputs()[0], last.outputs()[0]])
    });
    changed.flatten().collect()
}

/// One of `starts` that is not `expected`, or a negative number if there is none.
fn stray_start(b: &mut Builder, starts: Value, expected: Expr) -> Result<Expr> {
    let stray = b.reduce(Reduction::Max, &[], &b.dims(starts)?, |k, _, entry| {
        let start = k.load(starts, entry).cast(DType::I64);
        start.ne(k.index(expected)).select(start.max(0), -1)
    })?;
    b.read_int(stray)
}
