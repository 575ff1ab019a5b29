//! What the back ends share of the operators on block weights, whose codes stay packed.

pub(crate) mod operators;
pub(crate) mod panels;
pub(crate) mod planes;
