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
