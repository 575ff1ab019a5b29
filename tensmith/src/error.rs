//! Everything that can go wrong between a model's file and its results.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of compiling or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be compiled or run. The text gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A file is not of a kind that can be used here, or is damaged.
    #[error("{} {problem}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What it is, and what to do.
        problem: String,
    },
    /// A setting or a request cannot be followed, whatever the model.
    #[error("{0}")]
    Options(String),
    /// The model is invalid, unsupported or past a limit; the inner error says which, and where.
    #[error(transparent)]
    Compile(#[from] tensmith_ir::Error),
    /// LLVM could not compile a kernel.
    #[error(transparent)]
    Codegen(#[from] tensmith_codegen_llvm::Error),
    /// The compiled model could not be loaded, saved or run.
    #[error(transparent)]
    Runtime(#[from] tensmith_runtime::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action: "read", path: path.to_owned(), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action: "write", path: path.to_owned(), cause }
    }
}
