//! How tokens are chosen, and when to stop.

use super::bad_argument;
use crate::{Result, RunOptions};

/// The options of one generation. By default the likeliest token is taken each time, until the
/// model ends its text or its context is full.
///
/// The penalty, the temperature, top-k, top-p and min-p apply in that order, as in transformers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GenerateOptions {
    pub(super) temperature: Option<f32>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f32>,
    pub(super) min_p: Option<f32>,
    pub(super) repetition_penalty: Option<f32>,
    pub(super) seed: Option<u64>,
    pub(super) max_tokens: Option<usize>,
    pub(super) stop: Vec<String>,
    pub(super) stop_tokens: Vec<u32>,
    pub(super) run: RunOptions,
}

impl GenerateOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Divides the logits; 0 takes the likeliest token. The default is 1 once top-k, top-p, min-p
    /// or a seed is given, and else 0.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Samples among the `count` likeliest tokens; 0 is all.
    pub fn top_k(self, count: usize) -> Self {
        Self { top_k: Some(count), ..self }
    }

    /// Samples among the fewest tokens that together have this probability.
    pub fn top_p(self, probability: f32) -> Self {
        Self { top_p: Some(probability), ..self }
    }

    /// Samples among the tokens that have at least this part of the likeliest one's probability.
    pub fn min_p(self, part: f32) -> Self {
        Self { min_p: Some(part), ..self }
    }

    /// Above 1, makes the tokens that the prompt or the new text has less likely: divides their
    /// positive logits, and multiplies their negative ones.
    pub fn repetition_penalty(self, penalty: f32) -> Self {
        Self { repetition_penalty: Some(penalty), ..self }
    }

    /// Makes sampling repeatable.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Stops after this many new tokens.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Also stops where the new text has this string, of which no part is given.
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stop.push(text.into());
        self
    }

    /// Also stops at this token, as at the model's own ends of text.
    pub fn stop_token(mut self, token: u32) -> Self {
        self.stop_tokens.push(token);
        self
    }

    /// Gives each step a deadline or a way to cancel.
    pub fn run_options(self, run: RunOptions) -> Self {
        Self { run, ..self }
    }

    pub(super) fn temperature_or_default(&self) -> f32 {
        let filters = self.top_k.is_some() || self.top_p.is_some() || self.min_p.is_some();
        self.temperature.unwrap_or(if filters || self.seed.is_some() { 1.0 } else { 0.0 })
    }

    /// Refuses a setting that is out of its range.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let settings = [
            ("temperature", self.temperature, 0.0..=f32::MAX, "a number of at least 0"),
            ("top_p", self.top_p, 0.0..=1.0, "a number from 0 to 1"),
            ("min_p", self.min_p, 0.0..=1.0, "a number from 0 to 1"),
            ("repetition_penalty", self.repetition_penalty, 1e-6..=1e6, "a positive number near 1"),
        ];
        for (name, value, range, expected) in settings {
            if let Some(value) = value.filter(|value| !range.contains(value)) {
                return Err(bad_argument(name, format!("expected {expected}, got {value}")));
            }
        }
        match self.stop.iter().any(String::is_empty) {
            true => Err(bad_argument("stop", "an empty string would stop at once; leave it out")),
            false => Ok(()),
        }
    }
}
