//! Text to tokens and back.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tensmith_frontend_gguf::Description;

use crate::{Error, Result};

pub(super) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    pub begin: Option<u32>,
    pub end: Option<u32>,
}

/// The library trusts a tokeniser's file in places, and panics on some damaged ones.
fn guarded<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err("its parts do not fit together".into())).map_err(|cause| {
        format!(
            "the model's tokeniser cannot be used ({cause}); download it again, or give another"
        )
    })
}

impl Tokenizer {
    pub fn parse(description: &Description) -> Result<Self, String> {
        let json = description.tokenizer.as_deref().ok_or_else(|| {
            let remedy = "put its tokenizer.json beside it, or name a tokenizer";
            let problem = description.tokenizer_problem.as_deref().unwrap_or(remedy);
            format!("the model has no tokeniser, so it can only be fed tokens: {problem}")
        })?;
        let inner = guarded(|| {
            let mut inner: tokenizers::Tokenizer = json.parse()?;
            // A file keeps the settings of whoever saved it, which would cut a prompt in silence.
            inner.with_padding(None).with_truncation(None)?;
            Ok(inner)
        })?;
        // Parsing takes several times the memory that the result keeps.
        tensmith_runtime::trim_heap();
        let id = |token: &Option<String>| inner.token_to_id(token.as_deref()?);
        Ok(Self { begin: id(&description.bos_token), end: id(&description.eos_token), inner })
    }

    pub fn encode(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<u32>> {
        let encoding = guarded(|| self.inner.encode_fast(text, adds_special_tokens));
        Ok(encoding.map_err(Error::Options)?.get_ids().to_vec())
    }

    /// With the special tokens that the tokeniser adds, unless the text has the first one itself.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        let begin = self.begin.and_then(|begin| self.inner.id_to_token(begin));
        self.encode(text, !begin.is_some_and(|begin| text.starts_with(&begin)))
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        guarded(|| self.inner.decode(tokens, true)).map_err(Error::Options)
    }
}
