//! The functions of the headers in `include/`, which document them.
//!
//! A handle is a `Box` where C owns it and a reference where C borrows it, each in an `Option`
//! because C may pass null. The rest of the headers' contract is taken on trust.

mod arguments;
mod error;
mod model;
mod options;
mod port;
mod run;
mod session;
mod strings;
mod value;
#[cfg(feature = "vulkan")]
mod vulkan;

use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn tensmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
