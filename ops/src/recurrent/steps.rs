//! The loop that recurrent layers share.

use tensmith_ir::{Builder, Expr, LoopStep, PartialType, Result, TensorType, Value};

use crate::sequence;

/// Builds one step from its number and the states. Gives the next states, then a row of each output.
type Step<'a> = &'a mut dyn FnMut(&mut Builder, Expr, &[Value]) -> Result<Vec<Value>>;

/// Takes `count` steps. Gives the last states, then each output with its rows stacked along a new
/// first axis. Time and memory are linear in `count`.
pub(super) fn take_steps(
    b: &mut Builder,
    count: Expr,
    states: &[Value],
    rows: &[TensorType],
    step: Step<'_>,
) -> Result<Vec<Value>> {
    let mut initial = states.to_vec();
    for row in rows {
        initial.push(sequence::empty(b, PartialType::of(row))?);
    }
    let mut last = b.repeat(count, &initial, &mut |b, number, carried| {
        let mut next = step(b, number, &carried[..states.len()])?;
        for (row, &list) in next.iter_mut().zip(carried).skip(states.len()) {
            *row = sequence::insert(b, list, *row, None)?;
        }
        Ok(LoopStep::counted(next))
    })?;
    for (output, row) in last[states.len()..].iter_mut().zip(rows) {
        let stacked = sequence::stack(b, *output, 0)?;
        *output = b.reshape(stacked, &[&[count], row.dims()].concat())?;
    }
    Ok(last)
}
