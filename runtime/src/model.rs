//! A compiled model, ready to run.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::error::invalid;
use crate::memory::lock_briefly;
use crate::program::Program;
use crate::vm::{Executable, Frame};
use crate::{Error, LaunchRecord, Outputs, Result, RunOptions, Signature, Value};

/// A compiled model. Any number of threads may run it at once.
pub struct Model {
    pub(crate) executable: Executable,
    pub(crate) output_names: Arc<[String]>,
    /// The registers and arenas of finished runs, for the next ones.
    idle_frames: Mutex<Vec<Frame>>,
}

impl Model {
    /// Maps a `.tsm` artifact into memory. The weights are not read until they are used.
    ///
    /// An artifact is native code: load only those you would run as a program. Replace one by
    /// renaming over it, as [`Model::save`] does. Writing into it, as `cp` does, changes this
    /// model's results, and cutting it short kills the process with `SIGBUS`. Where that may happen,
    /// use [`Model::read`].
    ///
    /// Of an artifact with several entries, this is the first.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::link(Program::load(path)?)
    }

    /// As [`Model::load`], but copies the artifact into memory and checks its weights too. Nothing
    /// that then happens to the file affects the model.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::link(Program::read(path)?)
    }

    /// **Unstable.** Makes a compiler's output runnable, without copying its weights.
    ///
    /// The program is native code, and is trusted as an artifact is.
    pub fn from_program(program: Program) -> Result<Self> {
        match program.is_closed() {
            true => Self::link(program),
            false => {
                Err(Error::Link("its bytecode refers to something that it does not have".into()))
            }
        }
    }

    /// For a program that is known to be closed, as one that was just read is.
    fn link(program: Program) -> Result<Self> {
        let output_names = program.signature().outputs().iter().map(|port| port.name.clone());
        let output_names = output_names.collect();
        Ok(Self {
            executable: Executable::link(program)?,
            output_names,
            idle_frames: Mutex::default(),
        })
    }

    /// Writes an artifact. If this fails, a file already at `path` is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.program().save(path)
    }

    /// The names and types of the inputs and outputs.
    pub fn signature(&self) -> &Signature {
        self.program().signature()
    }

    /// The names of each input and of the output that a [`Session`](crate::Session) gives it next.
    pub fn states(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.program().ties().iter().map(|tie| self.program().tied_names(tie))
    }

    /// **Unstable.** The bytecode, kernels and weights.
    pub fn program(&self) -> &Program {
        &self.executable.program
    }

    /// Sets how many threads share a kernel, the caller included, up to 1,024. The default, and 0,
    /// is one per available core. Results do not depend on it.
    ///
    /// All models borrow from one set of workers, so runs at the same time may each get fewer.
    pub fn set_threads(&self, threads: usize) {
        self.executable.threads.resize(threads);
    }

    /// How many threads share a kernel.
    pub fn threads(&self) -> usize {
        self.executable.threads.count()
    }

    /// Runs the model on named inputs, which are checked against the signature. States are inputs and
    /// outputs like any other here; a model with a cache runs only in a [`Session`](crate::Session).
    pub fn run<N: AsRef<str>, V: Into<Value>>(
        &self,
        inputs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::default())
    }

    /// As [`Model::run`], with a deadline, a cancel flag or a profile.
    pub fn run_with<N: AsRef<str>, V: Into<Value>>(
        &self,
        inputs: impl IntoIterator<Item = (N, V)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        if self.program().has_caches() {
            return Err(invalid!(
                "the model keeps a cache that grows in place, so run it in a session, or compile \
                 it without state"
            ));
        }
        let named = inputs.into_iter().map(|(name, value)| (name, value.into()));
        let inputs = self.signature().bind(named, |index| self.program().default_value(index))?;
        let (values, profile) = self.run_checked_inputs(inputs, options)?;
        #[cfg(feature = "vulkan")]
        let values = self.with_states_on_host(values, options)?;
        Ok(Outputs { names: self.output_names.clone(), values, profile })
    }

    pub(crate) fn run_checked_inputs(
        &self,
        inputs: Vec<Value>,
        options: &RunOptions,
    ) -> Result<(Vec<Value>, Vec<LaunchRecord>)> {
        let idle = lock_briefly(&self.idle_frames).and_then(|mut frames| frames.pop());
        let mut frame = idle.unwrap_or_else(|| Frame::new(self.program(), &self.executable.user));
        let outcome = self.executable.run(&mut frame, inputs, options);
        if let Some(mut frames) = lock_briefly(&self.idle_frames) {
            frames.push(frame);
        }
        outcome
    }
}

#[cfg(feature = "vulkan")]
impl Model {
    /// The GPU that it runs on, or `None` if it was compiled for a CPU. It is an error if none can run it.
    pub fn device(&self) -> Result<Option<crate::vulkan::Device>> {
        self.executable.placement.as_ref().map(|own| own.device(self.program())).transpose()
    }

    /// Chooses the GPU for later runs, by its number among the [devices](crate::vulkan::devices) or
    /// by a part of its name.
    pub fn set_device(&self, device: &str) -> Result<()> {
        let placement = self.executable.placement.as_ref().ok_or_else(|| {
            invalid!(
                "the model is for a CPU, and takes no device; compile it for the target `vulkan`"
            )
        })?;
        placement.set_device(self.program(), device)
    }

    /// A run leaves the states on its GPU, as a session wants them.
    fn with_states_on_host(
        &self,
        mut outputs: Vec<Value>,
        options: &RunOptions,
    ) -> Result<Vec<Value>> {
        let ties = self.program().ties();
        if !ties.is_empty() {
            let states = ties.iter().map(|tie| outputs[tie.output].as_tensor().cloned());
            let mut states = states.collect::<Result<Vec<_>>>()?;
            self.executable.download(&mut states, options)?;
            ties.iter().zip(states).for_each(|(tie, state)| outputs[tie.output] = state.into());
        }
        Ok(outputs)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("signature", self.signature()).finish_non_exhaustive()
    }
}
