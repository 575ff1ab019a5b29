//! `canonicalize-bindings`: learns the symbols of each `match_cast` from the type of what it casts.
//!
//! A learnt symbol is replaced to the end of its region. A cast that cannot fail goes, one that
//! must fail is an error, and any other stays as a run-time check.

use tensmith_ir::{Builder, Function, Node, NodeKind, Result, Rewriter, Type, Visit};

use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    function.rewrite(false, |rewriter, b, node| match node.kind() {
        NodeKind::MatchCast => resolve_cast(rewriter, b, node),
        NodeKind::Check { condition, message, shown }
            if rewriter.expr(*condition) != *condition =>
        {
            let shown: Vec<_> = shown.iter().map(|&size| rewriter.expr(size)).collect();
            b.require(rewriter.expr(*condition), message, &shown).map(|()| Visit::Drop)
        }
        _ => Ok(Visit::Keep),
    })
}

pub(super) fn resolve_cast(
    rewriter: &mut Rewriter<'_>,
    b: &mut Builder,
    cast: &Node,
) -> Result<Visit> {
    let (value, result) = (rewriter.value(cast.inputs()[0])?, cast.outputs()[0]);
    let (learnt, is_decided) = b.learn_from_cast(value, &rewriter.ty(result))?;
    for &symbol in cast.binds() {
        let renamed = rewriter.expr(symbol.into()).as_sym();
        if let Some(&(_, size)) = learnt.iter().find(|(known, _)| Some(*known) == renamed) {
            rewriter.learn(symbol, size);
        }
    }
    Ok(match rewriter.ty(result) {
        _ if !is_decided => Visit::Keep,
        sizes @ (Type::Shape(_) | Type::Scalar(_)) if !sizes.same_form(b.ty(value)) => {
            Visit::Replace(vec![b.sizes(sizes)?])
        }
        _ => Visit::Replace(vec![value]),
    })
}
