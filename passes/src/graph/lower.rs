//! `lower-ops`: replaces every named operator by its definition, or by the back end's own.
//!
//! It also forgets what was recorded of contractions. A record may have come from text, or be for
//! another target, and kernels trust it.

use tensmith_ir::{Function, NodeKind, Result, Visit};

use crate::backend::Backend;
use crate::options::Options;

pub(crate) fn run(
    function: &Function,
    options: &Options,
    backend: &impl Backend,
) -> Result<Function> {
    function.rewrite(false, |rewriter, b, node| {
        b.set_keeping_names(false);
        match rewriter.kind(node)? {
            NodeKind::Compute(compute) if compute.contraction().is_some() => {
                let plain = (*compute).clone().with_contraction(None);
                Ok(Visit::Replace(vec![b.structured(plain, &rewriter.values(node.inputs())?)?]))
            }
            NodeKind::Op(op) if options.fuses => {
                let own =
                    backend.define(&options.target, &*op, b, &rewriter.values(node.inputs())?)?;
                Ok(own.map_or(Visit::Keep, |result| Visit::Replace(vec![result])))
            }
            _ => Ok(Visit::Keep),
        }
    })
}
