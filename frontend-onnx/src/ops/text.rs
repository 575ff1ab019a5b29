//! Operators that look inside strings. Those that only move them are in [`crate::lifting`].

use tensmith_ir::{Builder, DType, Error, Result, Strings, Value};
use tensmith_ops::strings::{self, Alphabet, Case, Pieces, Preference, Regex, change_case};
use tensmith_ops::{self as ops, Lookup, PadMode, Repeated, check};

use super::microsoft::own;
use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    own("MurmurHash3", murmur3),
    row("RegexFullMatch", 20, |b, n| {
        Ok(vec![strings::full_match(b, n.input(0)?, n.get_or("pattern", "")?)?])
    }),
    row("StringConcat", 20, |b, n| Ok(vec![strings::append(b, n.input(0)?, n.input(1)?)?])),
    row("StringNormalizer", 10, normalize),
    row("StringSplit", 20, |b, n| {
        let delimiter = n.get_or::<&[u8]>("delimiter", b"")?;
        let pieces = Pieces::split(b, n.input(0)?, delimiter, n.get("maxsplit")?)?;
        Ok(vec![pieces.padded(b, b"", None)?, pieces.counts])
    }),
    own("Tokenizer", tokenize),
];

fn murmur3(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let keys = n.input(0)?;
    if b.dtype(keys).is_ok_and(|dtype| dtype.size() < 4) {
        return Err(b.invalid(format!(
            "it takes strings, or numbers of 32 or 64 bits, not {}",
            b.ty(keys)
        )));
    }
    let hashes = strings::murmur3(b, keys, n.get_or("seed", 0_i64)? as u32)?;
    let is_unsigned = n.get_or("positive", 1_i64)? == 1;
    Ok(vec![ops::cast(b, hashes, if is_unsigned { DType::U32 } else { DType::I32 })?])
}

fn tokenize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, fewest) = (n.input(0)?, n.required::<i64>("mincharnum")?);
    let (separators, expression) = (n.get::<Vec<&str>>("separators")?, n.get::<&str>("tokenexp")?);
    let is_by_character = match &separators {
        Some(separators) => separators == &[""],
        None => expression == Some("."),
    };
    if fewest < 1 || (is_by_character && fewest > 1) {
        return Err(Error::invalid("\"mincharnum\" must be positive, and 1 for single characters"));
    }
    let mut regex = |pattern| Regex::new(b, pattern, Preference::Longest);
    let pieces = match (separators.as_deref(), expression) {
        _ if is_by_character => regex("(?s).").and_then(|any| Pieces::matching(b, x, any, 1)),
        (Some(patterns @ [_, ..]), _) => {
            let separators = patterns.iter().copied().map(regex).collect::<Result<Vec<_>>>()?;
            Pieces::between(b, x, &separators, fewest)
        }
        (None, Some(pattern)) if !pattern.is_empty() => {
            regex(pattern).and_then(|token| Pieces::matching(b, x, token, fewest))
        }
        _ => {
            Err(Error::invalid("it needs \"separators\" or \"tokenexp\", which must not be empty"))
        }
    }?;
    let marks = n.required::<bool>("mark")?.then_some([&b"\x02"[..], b"\x03"]);
    Ok(vec![pieces.padded(b, n.required("pad_value")?, marks)?])
}

/// The letters that a locale of the C library changes. None has to be installed.
fn alphabet(locale: &str) -> Alphabet {
    match locale.split(['_', '-', '.', '@']).next() {
        _ if ["C", "POSIX"].contains(&locale) => Alphabet::Ascii,
        Some("tr" | "az") => Alphabet::Turkic,
        _ => Alphabet::Unicode,
    }
}

fn normalize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut x = n.input(0)?;
    strings::dims(b, x)?;
    let actions = [("NONE", None), ("LOWER", Some(Case::Lower)), ("UPPER", Some(Case::Upper))];
    let case = n.choice("case_change_action", &actions)?;
    let alphabet = alphabet(n.get_or("locale", "en_US")?);
    let ignores_case = !n.flag("is_case_sensitive")?;
    if let Some(stopwords) = n.get::<Strings>("stopwords")?.filter(|words| !words.is_empty()) {
        let mut compared = [x, b.constant_strings(&stopwords)?];
        for words in compared.iter_mut().filter(|_| ignores_case) {
            *words = change_case(b, *words, Case::Lower, alphabet)?;
        }
        x = without_stopwords(b, x, compared)?;
    }
    Ok(vec![case.map_or(Ok(x), |case| change_case(b, x, case, alphabet))?])
}

/// Those of `x` whose `words` are no `stopwords`. If that is none, one empty string.
fn without_stopwords(b: &mut Builder, x: Value, [words, stopwords]: [Value; 2]) -> Result<Value> {
    let dims = check::dims_of_ranks(b, x, 1..=2)?;
    let axis = dims.len() - 1;
    if axis > 0 {
        b.require(dims[0].equals(1), "it drops stopwords from one row, not from {}", &dims[..1])?;
    }
    let words = strings::reshape(b, words, &dims[axis..])?;
    let found = Lookup::new(b, stopwords, Repeated::First)?.positions(b, words)?;
    let stays = ops::map(b, &[found], |_, position| position[0].lt(0))?;
    strings::moved(b, [x], |b, [x]| {
        let kept = ops::compress(b, x, stays, axis)?;
        let before = vec![0.into(); dims.len()];
        let after = ops::lists::replaced(&before, axis, (-b.dims(kept)?[axis] + 1).maximum(0));
        b.op(ops::Pad { mode: PadMode::Constant, before, after }, &[kept])
    })
}
