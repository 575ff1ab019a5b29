//! The builtins of strings, which no kernel can read.

pub(super) mod case;
pub(super) mod fingerprints;
pub(super) mod hash;
pub(super) mod moves;
pub(super) mod numbers;
pub(super) mod pairs;
pub(super) mod pieces;
pub(super) mod regex;
pub(super) mod words;

/// White space as C has it, which takes in the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn count_while(text: &[u8], test: fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| test(byte)).count()
}
