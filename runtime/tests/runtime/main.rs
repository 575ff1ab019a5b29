//! The runtime through its public interface.

mod artifacts;
mod dtypes;
mod entries;
mod format;
mod loaded_code;
mod matrices;
mod programs;
mod running;
mod sequences;
mod tensors;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: tensmith_runtime::Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}
