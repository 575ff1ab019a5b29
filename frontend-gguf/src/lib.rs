//! **Unstable.** Imports language models from GGUF files and Hugging Face folders as graph IR.
//! Neither format holds a graph, so this crate describes the Llama, Mistral, Qwen2 and Qwen3
//! families itself. PyTorch is not needed.
//!
//! ```
//! use tensmith_frontend_gguf::{Options, import};
//!
//! let function = import("tests/fixtures/llama.gguf".as_ref(), &Options::default())?;
//! let (name, value) = function.outputs().next().unwrap();
//! assert_eq!((name, function.ty(value).to_string().as_str()), ("logits", "f32[batch, tokens, 24]"));
//! # Ok::<(), tensmith_frontend_gguf::Error>(())
//! ```

#![forbid(unsafe_code)]

mod config;
mod decoder;
mod description;
mod gguf;
mod hub;
mod refusals;
mod rotary;
mod signature;
mod tensors;
mod tokenizer;
mod weights;

use std::path::Path;

use bytes::Bytes;
use tensmith_frontend::operators::Operators;
use tensmith_ir::Function;

pub use description::Description;
#[doc(hidden)]
pub use hub::{CONFIG_FILE, has_safetensors};
#[doc(hidden)]
pub use tensmith_frontend::Files;
pub use tensmith_frontend::Options;
pub use tensmith_ir::Error;

/// Imports the GGUF file at `path`, or the Hugging Face folder there, as one step of a decoder.
///
/// | | Name | Type |
/// |---|---|---|
/// | In | `input_ids` | `i64[batch, tokens]` |
/// | In | `past_key_values.N.key`, `.value` | `f32[batch, key heads, past, width]` |
/// | Out | `logits` | `f32[batch, tokens, vocabulary]` |
/// | Out | `present.N.key`, `.value` | `f32[batch, key heads, past + tokens, width]` |
///
/// Weights are mapped, not read: the files must not change while the function lives.
pub fn import(path: &Path, options: &Options) -> Result<Function, Error> {
    let _span = tracing::info_span!("import_language_model").entered();
    let files = options.files();
    if path.is_dir() {
        check_options(options, "Hugging Face folder")?;
        let (config, tensors) = hub::open(path, &files)?;
        return decoder::build(&config, tensors, options);
    }
    check_options(options, "GGUF file")?;
    let (config, tensors) = gguf::open(files.map(path)?, Some((path, &files)))?;
    decoder::build(&config, tensors, options)
}

/// As [`import`], for a GGUF file that is in memory.
pub fn import_bytes(
    bytes: impl AsRef<[u8]> + Send + 'static,
    options: &Options,
) -> Result<Function, Error> {
    let _span = tracing::info_span!("import_language_model").entered();
    check_options(options, "GGUF file")?;
    let (config, tensors) = gguf::open(Bytes::from_owner(bytes), None)?;
    decoder::build(&config, tensors, options)
}

/// What the GGUF file at `path`, or the folder there, says about the model's text. The
/// architecture may be any, and a folder may lack any of its files.
#[doc(hidden)]
pub fn describe(path: &Path, files: &Files) -> Result<Description, Error> {
    if path.is_dir() { hub::describe(path, files) } else { gguf::describe(&files.map(path)?) }
}

/// As [`describe`], for a GGUF file that is in memory.
#[doc(hidden)]
pub fn describe_bytes(bytes: &[u8]) -> Result<Description, Error> {
    gguf::describe(bytes)
}

/// What decides which files [`import`] reads for `path`, apart from their contents. A cache's key
/// needs it.
#[doc(hidden)]
pub fn choice_of_files(path: &Path) -> String {
    match path.is_dir() {
        true => hub::choice_of_files(path),
        false => gguf::stem_of_parts(path).unwrap_or_default().to_owned(),
    }
}

fn check_options(options: &Options, format: &str) -> Result<(), Error> {
    options.check_only_shapes(format)?;
    options.check_no_feeds(format)?;
    // The model has no nodes of its own, so none can be defined from outside.
    Operators::new(options)?.check_names(std::iter::empty::<(&str, _)>())
}
