//! Everything that can go wrong while loading or running a model.

use std::path::PathBuf;

/// The result of a fallible operation of the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tensor could not be made, or a model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An allocation was refused.
    #[error("out of memory: cannot allocate {bytes} bytes; use smaller inputs")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// A shape's size cannot be represented.
    #[error("a tensor of shape {shape:?} does not fit in memory")]
    #[non_exhaustive]
    TooLarge {
        /// The shape asked for.
        shape: Vec<usize>,
    },
    /// An argument does not suit the operation; the text says what would.
    #[error("{0}")]
    Invalid(String),
    /// An input does not match the model's signature.
    #[error("input `{name}`: {problem}")]
    Input {
        /// The input's name.
        name: String,
        /// What was expected, and what came.
        problem: String,
    },
    /// A step of the model failed.
    #[error("{node}: {cause}")]
    #[non_exhaustive]
    Node {
        /// The node of the source model that the step came from.
        node: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
    /// The run's cancel flag was raised.
    #[error("the run was cancelled")]
    Cancelled,
    /// The run's deadline passed.
    #[error("the run did not finish by its deadline")]
    DeadlineExceeded,
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// A file is not an artifact that this runtime can load.
    #[error("{} {problem}; compile the model again", path.display())]
    #[non_exhaustive]
    Artifact {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The model was compiled for a processor with abilities that this one lacks.
    #[error(
        "this machine lacks what the model was compiled for ({missing}); compile it for this CPU"
    )]
    UnsupportedCpu {
        /// The architecture or the features.
        missing: String,
    },
    /// The model's object code could not be made executable.
    #[error("cannot load the model's code: {0}")]
    Link(String),
    /// The model is for a GPU, and there is none that can run it, or its own has failed.
    #[cfg(feature = "vulkan")]
    #[error("{problem}")]
    #[non_exhaustive]
    Device {
        /// What is wrong, and what can be done.
        problem: String,
    },
}

/// Builds an [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($arg:tt)*) => { $crate::Error::Invalid(format!($($arg)*)) };
}
pub(crate) use invalid;
