//! Wraps any decoder in the step function of one sequence: new tokens in, the next one's logits out.

use tensmith_ir::{Builder, DType, Error, Expr, Function, Input, Result, Sym, Type, Value};
use tensmith_ops::{Iota, fill};

use super::caches::{self, Cache};

/// The step's one input and one output that are not state.
pub(super) const TOKENS: &str = "tokens";
pub(super) const LOGITS: &str = "logits";

/// Tells a decoder's step from the decoder itself in the compile cache.
pub(super) const CACHE_KEY: &str = "language-model step";

/// What the step gives to an input of the decoder.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Tokens,
    /// Ones, for the old tokens and the new.
    Mask,
    /// The new tokens' positions.
    Positions,
    PastLength,
    TotalLength,
    /// A flag that is true, or a count of 1.
    One,
    Default,
    /// By its place among the caches.
    Cache(usize),
}

fn role_by_name(name: &str) -> Option<Role> {
    Some(match name.strip_prefix("decoder_").unwrap_or(name) {
        "input_ids" | "tokens" => Role::Tokens,
        "attention_mask" | "attn_mask" | "mask" => Role::Mask,
        "position_ids" | "cache_position" | "positions" | "input_pos" => Role::Positions,
        "past_sequence_length" => Role::PastLength,
        "total_sequence_length" => Role::TotalLength,
        "use_cache_branch" | "logits_to_keep" | "num_logits_to_keep" => Role::One,
        _ => return None,
    })
}

pub(super) fn not_a_decoder(cause: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("the model cannot be run as a language model: {cause}")).with_remedy(
        "export a decoder that takes input_ids and past_key_values.N.key and .value, and gives \
         logits and present.N.key and .value",
    )
}

/// The step function of `decoder`, with a state for each of its caches.
pub(super) fn wrap(decoder: &Function) -> Result<Function> {
    let tokens_input = tokens_input(decoder)?;
    let token_dims = decoder.ty(tokens_input.value()).sizes();
    let is_unnamed = |input: &&Input| role_by_name(input.name()).is_none();
    let others = decoder.inputs().iter().filter(is_unnamed);
    let caches = caches::find(decoder, others, (token_dims.len() == 2).then(|| token_dims[0]))?;
    let is_cache = |name: &str| caches.iter().any(|cache| cache.input == name);
    if let Some(state) = decoder.states().iter().find(|state| !is_cache(state.input())) {
        return Err(not_a_decoder(format!("it keeps `{}` between calls", state.input())));
    }

    let mut b = Builder::new(decoder.name());
    // A decoder that was exported for one token at a time is given its prompts that way.
    let count = if token_dims.last().is_some_and(|count| count.is(1)) {
        Expr::from(1)
    } else {
        Sym::size(TOKENS).into()
    };
    let past = Expr::from(Sym::size("past"));
    let tokens = b.input(TOKENS, Type::tensor(DType::I64, [count]))?;
    let declare = |cache: &Cache| b.input(cache.input, cache.ty(past));
    let pasts = caches.iter().map(declare).collect::<Result<Vec<_>>>()?;
    b.require(count.greater_eq(1), "a step takes at least one token", &[])?;

    let step = Step { tokens, count, past, pasts };
    let mut arguments = Vec::new();
    for input in decoder.inputs() {
        let role = (input.value() == tokens_input.value()).then_some(Role::Tokens);
        let role = role
            .or_else(|| caches.iter().position(|it| it.input == input.name()).map(Role::Cache))
            .or_else(|| role_by_name(input.name()))
            .or_else(|| input.default().map(|_| Role::Default));
        b.set_source(&format!("input `{}`", input.name()));
        arguments.push(step.argument(&mut b, input, decoder.ty(input.value()), role)?);
    }
    b.set_source("");
    let results = b.call(decoder, &arguments)?;

    b.set_source(LOGITS);
    let logits = results[logits_output(decoder, &caches)?];
    let mut outputs = vec![(LOGITS.to_owned(), last_row(&mut b, logits)?)];
    for cache in &caches {
        let present = results[cache.position];
        b.set_source(&format!("output `{}`", cache.output));
        // The positions and the mask are counted from a cache's length.
        let length = b.dims(present)?[cache.axis];
        let message = "a cache must keep every token, but has {} of {}; export the model with its \
                       sliding window in the mask";
        if !keeps_evicted_rows(decoder, cache) {
            b.require(length.equals(past + count), message, &[length, past + count])?;
        }
        outputs.push((cache.output.to_owned(), present));
    }
    b.finish(outputs)?.with_tied(caches.iter().map(|cache| (cache.input, cache.output)))
}

/// Whether the decoder drops a cache's oldest rows in the one way that a session undoes.
fn keeps_evicted_rows(decoder: &Function, cache: &Cache) -> bool {
    let present = &decoder.body().results()[cache.position..=cache.position];
    let mut nodes = decoder.body().nodes().iter();
    nodes.any(|node| node.outputs() == present && node.op::<tensmith_ops::EvictRows>().is_some())
}

/// The input that is named as the tokens are, or else the only one of integers with no known name.
fn tokens_input(decoder: &Function) -> Result<&Input> {
    let is_list = |input: &&Input| {
        let ty = decoder.ty(input.value()).as_tensor();
        ty.is_some_and(|ty| {
            matches!(ty.dtype(), DType::I64 | DType::I32) && matches!(ty.dims().len(), 1 | 2)
        })
    };
    let with_role = |role| {
        decoder.inputs().iter().filter(is_list).filter(move |it| role_by_name(it.name()) == role)
    };
    let unnamed: Vec<_> = with_role(None).filter(|input| input.default().is_none()).collect();
    match (with_role(Some(Role::Tokens)).next(), &unnamed[..]) {
        (Some(input), _) | (None, &[input]) => Ok(input),
        _ => Err(not_a_decoder("no input is plainly its tokens")),
    }
}

/// The place of the output that is called `logits`, or else of the first that is no cache.
fn logits_output(decoder: &Function, caches: &[Cache]) -> Result<usize> {
    let is_free = |position: &usize| caches.iter().all(|cache| cache.position != *position);
    let named = decoder.outputs().position(|(name, _)| name == LOGITS);
    let first = (0..decoder.outputs().count()).find(is_free);
    named.or(first).ok_or_else(|| not_a_decoder("it gives no logits"))
}

/// The last position's logits. The compiler then computes no others.
fn last_row(b: &mut Builder, logits: Value) -> Result<Value> {
    let dims = b.dims(logits)?;
    match dims.split_last() {
        Some((&width, rows)) if width.as_const() > Some(0) && b.dtype(logits)?.is_float() => b
            .compute(&[width], |k, i| {
                let last = rows.iter().map(|&rows| rows - 1);
                k.load(logits, &last.chain([i[0]]).collect::<Vec<_>>()).cast(DType::F32)
            }),
        _ => Err(not_a_decoder(format!(
            "its logits are {}, and not floats for a vocabulary of a fixed size",
            b.ty(logits)
        ))),
    }
}

/// The inputs of the step, from which all of the decoder's are made.
struct Step {
    tokens: Value,
    count: Expr,
    past: Expr,
    pasts: Vec<Value>,
}

impl Step {
    fn argument(
        &self,
        b: &mut Builder,
        input: &Input,
        ty: &Type,
        role: Option<Role>,
    ) -> Result<Value> {
        let unknown = || not_a_decoder(format!("nothing says what `{}: {ty}` is", input.name()));
        let tensor = ty.as_tensor().ok_or_else(unknown)?;
        let (dtype, rank) = (tensor.dtype(), tensor.dims().len());
        // For a batch of one.
        let row = |length: Expr| [vec![Expr::from(1); rank - 1], vec![length]].concat();
        let mut number = |number: Expr| b.ints(dtype, &vec![1; rank], &[number]);
        let (past, total) = (self.past, self.past + self.count);
        match (role.ok_or_else(unknown)?, rank, input.default()) {
            (Role::Cache(index), ..) => Ok(self.pasts[index]),
            (Role::Default, _, Some(default)) => b.constant(default.clone()),
            (Role::PastLength, 0 | 1, _) => number(past),
            (Role::TotalLength, 0 | 1, _) => number(total),
            (Role::One, 0 | 1, _) => number(1.into()),
            (Role::Mask, 1 | 2, _) => fill(b, dtype, 1.0, &row(total)),
            (Role::Positions, 1 | 2, _) => {
                let ramp = Iota { dtype, start: past, step: 1.into(), length: self.count };
                let ramp = b.op(ramp, &[])?;
                b.reshape(ramp, &row(self.count))
            }
            (Role::Tokens, 1 | 2, _) => {
                b.compute(&row(self.count), |k, i| k.load(self.tokens, &i[rank - 1..]).cast(dtype))
            }
            _ => Err(unknown()),
        }
    }
}
