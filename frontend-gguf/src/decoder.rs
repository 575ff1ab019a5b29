//! The one graph of the Llama, Mistral, Qwen2 and Qwen3 families.

use tensmith_frontend::Options;
use tensmith_ir::{Builder, Expr, Function, Result, Value};
use tensmith_ops::{self as ops, Add, AttentionWindow, Mul, RmsNorm, Rotary, Silu};

use crate::config::Config;
use crate::signature::{CACHED, Inputs};
use crate::tensors::{Role, Stored, Tensors};
use crate::weights::{Matrix, vector};

/// One step of the decoder. Every tensor must find its place in it.
pub(crate) fn build(config: &Config, tensors: Tensors, options: &Options) -> Result<Function> {
    let mut b = Builder::new("main");
    let Inputs { ids, caches, tokens, past } = Inputs::declare(&mut b, config, options)?;
    b.set_source("rotary");
    let waves = config.rotation.cosines_and_sines(&mut b, config.head_width, past, tokens)?;
    let mut decoder = Decoder { b, config, tensors, waves, past, layer: 0 };

    let (embedding, output) = decoder.tables()?;
    decoder.enter(Role::Embedding);
    let embedding = Matrix::new(&mut decoder.b, &embedding, None)?;
    let ids = ops::non_negative_indices(&mut decoder.b, ids)?;
    let mut x = embedding.rows(&mut decoder.b, ids)?;

    let mut presents = Vec::new();
    for (layer, mut cache) in caches.into_iter().enumerate() {
        decoder.layer = layer;
        x = decoder.attention(x, &mut cache)?;
        x = decoder.feed_forward(x)?;
        presents
            .extend(CACHED.map(|part| format!("present.{layer}.{part}")).into_iter().zip(cache));
    }

    let x = decoder.norm(Role::OutputNorm, x, config.hidden)?;
    decoder.enter(Role::Output);
    let output = output.map(|own| Matrix::new(&mut decoder.b, &own, None)).transpose()?;
    let bias = decoder.bias(Role::Output, config.vocabulary, None)?;
    let logits = output.unwrap_or(embedding).apply(&mut decoder.b, x, bias)?;
    decoder.tensors.check_all_taken()?;
    decoder.b.finish([("logits".to_owned(), logits)].into_iter().chain(presents))
}

struct Decoder<'a> {
    b: Builder,
    config: &'a Config,
    tensors: Tensors,
    /// The cosines and sines of the new tokens' positions, which all layers share.
    waves: [Value; 2],
    past: Expr,
    /// The layer that is being built.
    layer: usize,
}

impl Decoder<'_> {
    /// The embedding, and the output layer unless it is the same.
    fn tables(&mut self) -> Result<(Stored, Option<Stored>)> {
        let dims = [self.config.vocabulary, self.config.hidden];
        let names = [Role::Embedding, Role::Output].map(|role| self.name(role, "weight"));
        let is_left_out = |name: &String| self.config.is_tied && self.tensors.get(name).is_none();
        if let Some(missing) = names.iter().rposition(is_left_out) {
            return Ok((self.tensors.take(&names[1 - missing], &dims)?, None));
        }
        let embedding = self.tensors.take(&names[0], &dims)?;
        let output = self.tensors.take(&names[1], &dims)?;
        // Some tied models store the table twice.
        let output = (output != embedding).then_some(output);
        Ok((embedding, output))
    }

    /// `x` plus its attention. The new keys and values are appended to `cache`.
    fn attention(&mut self, x: Value, cache: &mut [Value; 2]) -> Result<Value> {
        let Config { hidden, heads, key_heads, head_width, .. } = *self.config;
        let normed = self.norm(Role::AttentionNorm, x, hidden)?;
        let query = self.rotated_heads(Role::Query, Role::QueryNorm, normed, heads)?;
        let key = self.rotated_heads(Role::Key, Role::KeyNorm, normed, key_heads)?;
        let value = self.linear(Role::Value, normed, [key_heads * head_width, hidden], None)?;
        let value = ops::split_heads(&mut self.b, value, key_heads)?;
        let value = ops::swap_axes(&mut self.b, value, 1, 2)?;

        let b = &mut self.b;
        b.set_source(&format!("{}.attention", self.tensors.naming.layer(self.layer)));
        *cache = [ops::concat(b, &[cache[0], key], 2)?, ops::concat(b, &[cache[1], value], 2)?];
        let mut window = AttentionWindow::default();
        window.before = self.config.windows[self.layer].map(|keys| keys - 1);
        window.after = Some(0);
        window.first_query = Some(self.past);
        let scale = 1.0 / (head_width as f64).sqrt();
        let mixed = ops::attention(b, [query, cache[0], cache[1]], Some(scale), None, &window)?;
        let mixed = ops::swap_axes(b, mixed, 1, 2)?;
        let mixed = ops::flatten(b, mixed, 2..4)?;

        let change =
            self.linear(Role::AttentionOutput, mixed, [hidden, heads * head_width], None)?;
        self.b.op(Add, &[x, change])
    }

    /// The queries or keys of `x`, as `[batch, heads, tokens, width]`.
    fn rotated_heads(&mut self, role: Role, norm: Role, x: Value, heads: usize) -> Result<Value> {
        let Config { hidden, head_width, has_head_norms, is_interleaved, .. } = *self.config;
        let interleaved = is_interleaved.then_some(head_width);
        let x = self.linear(role, x, [heads * head_width, hidden], interleaved)?;
        let x = ops::split_heads(&mut self.b, x, heads)?;
        let x = if has_head_norms { self.norm(norm, x, head_width)? } else { x };
        let x = ops::swap_axes(&mut self.b, x, 1, 2)?;
        self.b.op(Rotary { interleaved: false }, &[x, self.waves[0], self.waves[1]])
    }

    /// `x` plus its gated feed-forward part.
    fn feed_forward(&mut self, x: Value) -> Result<Value> {
        let Config { hidden, inner, .. } = *self.config;
        let normed = self.norm(Role::FeedForwardNorm, x, hidden)?;
        let gate = self.linear(Role::Gate, normed, [inner, hidden], None)?;
        let gate = self.b.op(Silu, &[gate])?;
        let up = self.linear(Role::Up, normed, [inner, hidden], None)?;
        let gated = self.b.op(Mul, &[gate, up])?;
        let change = self.linear(Role::Down, gated, [hidden, inner], None)?;
        self.b.op(Add, &[x, change])
    }

    /// `x` normalised along its last axis, of this `length`.
    fn norm(&mut self, role: Role, x: Value, length: usize) -> Result<Value> {
        self.enter(role);
        let scale = self.tensors.take(&self.name(role, "weight"), &[length])?;
        let scale = vector(&mut self.b, &scale, None)?;
        let axis = self.b.rank(x)? - 1;
        self.b.op(RmsNorm { axis, epsilon: self.config.epsilon }, &[x, scale])
    }

    fn linear(
        &mut self,
        role: Role,
        x: Value,
        dims: [usize; 2],
        interleaved: Option<usize>,
    ) -> Result<Value> {
        self.enter(role);
        let weight = self.tensors.take(&self.name(role, "weight"), &dims)?;
        let weight = Matrix::new(&mut self.b, &weight, interleaved)?;
        let bias = self.bias(role, dims[0], interleaved)?;
        weight.apply(&mut self.b, x, bias)
    }

    fn bias(
        &mut self,
        role: Role,
        length: usize,
        interleaved: Option<usize>,
    ) -> Result<Option<Value>> {
        if !self.config.biased.contains(&role) {
            return Ok(None);
        }
        let bias = self.tensors.take(&self.name(role, "bias"), &[length])?;
        vector(&mut self.b, &bias, interleaved).map(Some)
    }

    /// Has errors and profiles name the next nodes after a role's tensors.
    fn enter(&mut self, role: Role) {
        self.b.set_source(&self.tensors.naming.name(role, self.layer));
    }

    fn name(&self, role: Role, part: &str) -> String {
        format!("{}.{part}", self.tensors.naming.name(role, self.layer))
    }
}
