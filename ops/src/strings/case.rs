//! Changes of case, one character for one, as C's `towlower` and `towupper` make them.

use tensmith_ir::runtime::builtins;
use tensmith_ir::{Builder, Result, Tensor, Type, Value};

use super::{constant_array, dims};
use crate::check::call;

const BUILTIN: &str = "strings.map_characters";
/// No letter with a case comes after this.
const LAST_CASED: char = '\u{1ffff}';

/// The case to change to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Case {
    /// `a`
    Lower,
    /// `A`
    Upper,
}

/// Which letters change, and to what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alphabet {
    /// Only `a` to `z`.
    Ascii,
    /// All, by Unicode's simple mappings: `ß` has no capital.
    Unicode,
    /// As `Unicode`, but `i` pairs with `İ`, and `ı` with `I`.
    Turkic,
}

/// `strings` with their letters in `case`.
pub fn change_case(
    b: &mut Builder,
    strings: Value,
    case: Case,
    alphabet: Alphabet,
) -> Result<Value> {
    let last = if alphabet == Alphabet::Ascii { 'z' } else { LAST_CASED };
    let pairs = ('A'..=last).map(|old| [old, changed(old, case, alphabet)]);
    let pairs: Vec<u32> = pairs.filter(|[old, new]| old != new).flatten().map(u32::from).collect();
    let pairs = Tensor::from_vec(&[pairs.len() / 2, 2], pairs)?;
    if let Some(known) = b.as_constant_strings(strings) {
        let changed = builtins::call(BUILTIN, vec![known.clone().into(), pairs.into()], &[])?;
        return constant_array(b, &changed[0]);
    }
    let pairs = b.constant(pairs)?;
    let ty = Type::Strings(dims(b, strings)?);
    call(b, BUILTIN, &[strings, pairs], &[], ty)
}

/// The standard library has the full mappings. Where one gives several characters, the letter has no
/// simple mapping, but for `İ` and the Greek vowels with an iota below.
fn changed(letter: char, case: Case, alphabet: Alphabet) -> char {
    let only = |full: &mut dyn Iterator<Item = char>| full.next().filter(|_| full.next().is_none());
    let later = |by: u32| char::from_u32(u32::from(letter) + by);
    let new = match (case, letter) {
        (Case::Lower, 'I') if alphabet == Alphabet::Turkic => Some('ı'),
        (Case::Upper, 'i') if alphabet == Alphabet::Turkic => Some('İ'),
        (Case::Lower, 'İ') => Some('i'),
        (Case::Upper, 'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ') => later(8),
        (Case::Upper, 'ᾳ' | 'ῃ' | 'ῳ') => later(9),
        (Case::Lower, _) => only(&mut letter.to_lowercase()),
        (Case::Upper, _) => only(&mut letter.to_uppercase()),
    };
    new.unwrap_or(letter)
}
