//! Everything that can go wrong while loading or running a model.

/// The result of a fallible operation of the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tensor could not be made, or a model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An allocation was refused.
    #[error("out of memory: cannot allocate {bytes} bytes; use smaller inputs")]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// A shape's size cannot be represented.
    #[error("a tensor of shape {shape:?} does not fit in memory")]
    TooLarge {
        /// The shape asked for.
        shape: Vec<usize>,
    },
    /// An argument does not suit the operation; the text says what would.
    #[error("{0}")]
    Invalid(String),
}

/// Builds an [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($arg:tt)*) => { $crate::Error::Invalid(format!($($arg)*)) };
}
pub(crate) use invalid;
