//! The loop that recurrent layers share.

use tensmith_ir::{Builder, Expr, LoopStep, Result, TensorType, Value};

use crate::check::call;
use crate::fill;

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
        initial.push(fill(b, row.dtype(), 0.0, &[&[count], row.dims()].concat())?);
    }
    b.repeat(count, &initial, &mut |b, number, carried| {
        let mut next = step(b, number, &carried[..states.len()])?;
        for ((row, &all), ty) in next.iter_mut().zip(carried).skip(states.len()).zip(rows) {
            let own = b.reshape(*row, ty.dims())?;
            *row =
                call(b, "scatter.run", &[all, own], &[number * ty.elements()], b.ty(all).clone())?;
        }
        Ok(LoopStep::counted(next))
    })
}
