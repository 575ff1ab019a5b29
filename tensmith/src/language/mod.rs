//! Language models: a decoder with its cache, its tokeniser and its chat template.
//!
//! ```no_run
//! use tensmith::LanguageModel;
//! use tensmith::language::{GenerateOptions, Message};
//!
//! let model = LanguageModel::open("model.gguf")?;
//! let chat = [Message::user("Why is the sky blue?")];
//! for text in model.generate(&chat, &GenerateOptions::new().max_tokens(200))? {
//!     print!("{}", text?);
//! }
//! # Ok::<(), tensmith::Error>(())
//! ```
//!
//! Nothing here makes a model fast. Any decoder is wrapped in a step function whose caches are
//! state, and the compiler does the rest. `docs/language-models.md` is the manual.

mod caches;
mod generate;
mod json;
mod model;
mod open;
mod options;
mod prompt;
mod sample;
mod sequence;
mod step;
mod stream;
mod template;
mod tokenizer;

#[doc(hidden)]
pub use generate::Generator;
pub use generate::{Generation, Statistics, StopReason};
pub use model::LanguageModel;
pub use options::GenerateOptions;
pub use prompt::{Message, Prompt};
pub use sequence::Sequence;

/// An argument of a call is wrong, and the call has changed nothing.
fn bad_argument(name: &str, problem: impl std::fmt::Display) -> crate::Error {
    tensmith_runtime::Error::Input { name: name.to_owned(), problem: problem.to_string() }.into()
}
