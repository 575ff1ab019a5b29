//! Changes a line, a word or a number of a text.

use fastrand::Rng;

use super::{number, rearrange, word};

/// A text of which one line or token is changed, repeated, dropped or moved.
pub fn text(text: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let by_lines = rng.u8(..8) == 0;
    let mut pieces: Vec<&[u8]> = match by_lines {
        true => text.split_inclusive(|&byte| byte == b'\n').collect(),
        false => text.chunk_by(|a, b| is_word(a) && is_word(b)).collect(),
    };
    let those = |pieces: &[&[u8]], test: fn(&u8) -> bool| -> Vec<usize> {
        (0..pieces.len()).filter(|&index| test(&pieces[index][0])).collect()
    };
    let (numbers, words) =
        (those(&pieces, u8::is_ascii_digit), those(&pieces, u8::is_ascii_alphabetic));
    let new_number = number(rng).to_string();
    match if by_lines { 0 } else { rng.u8(..8) } {
        0 => {
            let index = rng.choice(0..pieces.len())?;
            rearrange(&mut pieces, index, rng);
        }
        1 => pieces[rng.choice(words)?] = word(rng).as_bytes(),
        2 | 3 => pieces[*rng.choice(&words)?] = pieces[*rng.choice(&words)?],
        4 => pieces[rng.choice(words)?] = new_number.as_bytes(),
        _ => pieces[rng.choice(numbers)?] = new_number.as_bytes(),
    }
    Some(pieces.concat())
}
