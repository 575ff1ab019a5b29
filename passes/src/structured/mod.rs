//! Passes over structured computations, which know no operator by name and no kind of machine.

mod contraction;
pub(crate) mod inline;
pub(crate) mod layout;
pub(crate) mod narrow;
pub(crate) mod operands;
pub(crate) mod split;
pub(crate) mod weights;
