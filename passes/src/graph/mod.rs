//! The passes that know no particular operator and no target.

pub(crate) mod bindings;
pub(crate) mod common;
pub(crate) mod dead;
pub(crate) mod fold;
pub(crate) mod hoist;
pub(crate) mod lower;
pub(crate) mod sizes;
pub(crate) mod tuples;
