//! What the importers share. Each of them exports [`Options`] and [`operators`]. The modules serve
//! the authors of operators and importers.
//!
//! ```
//! let options = tensmith_frontend::Options::default().with_shape("input_ids", [1, 128]);
//! # assert!(options.check_pinned(&["input_ids"]).is_ok());
//! # assert!(options.check_pinned(&["pixels"]).is_err());
//! ```

#![deny(unsafe_code)]

pub mod attributes;
#[doc(hidden)]
pub mod downloads;
#[allow(unsafe_code)]
mod files;
pub mod inlining;
#[doc(hidden)]
pub mod meeting;
pub mod operators;
mod options;
pub mod order;
#[doc(hidden)]
pub mod ranks;
#[doc(hidden)]
pub mod versions;
pub mod window;
#[doc(hidden)]
pub mod zip_file;

use std::fmt::Display;

use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops::strings::are_strings;

#[doc(hidden)]
pub use files::Files;
pub use options::Options;

/// The error for a file that cannot be `what` it is meant to be.
#[doc(hidden)]
pub fn damaged(what: &str, reason: impl Display) -> Error {
    Error::invalid(format!("the {what} is truncated or damaged ({reason})"))
        .with_remedy("download or copy it again")
}

/// As [`damaged`], for a decoder's error. Protobuf's starts with the whole path to the field,
/// which can be very long.
#[doc(hidden)]
pub fn undecodable(what: &str, error: impl Display) -> Error {
    let error = error.to_string();
    // Neither prost nor serde_json has another way to tell.
    if error.contains("recursion limit") {
        return Error::limit(format!("the {what} nests its branches and loops too deep"))
            .with_remedy("docs/limits.md has the depth that each format may have");
    }
    damaged(what, error.rsplit(": ").next().unwrap_or_default())
}

/// What stands beside `word` in `choices`, or the first if there is no word. `holder` is the
/// attribute or argument that the word came from.
#[doc(hidden)]
pub fn choose<T: Copy>(holder: &str, word: Option<&str>, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(choice, _)| word.is_none_or(|word| word == *choice));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<&str> = choices.iter().map(|(choice, _)| *choice).collect();
        let word = word.unwrap_or_default();
        Error::unsupported(format!("{holder} is {word:?}, but must be one of {words:?}"))
    })
}

/// Whether `name` is one of the words in `names`.
#[doc(hidden)]
pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

/// Checks input `at` of a node that moves strings. It must be strings if it `holds_elements`, and
/// else numbers, such as indices.
#[doc(hidden)]
pub fn check_moved_input(b: &Builder, at: usize, input: Value, holds_elements: bool) -> Result<()> {
    if are_strings(b, input) == holds_elements {
        return Ok(());
    }
    let expected = if holds_elements { "strings" } else { "numbers" };
    Err(b.invalid(format!("input {at} must be {expected}, not {}", b.ty(input))))
}

/// For tests: leaves a model that one has built where `cargo xtask fuzz-parsers` takes its seeds.
#[doc(hidden)]
pub fn keep_as_seed(model: &[u8], extension: &str) {
    if let Some(folder) = std::env::var_os("TENSMITH_KEEP_TEST_MODELS") {
        let name = format!("{:08x}.{extension}", crc32fast::hash(model));
        std::fs::write(std::path::Path::new(&folder).join(name), model).expect("the folder exists");
    }
}
