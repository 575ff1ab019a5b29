//! What a file's settings say about the model's text.

use std::borrow::Cow;

use tensmith_ir::{Error, Result};

use super::header::Header;
use super::metadata::{Metadata, Setting};
use crate::Description;
use crate::refusals::quoted;
use crate::tokenizer::{Kind, Vocabulary, byte_level, sentence_piece};

/// Control tokens that end a turn or a text. Many files number only one of those that they use.
const ENDINGS: &[&str] = &[
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
];

type Text<'a> = Cow<'a, str>;

pub(crate) fn describe(bytes: &[u8]) -> Result<Description> {
    let metadata = &Header::read(bytes)?.metadata;
    let mut description = Description {
        context: context(metadata)?.filter(|&tokens| tokens > 0),
        chat_template: metadata.get::<Text<'_>>("tokenizer.chat_template")?.map(Cow::into_owned),
        ..Description::default()
    };
    let tokenizer = vocabulary(metadata).and_then(|vocabulary| {
        let text = |id: Option<usize>| Some(vocabulary.tokens[id?].to_string());
        (description.bos_token, description.eos_token) =
            (text(vocabulary.bos), text(vocabulary.eos));
        let named = vocabulary.of_kind(Kind::Control).filter(|(_, text)| ENDINGS.contains(text));
        let numbered = ["eot", "eom"].map(|name| token(metadata, name, vocabulary.tokens.len()));
        let stops = named.map(|(id, _)| id).chain(numbered.into_iter().flatten());
        description.add_stop_tokens(stops.chain(vocabulary.eos).map(|id| id as u32));
        tokenizer(metadata, &vocabulary)
    });
    description.set_tokenizer(tokenizer);
    Ok(description)
}

fn context(metadata: &Metadata<'_>) -> Result<Option<usize>> {
    let architecture: Text<'_> = metadata.get("general.architecture")?.unwrap_or_default();
    let key = |name: &str| format!("{architecture}.{name}");
    let stated = metadata.get(&key("context_length"))?;
    if metadata.get::<Text<'_>>(&key("rope.scaling.type"))?.is_none_or(|kind| kind != "yarn") {
        return Ok(stated);
    }
    // As in a folder, the stated length may be the one from before YaRN.
    let factor = metadata.get::<f64>(&key("rope.scaling.factor"))?;
    let trained = metadata.get::<f64>(&key("rope.scaling.original_context_length"))?;
    Ok(stated.max(factor.zip(trained).map(|(factor, trained)| (factor * trained) as usize)))
}

fn get<'a, T: Setting<'a>>(metadata: &Metadata<'a>, name: &str) -> Result<Option<T>> {
    metadata.get(&format!("tokenizer.ggml.{name}"))
}

/// A special token's number. Files write -1, or its bits, for one that there is not.
fn token(metadata: &Metadata<'_>, name: &str, count: usize) -> Option<usize> {
    get(metadata, &format!("{name}_token_id")).ok()?.filter(|&id| id < count)
}

fn vocabulary<'a>(metadata: &Metadata<'a>) -> Result<Vocabulary<'a>> {
    let tokens: Vec<Text<'_>> = get(metadata, "tokens")?.ok_or_else(|| {
        Error::invalid("the GGUF file holds no tokeniser").with_remedy("give tokens, not text")
    })?;
    let count = tokens.len();
    let kinds = for_each_token(metadata, "token_type", count)?.unwrap_or_else(|| vec![1; count]);
    let is_sentence_piece = get::<Text<'_>>(metadata, "model")?.is_some_and(|name| name == "llama");
    let special = |name, usual: usize| {
        token(metadata, name, count).or((is_sentence_piece && usual < count).then_some(usual))
    };
    Ok(Vocabulary {
        tokens,
        kinds: kinds.into_iter().map(Kind::numbered).collect(),
        unknown: special("unknown", 0),
        bos: special("bos", 1),
        eos: special("eos", 2),
        adds_bos: get(metadata, "add_bos_token")?,
        adds_eos: get(metadata, "add_eos_token")?.unwrap_or(false),
    })
}

fn for_each_token<'a, T: Setting<'a>>(
    metadata: &Metadata<'a>,
    name: &str,
    count: usize,
) -> Result<Option<Vec<T>>> {
    match get::<Vec<T>>(metadata, name)? {
        Some(list) if list.len() != count => Err(Error::invalid(format!(
            "the tokeniser has {count} tokens, but {} entries of {name:?}",
            list.len()
        ))),
        list => Ok(list),
    }
}

fn tokenizer(metadata: &Metadata<'_>, vocabulary: &Vocabulary<'_>) -> Result<String> {
    match &*metadata.require::<Text<'_>>("tokenizer.ggml.model")? {
        "gpt2" => {
            let merges: Vec<Text<'_>> = metadata.require("tokenizer.ggml.merges")?;
            let splitting = get::<Text<'_>>(metadata, "pre")?;
            byte_level(vocabulary, &merges, splitting.as_deref().unwrap_or("default"))
        }
        "llama" => {
            let scores = for_each_token(metadata, "scores", vocabulary.tokens.len())?;
            let adds_space = get(metadata, "add_space_prefix")?.unwrap_or(true);
            sentence_piece(vocabulary, scores.as_deref(), adds_space)
        }
        other => {
            Err(Error::unsupported(format!("the tokeniser {} is not supported", quoted(other)))
                .with_remedy(crate::tokenizer::WITHOUT))
        }
    }
}
