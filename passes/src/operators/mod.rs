//! The passes that know operators by name, and suit every back end.

pub(crate) mod caches;
pub(crate) mod experts;
pub(crate) mod quantized;
pub(crate) mod siblings;
