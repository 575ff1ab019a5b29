//! Changes one name in a GGUF header, or one of the numbers that follow it.

use std::ops::Range;

use fastrand::Rng;

use super::{number, word};

/// A string's length is a `u64` before it.
const LENGTH_BYTES: usize = 8;

/// A GGUF file, whose header is searched rather than parsed, so that a damaged one serves too.
pub fn gguf(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let strings: Vec<_> = (0..file.len()).filter_map(|at| string_at(file, at)).collect();
    let string = rng.choice(strings)?;
    let mut file = file.to_vec();
    if rng.u8(..4) == 0 {
        // What comes before the first dot is the architecture or the group.
        let stem = file[string.clone()].split_inclusive(|&byte| byte == b'.').next()?;
        let text = [if rng.bool() { stem } else { &[] }, word(rng).as_bytes()].concat();
        let whole = string.start - LENGTH_BYTES..string.end;
        file.splice(whole, [&text.len().to_le_bytes()[..], &text].concat());
    } else {
        // A type and a value, or a rank, dims, a type and an offset.
        let (at, width) = (string.end + 4 * rng.usize(..8), 4 << rng.u8(..2));
        file.get_mut(at..at + width)?.copy_from_slice(&number(rng).to_le_bytes()[..width]);
    }
    Some(file)
}

/// The text of a short string whose length is at `at`.
fn string_at(file: &[u8], at: usize) -> Option<Range<usize>> {
    let length = usize::from_le_bytes(*file[at..].first_chunk()?);
    let text = (2..100).contains(&length).then(|| at + LENGTH_BYTES..at + LENGTH_BYTES + length)?;
    file.get(text.clone())?.iter().all(u8::is_ascii_graphic).then_some(text)
}
