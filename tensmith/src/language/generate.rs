//! The loop that reads a prompt and then writes a token at a time.

use std::borrow::BorrowMut;
use std::fmt;
use std::time::{Duration, Instant};

use super::sample::Sampler;
use super::stream::{Decoder, StopFilter};
use super::{GenerateOptions, LanguageModel, Prompt, Sequence, bad_argument};
use crate::{Result, RunOptions};

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended its text, or wrote another stop token.
    StopToken,
    /// The text came to a stop string.
    StopString,
    /// As many tokens were made as were asked for.
    MaxTokens,
    /// The model's context is full.
    Context,
}

impl StopReason {
    /// Such as `max_tokens`.
    pub fn name(self) -> &'static str {
        match self {
            Self::StopToken => "stop_token",
            Self::StopString => "stop_string",
            Self::MaxTokens => "max_tokens",
            Self::Context => "context",
        }
    }
}

/// What a generation has done so far. The caller's time between tokens is not counted.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// The tokens of the prompt.
    pub prompt_tokens: usize,
    /// Those of them that were in the cache already.
    pub reused_tokens: usize,
    /// The new tokens, with the stop token if there was one.
    pub new_tokens: usize,
    /// The time to the first new token.
    pub prompt_time: Duration,
    /// The time for the others.
    pub decode_time: Duration,
}

impl Statistics {
    /// How fast the new part of the prompt was read, once it has been.
    pub fn prompt_tokens_per_second(&self) -> Option<f64> {
        let read = self.prompt_tokens - self.reused_tokens;
        (self.new_tokens > 0).then(|| read as f64 / self.prompt_time.as_secs_f64())
    }

    /// How fast the tokens after the first were made, once there are any.
    pub fn tokens_per_second(&self) -> Option<f64> {
        (self.new_tokens > 1).then(|| (self.new_tokens - 1) as f64 / self.decode_time.as_secs_f64())
    }
}

/// A generation without its sequence, for bindings, which cannot borrow one.
#[doc(hidden)]
pub struct Generator {
    options: GenerateOptions,
    /// The prompt, and then the new tokens.
    tokens: Vec<u32>,
    sampler: Sampler,
    decoder: Decoder,
    filter: StopFilter,
    statistics: Statistics,
    stop_reason: Option<StopReason>,
}

#[doc(hidden)]
impl Generator {
    pub fn new(
        model: &LanguageModel,
        prompt: Prompt<'_>,
        options: &GenerateOptions,
    ) -> Result<Self> {
        options.check()?;
        model.check_tokens(&options.stop_tokens)?;
        let tokenizer = model.tokenizer()?;
        let mut tokens = model.encode(prompt)?;
        if tokens.is_empty() {
            let empty = || bad_argument("prompt", "it is empty, and the model needs a first token");
            tokens.push(tokenizer.begin.ok_or_else(empty)?);
        }
        model.check_length(tokens.len())?;
        model.check_tokens(&tokens)?;

        let mut options = options.clone();
        options.stop_tokens.extend(model.description().stop_tokens.iter().chain(&tokenizer.end));
        // A reply is a text of its own, and does not start with a space.
        let is_reply = matches!(prompt, Prompt::Chat(_) | Prompt::Rendered(_));
        let mut generator = Self {
            sampler: Sampler::new(options.seed),
            decoder: Decoder::after(if is_reply { &[] } else { &tokens }, tokenizer)?,
            filter: StopFilter::default(),
            statistics: Statistics { prompt_tokens: tokens.len(), ..Statistics::default() },
            stop_reason: None,
            options,
            tokens,
        };
        generator.stop_reason = generator.limit_reached(model);
        Ok(generator)
    }

    /// The next text, which is not empty. After a step that was cancelled it can be asked again.
    pub fn next(&mut self, sequence: &mut Sequence, run: &RunOptions) -> Result<Option<String>> {
        // With no room for a new token, the prompt is read all the same.
        if self.statistics.new_tokens == 0
            && self.stop_reason.is_some()
            && sequence.tokens() != self.tokens
        {
            let kept = sequence.reusable(&self.tokens);
            sequence.replace_end(kept, &self.tokens[kept..], run)?;
        }
        while self.stop_reason.is_none() {
            let started = Instant::now();
            let token = self.next_token(sequence, run)?;
            let text = self.text_after(token, sequence.model())?;
            match self.statistics.new_tokens {
                1 => self.statistics.prompt_time = started.elapsed(),
                _ => self.statistics.decode_time += started.elapsed(),
            }
            if !text.is_empty() {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    fn next_token(&mut self, sequence: &mut Sequence, run: &RunOptions) -> Result<u32> {
        let kept = sequence.reusable(&self.tokens);
        let logits = sequence.replace_end(kept, &self.tokens[kept..], run)?;
        let token = self.sampler.choose(logits.as_slice()?, &self.tokens, &self.options)?;
        if self.statistics.new_tokens == 0 {
            self.statistics.reused_tokens = kept;
        }
        self.statistics.new_tokens += 1;
        self.tokens.push(token);
        sequence.push_unread(token);
        Ok(token)
    }

    /// The text that `token` adds. Notes whether it is the last.
    fn text_after(&mut self, token: u32, model: &LanguageModel) -> Result<String> {
        let tokenizer = model.tokenizer()?;
        let (mut text, end) = match self.options.stop_tokens.contains(&token) {
            true => (String::new(), Some(StopReason::StopToken)),
            false => (self.decoder.push(token, tokenizer)?, self.limit_reached(model)),
        };
        if end.is_some() {
            text += &self.decoder.waiting(tokenizer)?;
        }
        let (mut text, is_stopped) = self.filter.push(&text, &self.options.stop);
        if end.is_some() {
            text += &self.filter.finish();
        }
        self.stop_reason = is_stopped.then_some(StopReason::StopString).or(end);
        Ok(text)
    }

    fn limit_reached(&self, model: &LanguageModel) -> Option<StopReason> {
        if self.options.max_tokens == Some(self.statistics.new_tokens) {
            return Some(StopReason::MaxTokens);
        }
        (model.context() == Some(self.tokens.len())).then_some(StopReason::Context)
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens[self.statistics.prompt_tokens..]
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    pub fn statistics(&self) -> Statistics {
        self.statistics
    }
}

/// New text, in pieces as it is made. It owns or borrows a [`Sequence`], and computes nothing until
/// it is asked. It ends after an error, and may be dropped at any time.
#[must_use = "a generation does nothing until it is iterated"]
pub struct Generation<S> {
    sequence: S,
    generator: Generator,
    run: RunOptions,
    has_failed: bool,
}

impl<S: BorrowMut<Sequence>> Generation<S> {
    pub(super) fn new(sequence: S, prompt: Prompt<'_>, options: &GenerateOptions) -> Result<Self> {
        let generator = Generator::new(sequence.borrow().model(), prompt, options)?;
        Ok(Self { sequence, generator, run: options.run.clone(), has_failed: false })
    }

    /// The new tokens so far.
    pub fn tokens(&self) -> &[u32] {
        self.generator.tokens()
    }

    /// Why it ended, once it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.generator.stop_reason()
    }

    /// Its counts and times so far.
    pub fn statistics(&self) -> Statistics {
        self.generator.statistics()
    }
}

impl<S: BorrowMut<Sequence>> Iterator for Generation<S> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let text = self.generator.next(self.sequence.borrow_mut(), &self.run);
        self.has_failed = text.is_err();
        text.transpose()
    }
}

impl<S> fmt::Debug for Generation<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation")
            .field("statistics", &self.generator.statistics)
            .field("stop_reason", &self.generator.stop_reason)
            .finish_non_exhaustive()
    }
}
