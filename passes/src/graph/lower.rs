//! `lower-ops`: replaces every named operator by its definition.

use tensmith_ir::{Function, Result, Visit};

use crate::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    function.rewrite(false, |_, b, _| {
        b.set_keeping_names(false);
        Ok(Visit::Keep)
    })
}
