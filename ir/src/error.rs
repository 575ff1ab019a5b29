//! The error that building, transforming or interpreting a function can give.

use std::fmt;

/// The result of an operation on the IR.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who has to act on an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program or its input is wrong.
    Invalid,
    /// The program is valid, but Tensmith cannot compile it.
    Unsupported,
    /// The program is past a stated limit.
    Limit,
    /// Tensmith broke one of its own invariants.
    Internal,
}

/// What went wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    node: Option<String>,
    remedy: Option<String>,
    operators: Box<[String]>,
    /// Whether it is a check on sizes that would fail if it were reached.
    pub(crate) is_foreseen: bool,
    /// Whether it would go away if a condition were known; see `Builder::question`.
    pub(crate) is_undecided: bool,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self {
            kind,
            cause: cause.to_string(),
            node: None,
            remedy: None,
            operators: Box::default(),
            is_foreseen: false,
            is_undecided: false,
        }
    }

    /// The program or its input is wrong.
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    /// The program is valid, but cannot be compiled.
    pub fn unsupported(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, cause)
    }

    /// The program is past a stated limit.
    pub fn limit(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, cause)
    }

    /// A size or an index is past what an expression can hold.
    #[doc(hidden)]
    pub fn size_overflow() -> Self {
        Self::limit("a size is too large, or its formula too long, to compute")
            .with_remedy("if it is computed from the inputs' shapes, pin those with --shape")
    }

    /// An invariant of the compiler does not hold.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, cause)
            .with_remedy("this is a bug in Tensmith; please report it with the model")
    }

    /// Names the source node, unless an inner one is already named.
    #[must_use]
    pub fn at(mut self, node: &str) -> Self {
        if self.node.is_none() && !node.is_empty() {
            self.node = Some(node.to_owned());
        }
        self
    }

    pub(crate) fn foreseen(self) -> Self {
        Self { is_foreseen: true, ..self }
    }

    pub(crate) fn undecided(self, is_undecided: bool) -> Self {
        Self { is_undecided, ..self }
    }

    /// Names a place in the text form instead, unless an inner one is already named.
    pub(crate) fn in_text(mut self, line: usize, column: usize) -> Self {
        let is_place = |node: &str| node.starts_with("line ") && node.contains(", column ");
        if !self.node().is_some_and(is_place) {
            self.node = Some(format!("line {line}, column {column}"));
        }
        self
    }

    /// Says what the user can do.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.remedy = Some(remedy.to_string());
        self
    }

    /// Lists the source format's operators that cannot be imported.
    #[must_use]
    pub fn with_operators(
        mut self,
        operators: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.operators = operators.into_iter().map(Into::into).collect();
        self
    }

    /// Every operator of the model that cannot be imported, if that is what went wrong.
    pub fn operators(&self) -> &[String] {
        &self.operators
    }

    /// Who has to act.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The source node at fault.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = &self.node {
            write!(f, "{node}: ")?;
        }
        f.write_str(&self.cause)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}

impl From<tensmith_runtime::Error> for Error {
    fn from(error: tensmith_runtime::Error) -> Self {
        Self::invalid(error)
    }
}
