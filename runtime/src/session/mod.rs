//! A model together with the state that it carries from one run to the next.

mod held;
mod rehearsal;
mod states;

use std::fmt;
use std::sync::Arc;

pub use rehearsal::Rehearsal;
use states::States;

use crate::{Model, Outputs, Result, RunOptions, Signature, Tensor, Value};

/// Runs a model again and again, and gives each of its [states](Model::states) the value that the
/// last run left. A state starts as its input's default, or else as zeros, whose named dims are
/// those of the first run's inputs and otherwise 0. A cache starts empty.
///
/// Any number of sessions may share one model, on any threads. A clone is a fork: it goes on from
/// the same state, whose memory it shares until either of the two runs.
#[derive(Clone)]
pub struct Session {
    model: Arc<Model>,
    states: States,
}

impl Session {
    /// A session that has not run yet.
    pub fn new(model: Arc<Model>) -> Self {
        Self { states: States::new(model.program()), model }
    }

    /// The model that it runs.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// What [`Session::run`] takes and gives: the model's ports that are not state.
    pub fn signature(&self) -> &Signature {
        self.states.signature()
    }

    /// Runs the model on the state and these inputs. If that fails, the state is as it was.
    pub fn run<N: AsRef<str>, V: Into<Value>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::default())
    }

    /// As [`Session::run`], with a deadline, a cancel flag or a profile.
    pub fn run_with<N: AsRef<str>, V: Into<Value>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, V)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let named = inputs.into_iter().map(|(name, value)| (name, value.into()));
        self.states.run(&self.model, named, options)
    }

    /// Forgets all state, and frees its memory.
    pub fn reset(&mut self) {
        self.states.reset();
    }

    /// Keeps only the first `length` positions of every cache, and leaves other states alone. It is
    /// an error if a cache is shorter, or if the model has none.
    pub fn truncate(&mut self, length: usize) -> Result<()> {
        self.states.truncate(self.model.program(), length)
    }

    /// The value of a state, by its input's name. A cache is copied into a dense tensor.
    pub fn state(&self, name: &str) -> Result<Tensor> {
        self.states.get(self.model.program(), name)
    }

    /// Replaces the value of a state, by its input's name. Its named dims are checked by the next run.
    pub fn set_state(&mut self, name: &str, value: Tensor) -> Result<()> {
        self.states.set(self.model.program(), name, value)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("model", &self.model).finish_non_exhaustive()
    }
}
