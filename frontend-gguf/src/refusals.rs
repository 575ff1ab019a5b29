//! The wording of errors that both formats share.

use std::fmt::Display;

use tensmith_ir::Error;

/// A name in a file may be as long as the file.
const MAX_QUOTED_CHARS: usize = 80;

/// The way to run what the families here do not cover.
pub(crate) const EXPORT: &str = "export the original model to ONNX or with torch.export, or \
    give its transformers module to `tensmith.LanguageModel`";

/// The error for something that changes the result and is not implemented.
pub(crate) fn not_implemented(what: impl Display) -> Error {
    Error::unsupported(format!("{what} is not supported")).with_remedy(EXPORT)
}

/// Text from a file, for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text))
}

pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
