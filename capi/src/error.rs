//! Errors as values.

use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tensmith_runtime::Error;

use crate::arguments::c_string;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Code {
    Argument = 1,
    Io = 2,
    Artifact = 3,
    Cpu = 4,
    Input = 5,
    Run = 6,
    Memory = 7,
    Cancelled = 8,
    Timeout = 9,
    Internal = 10,
    #[cfg(feature = "vulkan")]
    Device = 11,
}

impl Code {
    fn of(error: &Error) -> Option<Self> {
        Some(match error {
            Error::Io { .. } => Self::Io,
            Error::Artifact { .. } | Error::Link(_) => Self::Artifact,
            Error::UnsupportedCpu { .. } => Self::Cpu,
            #[cfg(feature = "vulkan")]
            Error::Device { .. } => Self::Device,
            Error::Input { .. } => Self::Input,
            Error::OutOfMemory { .. } | Error::TooLarge { .. } => Self::Memory,
            Error::Cancelled => Self::Cancelled,
            Error::DeadlineExceeded => Self::Timeout,
            Error::Node { cause, .. } => return Self::of(cause),
            _ => return None,
        })
    }

    /// Converts an error of the runtime. It gets this code unless its kind has one of its own.
    pub(crate) fn by_default(self) -> impl Fn(Error) -> Failure {
        move |error| Failure::new(Self::of(&error).unwrap_or(self), error)
    }
}

/// A `tensmith_error`.
pub(crate) struct Failure {
    code: Code,
    message: CString,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// What a function that can fail returns: null for success.
pub(crate) type Status = Option<Box<Failure>>;

impl Failure {
    fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: c_string(&message.to_string()) }
    }

    pub(crate) fn argument(message: impl Display) -> Self {
        Self::new(Code::Argument, message)
    }
}

/// Does the work of a function that can fail. A panic stops here.
pub(crate) fn attempt(work: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref().copied().or(panic.downcast_ref().map(String::as_str));
        let cause = text.unwrap_or("a panic");
        Err(Failure::new(
            Code::Internal,
            format!("{cause}; this is a bug in Tensmith, please report it"),
        ))
    });
    outcome.err().map(Box::new)
}

/// Frees a handle, which C does not expect to fail.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(handle)));
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_error_code(error: Option<&Failure>) -> i32 {
    error.map_or(0, |error| error.code as i32)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_error_message(error: Option<&Failure>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_error_free(error: Option<Box<Failure>>) {
    free(error);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let failure = attempt(|| panic!("broken\0{}", String::from("rule"))).unwrap();
        assert_eq!(failure.code, Code::Internal);
        assert!(failure.message.to_str().unwrap().starts_with("broken\\0rule; this is a bug"));
    }
}
