//! Cutting strings into pieces.

use std::mem::take;

use super::regex::{Automaton, starts_character};
use crate::builtins::args::size;
use crate::builtins::pace::Pace;
use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::tensor::byte_size;
use crate::{DType, Result, Strings, StringsWriter, Tensor, Value};

/// The first three give a vector of all the pieces, and in `i64` how many each string has.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `strings.split` | strings, one delimiter | the most cuts; negative for any number | what lies between delimiters. With an empty delimiter, the runs of anything but spaces. An empty string has no pieces |
/// | `strings.split_by_regex` | strings, automata | the fewest characters in a piece | what lies between the matches of each automaton in turn. An empty match drops the character after it |
/// | `strings.find_all` | strings, automaton | the fewest characters in a piece | the matches |
/// | `strings.pad_rows` | pieces, counts, one padding, and perhaps two marks | | a row for each count, as long as the longest. Unless all are empty, the marks enclose the pieces of each |
pub(in crate::builtins) const TABLE: Table = &[
    ("strings.split", split),
    ("strings.split_by_regex", split_by_regex),
    ("strings.find_all", find_all),
    ("strings.pad_rows", pad_rows),
];

/// Writes the pieces of the string at an index.
type Cut<'a> = &'a mut dyn FnMut(usize, &mut StringsWriter) -> Result<()>;

pub(super) fn cut_each(strings: &Strings, cut: Cut<'_>) -> Result<Vec<Value>> {
    let (mut pieces, mut counts) = (StringsWriter::default(), vector_for(strings.len())?);
    for index in 0..strings.len() {
        let before = pieces.count();
        cut(index, &mut pieces)?;
        counts.push((pieces.count() - before) as i64);
    }
    let total = pieces.count();
    Ok(vec![pieces.finish(&[total])?.into(), Tensor::from_vec(strings.shape(), counts)?.into()])
}

/// The next input, which must have `count` strings.
pub(super) fn exactly(args: &mut Args<'_>, count: usize) -> Result<Strings> {
    args.strings()?.reshaped(&[count])
}

fn split(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, delimiter, most_cuts) = (args.strings()?, exactly(args, 1)?, args.int()?);
    let by_spaces = delimiter.get(0).is_empty();
    let delimiter = if by_spaces { b" " } else { delimiter.get(0) };
    cut_each(&strings, &mut |index, pieces| {
        let mut rest = strings.get(index);
        args.advance(1 + rest.len() * delimiter.len())?;
        while by_spaces && let [trimmed @ .., b' '] = rest {
            rest = trimmed;
        }
        if rest.is_empty() {
            return Ok(());
        }
        for cuts in 0.. {
            while by_spaces && let [b' ', trimmed @ ..] = rest {
                rest = trimmed;
            }
            let found = rest.windows(delimiter.len()).position(|window| window == delimiter);
            let Some(at) = found.filter(|_| cuts != most_cuts) else { break };
            pieces.push(&rest[..at])?;
            rest = &rest[at + delimiter.len()..];
        }
        pieces.push(rest)
    })
}

fn has_characters(text: &[u8], count: usize) -> bool {
    text.iter().filter(|&&byte| starts_character(byte)).take(count).count() == count
}

/// Where the character after the one at `at` starts. Past the end, that is `at + 1`.
pub(super) fn next_character(text: &[u8], at: usize) -> usize {
    at + 1 + text.iter().skip(at + 1).take_while(|&&byte| !starts_character(byte)).count()
}

fn split_by_regex(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, fewest, mut separators) = (args.strings()?, size(args.int()?)?, Vec::new());
    while args.has_input() {
        separators.push(Automaton::new(args)?);
    }
    cut_each(&strings, &mut |index, pieces| {
        let mut parts = vec![strings.text(index)?.as_bytes()];
        for separator in &mut separators {
            for text in take(&mut parts) {
                between_matches(text, separator, fewest, &mut parts, &mut args.pace)?;
            }
        }
        parts.into_iter().try_for_each(|part| pieces.push(part))
    })
}

fn between_matches<'t>(
    text: &'t [u8],
    separator: &mut Automaton,
    fewest: usize,
    parts: &mut Vec<&'t [u8]>,
    pace: &mut Pace<'_>,
) -> Result<()> {
    separator.begin(text)?;
    let mut from = 0;
    while from <= text.len() {
        let found = separator.find(text, from, pace)?.unwrap_or(text.len()..text.len());
        if has_characters(&text[from..found.start], fewest) {
            reserve(parts, 1)?;
            parts.push(&text[from..found.start]);
        }
        from = if found.is_empty() { next_character(text, found.start) } else { found.end };
    }
    Ok(())
}

fn find_all(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, mut automaton) = (args.strings()?, Automaton::new(args)?);
    let fewest = size(args.int()?)?.max(1);
    cut_each(&strings, &mut |index, pieces| {
        let (text, mut from) = (strings.text(index)?.as_bytes(), 0);
        automaton.begin(text)?;
        while let Some(found) = automaton.find(text, from, &mut args.pace)? {
            from = next_character(text, found.start);
            if has_characters(&text[found.clone()], fewest) {
                from = found.end;
                pieces.push(&text[found])?;
            }
        }
        Ok(())
    })
}

fn pad_rows(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (pieces, tensor, padding) = (args.strings()?, args.tensor()?, exactly(args, 1)?);
    let marks = args.has_input().then(|| exactly(args, 2)).transpose()?;
    let counts = tensor.as_slice::<i64>()?;
    let total = counts.iter().try_fold(0_usize, |sum, &n| sum.checked_add(n.try_into().ok()?));
    if total != Some(pieces.len()) {
        return Err(invalid!("the rows' lengths do not add up to {} pieces", pieces.len()));
    }
    let longest = counts.iter().copied().max().unwrap_or(0) as usize;
    let marks = marks.filter(|_| longest > 0);
    let shape = [tensor.shape(), &[longest + marks.as_ref().map_or(0, Strings::len)]].concat();
    let mut rows = StringsWriter::for_count(byte_size(DType::U8, &shape)?)?;
    let mut pieces = pieces.iter();
    for &count in counts {
        args.advance(1 + 8 * longest)?;
        marks.iter().try_for_each(|marks| rows.push(marks.get(0)))?;
        pieces.by_ref().take(count as usize).try_for_each(|piece| rows.push(piece))?;
        marks.iter().try_for_each(|marks| rows.push(marks.get(1)))?;
        (count as usize..longest).try_for_each(|_| rows.push(padding.get(0)))?;
    }
    Ok(vec![rows.finish(&shape)?.into()])
}
