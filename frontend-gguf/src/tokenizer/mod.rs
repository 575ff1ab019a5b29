//! Writes a GGUF file's vocabulary as the `tokenizer.json` of the `tokenizers` library.

mod byte_level;
mod sentence_piece;

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tensmith_ir::{Error, Result};

pub(crate) use byte_level::byte_level;
pub(crate) use sentence_piece::sentence_piece;

/// The remedy for a tokeniser that cannot be built.
pub(crate) const WITHOUT: &str = "give tokens and not text, or use the model's Hugging Face folder";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Normal,
    /// Matched whole in a text, and left out of decoded text.
    Control,
    /// Matched whole in a text.
    Added,
    /// A byte or padding, which no merge gives.
    Other,
}

impl Kind {
    /// By SentencePiece's numbers, which GGUF uses for every tokeniser.
    pub fn numbered(number: usize) -> Self {
        match number {
            1 => Self::Normal,
            2 | 3 => Self::Control,
            4 => Self::Added,
            _ => Self::Other,
        }
    }
}

pub(crate) struct Vocabulary<'a> {
    pub tokens: Vec<Cow<'a, str>>,
    /// One for each token.
    pub kinds: Vec<Kind>,
    pub unknown: Option<usize>,
    pub bos: Option<usize>,
    pub eos: Option<usize>,
    /// Each kind of tokeniser has its own default.
    pub adds_bos: Option<bool>,
    pub adds_eos: bool,
}

/// What differs between the kinds of tokeniser. All of them merge pairs.
struct Scheme<'a> {
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    /// The first that applies is made first.
    merges: Vec<(&'a str, &'a str)>,
    /// Whether a character that is no token is spelt with tokens for bytes.
    byte_fallback: bool,
    /// Whether a word that is a token is taken whole.
    ignore_merges: bool,
    adds_bos: bool,
}

/// Each text's token. Of two with one text it is the later, as in llama.cpp.
type Ids<'a> = HashMap<&'a str, usize>;

impl Vocabulary<'_> {
    fn numbered(&self) -> impl Iterator<Item = (usize, &str)> {
        self.tokens.iter().map(|text| &**text).enumerate()
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &str)> {
        self.numbered().filter(move |&(id, _)| self.kinds[id] == kind)
    }

    fn ids(&self) -> Ids<'_> {
        self.numbered().map(|(id, text)| (text, id)).collect()
    }

    fn write(&self, ids: &Ids<'_>, scheme: Scheme<'_>) -> Result<String> {
        let vocab: Vec<_> = self.numbered().filter(|(id, text)| ids[text] == *id).collect();
        let is_added = |&&(id, text): &&(usize, &str)| {
            matches!(self.kinds[id], Kind::Control | Kind::Added) && !text.is_empty()
        };
        let added = |&(id, content)| AddedToken {
            id,
            content,
            special: self.kinds[id] == Kind::Control,
            ..AddedToken::default()
        };
        let unknown = self.unknown.filter(|_| scheme.byte_fallback);
        let file = File {
            version: "1.0",
            added_tokens: vocab.iter().filter(is_added).map(added).collect(),
            normalizer: scheme.normalizer,
            pre_tokenizer: scheme.pre_tokenizer,
            post_processor: self.post_processor(self.adds_bos.unwrap_or(scheme.adds_bos)),
            decoder: scheme.decoder,
            model: Model {
                r#type: "BPE",
                unk_token: unknown.map(|id| &*self.tokens[id]),
                fuse_unk: scheme.byte_fallback,
                byte_fallback: scheme.byte_fallback,
                ignore_merges: scheme.ignore_merges,
                vocab: &vocab,
                merges: &scheme.merges,
            },
        };
        serde_json::to_string(&file).map_err(Error::internal)
    }

    /// What puts the first and last tokens around a text.
    fn post_processor(&self, adds_bos: bool) -> Value {
        let ends =
            [("bos", self.bos.filter(|_| adds_bos)), ("eos", self.eos.filter(|_| self.adds_eos))];
        let around = |text: &str| {
            let [first, last] = ends
                .map(|(name, id)| id.map(|_| json!({"SpecialToken": {"id": name, "type_id": 0}})));
            let text = json!({"Sequence": {"id": text, "type_id": 0}});
            [first, Some(text), last].into_iter().flatten().collect::<Vec<_>>()
        };
        let special = |(name, id): (&str, Option<usize>)| {
            let token = json!({"id": name, "ids": [id?], "tokens": [self.tokens[id?]]});
            Some((name.to_owned(), token))
        };
        json!({
            "type": "TemplateProcessing",
            "single": around("A"),
            "pair": ([around("A"), around("B")].concat()),
            "special_tokens": Value::Object(ends.into_iter().filter_map(special).collect()),
        })
    }
}

/// The long lists are borrowed, which is many times faster than making a [`Value`] of them.
#[derive(Serialize)]
struct File<'a> {
    version: &'a str,
    added_tokens: Vec<AddedToken<'a>>,
    normalizer: Value,
    pre_tokenizer: Value,
    post_processor: Value,
    decoder: Value,
    model: Model<'a>,
}

#[derive(Default, Serialize)]
struct AddedToken<'a> {
    id: usize,
    content: &'a str,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    normalized: bool,
    special: bool,
}

#[derive(Serialize)]
struct Model<'a> {
    r#type: &'a str,
    unk_token: Option<&'a str>,
    fuse_unk: bool,
    byte_fallback: bool,
    ignore_merges: bool,
    #[serde(serialize_with = "by_text")]
    vocab: &'a [(usize, &'a str)],
    merges: &'a [(&'a str, &'a str)],
}

fn by_text<S: Serializer>(tokens: &[(usize, &str)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(tokens.iter().map(|(id, text)| (text, id)))
}
