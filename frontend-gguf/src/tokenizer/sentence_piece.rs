//! SentencePiece's kind of tokeniser: of all neighbours that make a token, the pair whose token has
//! the best score is merged.

use std::cmp::Reverse;

use serde_json::{Value, json};
use tensmith_ir::{Error, Result};

use super::{Ids, Kind, Scheme, Vocabulary, WITHOUT};

/// What stands for a space.
const SPACE: &str = "\u{2581}";

/// Every way to cut a token is tried, so the work is the square of its length.
const MAX_TOKEN_BYTES: usize = 256;
const MAX_MERGES: usize = 1 << 22;

/// `adds_space` is whether a text, and what follows a control token, gets a space before it.
pub(crate) fn sentence_piece(
    vocabulary: &Vocabulary<'_>,
    scores: Option<&[f64]>,
    adds_space: bool,
) -> Result<String> {
    let ids = vocabulary.ids();
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let mut normalizers = vec![replace(" ", SPACE)];
    let mut decoders: Vec<Value> =
        vec![replace(SPACE, " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if adds_space {
        normalizers.insert(0, json!({"type": "Prepend", "prepend": SPACE}));
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    let scheme = Scheme {
        normalizer: json!({"type": "Sequence", "normalizers": normalizers}),
        pre_tokenizer: Value::Null,
        decoder: json!({"type": "Sequence", "decoders": decoders}),
        merges: merges(vocabulary, &ids, scores)?,
        byte_fallback: true,
        ignore_merges: false,
        adds_bos: true,
    };
    vocabulary.write(&ids, scheme)
}

/// Every pair of tokens that makes a token, best first.
fn merges<'a>(
    vocabulary: &'a Vocabulary<'_>,
    ids: &Ids<'_>,
    scores: Option<&[f64]>,
) -> Result<Vec<(&'a str, &'a str)>> {
    // A file that was converted from a `tokenizer.json` gives all tokens one score, but keeps them
    // in the order in which they were learnt.
    let scores = scores.filter(|scores| {
        let mut normal = vocabulary.of_kind(Kind::Normal).map(|(id, _)| scores[id]);
        normal.next().is_some_and(|first| normal.any(|score| score != first))
    });
    let mut merges = Vec::new();
    for (id, text) in vocabulary.of_kind(Kind::Normal) {
        if text.len() > MAX_TOKEN_BYTES || merges.len() > MAX_MERGES {
            return Err(Error::limit(format!(
                "the tokeniser has a token of over {MAX_TOKEN_BYTES} bytes, or over {MAX_MERGES} merges"
            ))
            .with_remedy(WITHOUT));
        }
        let score = scores.map_or(-(id as f64), |scores| scores[id]);
        let cuts = text.char_indices().skip(1).map(|(at, _)| text.split_at(at));
        let cuts = cuts.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right));
        merges.extend(cuts.map(|pair| (score, pair)));
    }
    // SentencePiece settles a tie, as between runs of spaces, from the left. So the piece that has
    // begun to grow goes on growing.
    let lengths = |(left, right): (&str, &str)| Reverse((left.len(), right.len()));
    merges.sort_by(|x, y| y.0.total_cmp(&x.0).then(lengths(x.1).cmp(&lengths(y.1))));
    Ok(merges.into_iter().map(|(_, pair)| pair).collect())
}
