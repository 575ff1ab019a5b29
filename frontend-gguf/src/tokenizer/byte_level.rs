//! GPT-2's kind of tokeniser: a text is split into words, whose bytes are then merged.

use std::borrow::Cow;

use serde_json::{Value, json};
use tensmith_ir::{Error, Result};

use super::{Scheme, Vocabulary, WITHOUT};
use crate::refusals::quoted;

/// How words are found. A file holds only the name of this.
struct Splitting {
    names: &'static [&'static str],
    /// Each splits the pieces of the one before, at both ends of its matches.
    patterns: &'static [&'static str],
    /// Whether the text is first put in Unicode's composed form.
    composes: bool,
    /// Whether a word that is a token is taken whole.
    keeps_words: bool,
    adds_bos: bool,
}

const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

const fn plain(names: &'static [&str], patterns: &'static [&str]) -> Splitting {
    Splitting { names, patterns, composes: false, keeps_words: false, adds_bos: false }
}

const SPLITTINGS: &[Splitting] = &[
    plain(&["default"], &[r"[\p{P}\$\+<=>\^~\|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
    plain(&["gpt-2", "phi-2", "olmo", "mellum", "trillion", "granite-docling"], &[GPT2]),
    plain(&["smollm", "starcoder", "refact", "minerva-7b"], &[r"\p{N}", GPT2]),
    plain(&["smaug-bpe", "dbrx"], &[LLAMA3]),
    plain(&["stablelm2", "megrez"], &[QWEN2]),
    plain(
        &["deepseek-coder"],
        &[
            r"[\r\n]",
            r"\s?\p{L}+",
            r"\s?\p{P}+",
            "[\u{4e00}-\u{9fa5}\u{800}-\u{4e00}\u{ac00}-\u{d7ff}]+",
            r"\p{N}",
        ],
    ),
    Splitting { composes: true, ..plain(&["qwen2", "deepseek-r1-qwen"], &[QWEN2]) },
    Splitting {
        keeps_words: true,
        adds_bos: true,
        ..plain(&["llama-bpe", "llama3", "llama-v3", "falcon3"], &[LLAMA3])
    },
    Splitting { keeps_words: true, adds_bos: true, ..plain(&["tekken", "pixtral"], &[TEKKEN]) },
];

/// `merges` are pairs of tokens with a space between them.
pub(crate) fn byte_level(
    vocabulary: &Vocabulary<'_>,
    merges: &[Cow<'_, str>],
    splitting: &str,
) -> Result<String> {
    let splitting =
        SPLITTINGS.iter().find(|row| row.names.contains(&splitting)).ok_or_else(|| {
            Error::unsupported(format!("the pre-tokeniser {} is not supported", quoted(splitting)))
                .with_remedy(WITHOUT)
        })?;
    let ids = vocabulary.ids();
    // The library refuses a merge of or to what is no token.
    let mut joined = String::new();
    let mut is_usable = |&(left, right): &(&str, &str)| {
        joined.clear();
        joined.extend([left, right]);
        [left, right, &joined].iter().all(|text| !text.is_empty() && ids.contains_key(text))
    };
    let merges = merges.iter().filter_map(|merge| merge.split_once(' ').filter(&mut is_usable));

    let bytes = json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false,
    });
    let split = |pattern: &&str| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let steps: Vec<Value> = splitting.patterns.iter().map(split).chain([bytes.clone()]).collect();
    let scheme = Scheme {
        normalizer: if splitting.composes { json!({"type": "NFC"}) } else { Value::Null },
        pre_tokenizer: json!({"type": "Sequence", "pretokenizers": steps}),
        decoder: bytes,
        merges: merges.collect(),
        byte_fallback: false,
        ignore_merges: splitting.keeps_words,
        adds_bos: splitting.adds_bos,
    };
    vocabulary.write(&ids, scheme)
}
