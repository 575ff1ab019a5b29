//! The tokens of one text, and their cache.

use std::fmt;

use tensmith_runtime::Session;

use super::step::{LOGITS, TOKENS};
use super::{GenerateOptions, Generation, LanguageModel, Prompt, bad_argument};
use crate::{Result, RunOptions, Tensor};

/// The tokens that a model has read, with their keys and values.
///
/// A clone is a fork: it shares the cache until one of the two grows. A call that fails or is
/// cancelled leaves the sequence as it was.
#[derive(Clone)]
pub struct Sequence {
    model: LanguageModel,
    session: Session,
    tokens: Vec<u32>,
    /// How many of the tokens the session has. The rest are read along with the next ones.
    cached: usize,
}

impl Sequence {
    pub(super) fn new(model: LanguageModel) -> Self {
        Self { session: Session::new(model.step.clone()), model, tokens: Vec::new(), cached: 0 }
    }

    /// The model that reads it.
    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    /// The tokens so far.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// How many tokens there are.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Appends `tokens`, and gives the logits of the next one, as `f32[vocabulary]`.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Tensor> {
        self.feed_with(tokens, &RunOptions::default())
    }

    /// As [`feed`](Self::feed), with a deadline or a way to cancel.
    pub fn feed_with(&mut self, tokens: &[u32], options: &RunOptions) -> Result<Tensor> {
        self.replace_end(self.len(), tokens, options)
    }

    /// Keeps only the first `length` tokens.
    pub fn truncate(&mut self, length: usize) -> Result<()> {
        if length > self.len() {
            let problem = format!("cannot keep {length} tokens of a sequence of {}", self.len());
            return Err(bad_argument("length", problem));
        }
        self.forget_after(length)?;
        self.tokens.truncate(length);
        Ok(())
    }

    /// Continues a prompt, which is the whole text or chat so far. As much of the cache is kept as
    /// the prompt starts with, and the sequence then holds the prompt and the new tokens.
    pub fn generate<'a>(
        &mut self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Generation<&mut Self>> {
        Generation::new(self, prompt.into(), options)
    }

    /// How many of `tokens` need not be read again to find what follows them.
    pub(super) fn reusable(&self, tokens: &[u32]) -> usize {
        let pairs = self.tokens[..self.cached].iter().zip(tokens);
        pairs.take_while(|(old, new)| old == new).count().min(tokens.len().saturating_sub(1))
    }

    /// Appends a token whose logits may never be asked for.
    pub(super) fn push_unread(&mut self, token: u32) {
        self.tokens.push(token);
    }

    /// Puts `new` after the first `kept` tokens, and gives the logits of the next.
    pub(super) fn replace_end(
        &mut self,
        kept: usize,
        new: &[u32],
        options: &RunOptions,
    ) -> Result<Tensor> {
        if new.is_empty() {
            return Err(bad_argument(TOKENS, "there are none; give at least one"));
        }
        self.model.check_length(kept + new.len())?;
        self.model.check_tokens(new)?;
        self.forget_after(kept)?;
        let start = self.cached;
        let unread: Vec<i64> =
            self.tokens[start..kept].iter().chain(new).map(|&token| token.into()).collect();
        let logits = self.read(&unread, options);
        match logits {
            Ok(_) => drop(self.tokens.splice(kept.., new.iter().copied())),
            Err(_) => self.forget_after(start)?,
        }
        logits
    }

    fn read(&mut self, mut tokens: &[i64], options: &RunOptions) -> Result<Tensor> {
        loop {
            let (piece, rest) = tokens.split_at(tokens.len().min(self.model.piece));
            let input = Tensor::from_slice(&[piece.len()], piece)?;
            let outputs = self.session.run_with([(TOKENS, input)], options)?;
            self.cached += piece.len();
            if rest.is_empty() {
                return Ok(outputs.tensor(LOGITS)?.clone());
            }
            tokens = rest;
        }
    }

    fn forget_after(&mut self, length: usize) -> Result<()> {
        if length >= self.cached {
            return Ok(());
        }
        if self.model.step.program().ties().iter().all(|tie| tie.cache.is_some()) {
            self.session.truncate(length)?;
            self.cached = length;
        } else {
            // A session cuts only what grows in place, so the tokens are read again.
            self.session.reset();
            self.cached = 0;
        }
        Ok(())
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequence").field("len", &self.len()).finish_non_exhaustive()
    }
}
