//! Rust's errors and panics as the exceptions of `tensmith._errors`, with the same messages.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::{PyErr, PyResult, import_exception};
use tensmith::{ir, runtime};

import_exception!(tensmith._errors, Error);
import_exception!(tensmith._errors, DeadlineError);
import_exception!(tensmith._errors, DeviceError);
import_exception!(tensmith._errors, FileError);
import_exception!(tensmith._errors, InputError);
import_exception!(tensmith._errors, MissingFileError);
import_exception!(tensmith._errors, UnsupportedError);

pub fn exception(error: impl Into<tensmith::Error>) -> PyErr {
    use tensmith::Error::{Compile, Io, Runtime};

    let error = error.into();
    let message = error.to_string();
    match error {
        Io { cause, .. } | Runtime(runtime::Error::Io { cause, .. }) => match cause.kind() {
            io::ErrorKind::NotFound => MissingFileError::new_err(message),
            _ => FileError::new_err(message),
        },
        Compile(error) if error.kind() == ir::ErrorKind::Unsupported => {
            UnsupportedError::new_err(message)
        }
        Runtime(runtime::Error::UnsupportedCpu { .. }) => UnsupportedError::new_err(message),
        Runtime(runtime::Error::Device { .. }) => DeviceError::new_err(message),
        Runtime(runtime::Error::Input { .. }) => InputError::new_err(message),
        Runtime(runtime::Error::DeadlineExceeded) => DeadlineError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// Does `work`, and turns a panic into a `tensmith.Error`. PyO3's own `PanicException` would pass
/// through a server's `except Exception`.
pub fn guarded<T, E: Into<tensmith::Error>>(work: impl FnOnce() -> Result<T, E>) -> PyResult<T> {
    let outcome: tensmith::Result<T> =
        catch_unwind(AssertUnwindSafe(|| work().map_err(Into::into))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Err(ir::Error::internal(text).into())
        });
    outcome.map_err(exception)
}
