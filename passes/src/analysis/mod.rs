//! What passes ask about a function. Nothing here changes one.

pub(crate) mod constants;
pub(crate) mod cost;
pub(crate) mod dataflow;
pub(crate) mod estimates;
pub(crate) mod formulas;
pub(crate) mod narrowing;
pub(crate) mod reshapes;
pub(crate) mod sources;
pub(crate) mod strides;
