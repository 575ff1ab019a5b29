//! What a model's files say about its text.

use serde::{Deserialize, Serialize};

/// What generating text needs, beyond the model's function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The most tokens that the model was made for.
    pub context: Option<usize>,
    /// The text of a `tokenizer.json`.
    pub tokenizer: Option<String>,
    /// Why there is no tokeniser, and what to do about it.
    pub tokenizer_problem: Option<String>,
    /// The Jinja template that turns messages into a prompt.
    pub chat_template: Option<String>,
    /// The text of the token that starts a sequence, for the template.
    pub bos_token: Option<String>,
    /// The text of the token that ends one.
    pub eos_token: Option<String>,
    /// The tokens at which generation stops, in rising order.
    pub stop_tokens: Vec<u32>,
}

impl Description {
    /// A model whose tokeniser cannot be had still runs on tokens, so that is no error.
    pub(crate) fn set_tokenizer(&mut self, tokenizer: tensmith_ir::Result<String>) {
        match tokenizer {
            Ok(text) => self.tokenizer = Some(text),
            Err(problem) => self.tokenizer_problem = Some(problem.to_string()),
        }
    }

    pub(crate) fn add_stop_tokens(&mut self, tokens: impl IntoIterator<Item = u32>) {
        self.stop_tokens.extend(tokens);
        self.stop_tokens.sort_unstable();
        self.stop_tokens.dedup();
    }
}
