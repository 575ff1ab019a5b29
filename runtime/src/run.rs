//! The options of one run, and what it gives back.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::invalid;
use crate::{Error, Result, Tensor, Value};

/// How to run a model once. A run stops soon after it is told to, even inside a kernel.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub(crate) profile: bool,
    cancel_flag: Option<Arc<AtomicBool>>,
    cancel_when: Option<Condition>,
    deadline: Option<Instant>,
}

#[derive(Clone)]
struct Condition(Arc<dyn Fn() -> bool + Send + Sync>);

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Condition")
    }
}

impl RunOptions {
    /// Records every kernel launch, for [`Outputs::profile`].
    #[must_use]
    pub fn profile(mut self, profile: bool) -> Self {
        self.profile = profile;
        self
    }

    /// Stops the run with [`Error::Cancelled`] once `flag` is true.
    #[must_use]
    pub fn cancel_flag(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancel_flag = Some(flag);
        self
    }

    /// Stops the run with [`Error::Cancelled`] once `condition` gives true. It is asked very often,
    /// and only on the thread that runs the model.
    #[must_use]
    pub fn cancel_when(mut self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.cancel_when = Some(Condition(Arc::new(condition)));
        self
    }

    /// Stops the run with [`Error::DeadlineExceeded`] once `deadline` has passed.
    #[must_use]
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    pub(crate) fn may_stop(&self) -> bool {
        self.cancel_flag.is_some() || self.cancel_when.is_some() || self.deadline.is_some()
    }

    pub(crate) fn poll(&self) -> Result<()> {
        if self.cancel_flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
            || self.cancel_when.as_ref().is_some_and(|condition| condition.0())
        {
            return Err(Error::Cancelled);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::DeadlineExceeded);
        }
        Ok(())
    }
}

/// One launch of a kernel or call of a builtin. Times count from the start of the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaunchRecord {
    /// The position in the bytecode, which the launches of one step in a loop share.
    pub step: usize,
    /// A few words on the kernel's schedule, or the builtin's name.
    pub name: String,
    /// Where it ran: `cpu` or `vulkan`. A copy between the two is the device's work.
    #[cfg(feature = "vulkan")]
    pub device: &'static str,
    /// The types of a kernel's operands and results, as in `f32[n, 8], f32[8] -> f32[n, 8]`.
    pub types: String,
    /// The nodes of the source model that it computes.
    pub source: String,
    /// The values of the kernel's size parameters.
    pub sizes: Vec<i64>,
    /// Into how many parts its work was cut for threads to share.
    pub tasks: u64,
    /// An estimate of its arithmetic operations.
    pub flops: u64,
    /// The total size of its buffers.
    pub bytes: u64,
    /// When it began.
    pub start: Duration,
    /// How long the caller waited for it, or how long a GPU took.
    pub duration: Duration,
    /// Which threads worked on it when.
    pub spans: Vec<ThreadSpan>,
}

/// A stretch of time that one thread spent in a kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ThreadSpan {
    /// The thread's number; the caller is 0.
    pub thread: usize,
    /// When it took its first task.
    pub start: Duration,
    /// When it finished its last.
    pub end: Duration,
}

/// The results of a run, by name and in the signature's order.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) names: Arc<[String]>,
    pub(crate) values: Vec<Value>,
    pub(crate) profile: Vec<LaunchRecord>,
}

impl Outputs {
    /// The output of that name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The output of that name, which must be a tensor.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.named(name)?.as_tensor()
    }

    /// The output of that name, which must be strings.
    pub fn strings(&self, name: &str) -> Result<&crate::Strings> {
        self.named(name)?.as_strings()
    }

    fn named(&self, name: &str) -> Result<&Value> {
        let unknown = || invalid!("the model has no output `{name}`; it has {:?}", self.names);
        self.get(name).ok_or_else(unknown)
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    /// The outputs in order.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// The outputs in order.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }

    /// The launches in order, if [`RunOptions::profile`] asked for them.
    pub fn profile(&self) -> &[LaunchRecord] {
        &self.profile
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<(String, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.names.iter().cloned().zip(self.values).collect::<Vec<_>>().into_iter()
    }
}
