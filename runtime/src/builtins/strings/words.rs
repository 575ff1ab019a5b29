//! Cleaning text, cutting it into words or characters, and joining those, by TensorFlow's rules.

use std::iter::repeat_n;

use super::pieces::{cut_each, exactly, next_character};
use super::regex::Automaton;
use super::{count_while, is_space};
use crate::builtins::args::size;
use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::{Result, StringsWriter, Tensor, Value};

/// All but `strings.replace` and `strings.encode` give a vector of pieces, and in `i64` how many each
/// string or row has. Splits are the `i64` offset at which each row starts, and then the last's end.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `strings.replace` | strings, automaton, the parts of the replacement | whether to replace all matches, or else the first | each match replaced by those parts, with itself between them |
/// | `strings.cut` | strings, one delimiter | the most cuts, or a negative number | what lies between delimiters. With an empty delimiter, the runs of anything but ASCII's white space |
/// | `strings.cut_at_bytes` | strings, one string of delimiters | whether to drop empty pieces | what lies between any of those bytes. With none, each byte. An empty string has no pieces |
/// | `strings.ngrams` | words, splits, the separator and the two paddings | the most padding, whether a row that is too short is one n-gram, the widths | each row's n-grams |
/// | `strings.decode` | strings | | `i32` code points, with -1 for each fault in the UTF-8 |
/// | `strings.encode` | `i32` code points, splits | | a string for each row, without what is no character |
pub(in crate::builtins) const TABLE: Table = &[
    ("strings.replace", replace),
    ("strings.cut", cut),
    ("strings.cut_at_bytes", cut_at_bytes),
    ("strings.ngrams", ngrams),
    ("strings.decode", decode),
    ("strings.encode", encode),
];

fn replace(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, mut automaton, parts) = (args.strings()?, Automaton::new(args)?, args.strings()?);
    let (is_global, mut replaced) = (args.int()? != 0, StringsWriter::for_count(strings.len())?);
    for text in strings.iter() {
        automaton.begin(text)?;
        let (mut from, mut last_end) = (0, None);
        while let Some(found) = automaton.find(text, from, &mut args.pace)? {
            // An empty match does not count where the last one ended.
            if last_end == Some(found.end) {
                from = next_character(text, from);
                continue;
            }
            replaced.extend(&text[last_end.unwrap_or(0)..found.start])?;
            for (number, part) in parts.iter().enumerate() {
                let matched = if number > 0 { &text[found.clone()] } else { &[] };
                args.advance(1 + matched.len() + part.len())?;
                replaced.extend(matched).and_then(|()| replaced.extend(part))?;
            }
            (from, last_end) = (found.end, Some(found.end));
            if !is_global {
                break;
            }
        }
        replaced.push(&text[last_end.unwrap_or(0)..])?;
    }
    Ok(vec![replaced.finish(strings.shape())?.into()])
}

fn cut(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, delimiter, most_cuts) = (args.strings()?, exactly(args, 1)?, args.int()?);
    let delimiter = delimiter.get(0);
    cut_each(&strings, &mut |index, pieces| {
        let (mut rest, mut cuts) = (strings.get(index), 0);
        args.advance(1 + rest.len() * delimiter.len().max(1))?;
        while cuts != most_cuts {
            let (length, gap) = if delimiter.is_empty() {
                rest = &rest[count_while(rest, is_space)..];
                if rest.is_empty() {
                    return Ok(());
                }
                let length = rest.iter().position(is_space).unwrap_or(rest.len());
                (length, count_while(&rest[length..], is_space))
            } else {
                let found = rest.windows(delimiter.len()).position(|window| window == delimiter);
                let Some(length) = found else { break };
                (length, delimiter.len())
            };
            pieces.push(&rest[..length])?;
            (rest, cuts) = (&rest[length + gap..], cuts + 1);
        }
        pieces.push(rest)
    })
}

fn cut_at_bytes(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, delimiters, drops) = (args.strings()?, exactly(args, 1)?, args.int()? != 0);
    let delimiters = delimiters.get(0);
    cut_each(&strings, &mut |index, pieces| {
        let text = strings.get(index);
        args.advance(1 + text.len() * delimiters.len().max(1))?;
        if text.is_empty() || delimiters.is_empty() {
            return text.chunks(1).try_for_each(|byte| pieces.push(byte));
        }
        let all = text.split(|byte| delimiters.contains(byte));
        all.filter(|piece| !(drops && piece.is_empty())).try_for_each(|piece| pieces.push(piece))
    })
}

/// The offsets that `tensor` holds, which must share out `count` elements.
fn splits(tensor: &Tensor, count: usize) -> Result<&[i64]> {
    match tensor.as_slice::<i64>()? {
        all @ [0, ..] if all.is_sorted() && all.last() == Some(&(count as i64)) => Ok(all),
        _ => Err(invalid!("the splits of a ragged tensor must rise from 0 to its {count} values")),
    }
}

fn ngrams(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (words, offsets, marks) = (args.strings()?, args.tensor()?, exactly(args, 3)?);
    let (most_padding, keeps_short) = (size(args.int()?)?, args.int()? != 0);
    let (widths, splits) = (args.shape()?, splits(&offsets, words.len())?);
    let (mut ngrams, mut counts) = (StringsWriter::default(), vector_for(splits.len())?);
    for bounds in splits.windows(2) {
        let (first, length) = (bounds[0] as usize, (bounds[1] - bounds[0]) as usize);
        let before = ngrams.count();
        let mut add_all = |width: usize, padding: usize, ngrams: &mut StringsWriter| {
            let padded = length.saturating_add(padding).saturating_add(padding);
            // Where there are no words at all, not even the padding makes n-grams.
            for start in (0..padded.saturating_sub(width - 1)).take_while(|_| !words.is_empty()) {
                for at in start..start + width {
                    let word = match at.checked_sub(padding) {
                        None => marks.get(1),
                        Some(at) if at < length => words.get(first + at),
                        _ => marks.get(2),
                    };
                    args.advance(1 + word.len())?;
                    ngrams.extend(if at > start { marks.get(0) } else { &[] })?;
                    ngrams.extend(word)?;
                }
                ngrams.push(&[])?;
            }
            args.advance(1)
        };
        for &width in widths.iter().filter(|&&width| width > 0) {
            add_all(width, most_padding.min(width - 1), &mut ngrams)?;
        }
        if keeps_short && length > 0 && ngrams.count() == before {
            add_all(length.saturating_add(2 * most_padding), most_padding, &mut ngrams)?;
        }
        counts.push((ngrams.count() - before) as i64);
    }
    let total = ngrams.count();
    Ok(vec![ngrams.finish(&[total])?.into(), Tensor::from_vec(&[counts.len()], counts)?.into()])
}

fn decode(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let strings = args.strings()?;
    let (mut codes, mut counts) = (Vec::new(), vector_for(strings.len())?);
    for text in strings.iter() {
        let before = codes.len();
        args.advance(1 + text.len())?;
        reserve(&mut codes, text.len())?;
        for chunk in text.utf8_chunks() {
            codes.extend(chunk.valid().chars().map(|character| character as i32));
            codes.extend(repeat_n(-1, usize::from(!chunk.invalid().is_empty())));
        }
        counts.push((codes.len() - before) as i64);
    }
    let codes = Tensor::from_vec(&[codes.len()], codes)?;
    Ok(vec![codes.into(), Tensor::from_vec(strings.shape(), counts)?.into()])
}

fn encode(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (codes, offsets) = (args.tensor()?, args.tensor()?);
    let (codes, splits) = (codes.as_slice::<i32>()?, splits(&offsets, codes.len())?);
    let mut texts = StringsWriter::for_count(splits.len())?;
    for bounds in splits.windows(2) {
        let row = &codes[bounds[0] as usize..bounds[1] as usize];
        args.advance(1 + row.len())?;
        for character in row.iter().filter_map(|&code| char::from_u32(code as u32)) {
            texts.extend(character.encode_utf8(&mut [0; 4]).as_bytes())?;
        }
        texts.push(&[])?;
    }
    Ok(vec![texts.finish(&[splits.len() - 1])?.into()])
}
