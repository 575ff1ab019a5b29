//! The passes that know operators by name, and suit every back end.

mod between_codes;
pub(crate) mod caches;
pub(crate) mod experts;
mod flat_columns;
pub(crate) mod matrices;
pub(crate) mod quantize_weights;
pub(crate) mod quantized;
pub(crate) mod siblings;
pub(crate) mod ties;
