//! Runs of a model on states that are given as dense tensors, for tools that time or compare it.

use super::states::States;
use crate::{Model, Outputs, Result, RunOptions, Value};

/// One call of a model, which can be made again and again from the same state. The inputs may have
/// any of the states, as dense tensors.
#[doc(hidden)]
pub struct Rehearsal<'m, N> {
    model: &'m Model,
    /// `None` if the model has none.
    states: Option<States>,
    others: Vec<(N, Value)>,
}

impl<'m, N: AsRef<str>> Rehearsal<'m, N> {
    /// Copies the caches among `inputs` into their stores.
    pub fn new(model: &'m Model, inputs: impl IntoIterator<Item = (N, Value)>) -> Result<Self> {
        let program = model.program();
        let mut states = (!program.ties().is_empty()).then(|| States::new(program));
        let mut others = Vec::new();
        for (name, value) in inputs {
            let is_state = model.states().any(|(input, _)| input == name.as_ref());
            match states.as_mut().filter(|_| is_state) {
                Some(states) => states.set(program, name.as_ref(), value.into_tensor()?)?,
                None => others.push((name, value)),
            }
        }
        Ok(Self { model, states, others })
    }

    /// Does what a session would, but leaves the state as it is. It gives the other outputs.
    pub fn run(&mut self, options: &RunOptions) -> Result<Outputs> {
        let inputs = self.others.iter().map(|(name, value)| (name, value.clone()));
        let Some(states) = &mut self.states else { return self.model.run_with(inputs, options) };
        let outcome = states.try_run(self.model, inputs, options)?;
        #[cfg(feature = "vulkan")]
        states.follow(self.model, &outcome.1)?;
        Ok(outcome.0)
    }

    /// Runs once more, and gives every output of the model's signature.
    pub fn finish(self, options: &RunOptions) -> Result<Outputs> {
        let Self { model, states, others } = self;
        let Some(mut states) = states else { return model.run_with(others, options) };
        let Outputs { values, profile, .. } = states.run(model, others.into_iter(), options)?;
        let values = states.among_outputs(model.program(), values)?;
        Ok(Outputs { names: model.output_names.clone(), values, profile })
    }
}
