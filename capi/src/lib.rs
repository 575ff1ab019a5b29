//! The functions of `include/tensmith.h`, which documents them.
//!
//! A handle is a `Box` where C owns it and a reference where C borrows it, each in an `Option`
//! because C may pass null. The rest of the header's contract is taken on trust.

mod arguments;
mod error;
mod model;
mod options;
mod port;
mod run;
mod session;
mod strings;
mod value;

use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn tensmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
