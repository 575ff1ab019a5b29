//! Running a function without compiling it.

use std::borrow::Cow;

use tensmith_ir::{Function, Target, Type};
use tensmith_passes::{Options, emit, run_pass};

use crate::compiler::on_large_stack;
use crate::{Result, Signature, Value};

/// Runs a function in the reference interpreter, which is slow and defines the right answer. The
/// inputs are named and checked as a compiled model's are, and the outputs come in its order.
/// States are plain inputs and outputs here, and so are the stores and shapes of caches.
pub fn interpret<N: AsRef<str>, V: Into<Value>>(
    function: &Function,
    inputs: impl IntoIterator<Item = (N, V)>,
) -> Result<Vec<Value>> {
    let mut flat = without_tuples(function)?;
    if flat.states().iter().any(|state| state.cache().is_some()) {
        flat = Cow::Owned(flat.into_owned().with_states(Vec::new())?);
    }
    let named = inputs.into_iter().map(|(name, value)| (name, value.into()));
    let default = |index: usize| flat.inputs()[index].default().cloned().map(Value::from);
    let inputs = emit::signature(&flat)?.bind(named, |index| default(index).unwrap_or_default())?;
    on_large_stack(|| Ok(tensmith_ir::interpret(function, &inputs)?))
}

/// The signature that the function will have once it is compiled.
pub fn signature(function: &Function) -> Result<Signature> {
    Ok(emit::signature(&*without_tuples(function)?)?)
}

/// The function with an input or output for each field of a tuple, as the pipeline names them.
fn without_tuples(function: &Function) -> Result<Cow<'_, Function>> {
    let mut ports = function.body().params().iter().chain(function.body().results());
    if !ports.any(|&value| matches!(function.ty(value), Type::Tuple(_))) {
        return Ok(Cow::Borrowed(function));
    }
    let options = Options::new(Target::host()?);
    let flat = on_large_stack(|| Ok(run_pass("flatten-tuples", function.clone(), &options)?))?;
    Ok(Cow::Owned(flat))
}
