//! `fold-constants`: replaces what is known by its value.
//!
//! The builder does most of it: sizes, small constants, proved checks and decided branches. What it
//! folds can decide a later cast, so casts are resolved on the way.

use rustc_hash::FxHashMap;
use tensmith_ir::{Function, NodeKind, Result, Value, Visit};

use super::bindings::resolve_cast;
use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let mut reshaped: FxHashMap<Value, Value> = FxHashMap::default();
    function.rewrite(true, |rewriter, b, node| match node.kind() {
        NodeKind::MatchCast => resolve_cast(rewriter, b, node),
        NodeKind::Reshape => {
            let input = rewriter.value(node.inputs()[0])?;
            let origin = reshaped.get(&input).copied().unwrap_or(input);
            let results = rewriter.copy(b, node, &[origin])?;
            reshaped.insert(results[0], origin);
            Ok(Visit::Replace(results))
        }
        _ => Ok(Visit::Keep),
    })
}
