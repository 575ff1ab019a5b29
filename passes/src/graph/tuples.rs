//! `flatten-tuples`: passes the fields of every tuple on their own, so that no tuple is left.

use tensmith_ir::{Builder, Function, NodeKind, Result, Type, Value, Visit};

use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let is_tuple = |&value: &Value| matches!(function.ty(value), Type::Tuple(_));
    let mut has_tuples = function.body().params().iter().any(is_tuple);
    function.body().walk(&mut |node| has_tuples |= node.outputs().iter().any(is_tuple));
    if !has_tuples {
        return Ok(function.clone());
    }
    // Every tuple is now made by a `Tuple` node, so each of its fields can be looked up.
    let flat = function.rewrite_flat(|rewriter, b, node| match *node.kind() {
        NodeKind::Field(index) => {
            b.set_folding(true);
            let field = b.field(rewriter.value(node.inputs()[0])?, index);
            b.set_folding(false);
            Ok(Visit::Replace(vec![field?]))
        }
        NodeKind::MatchCast if is_tuple(&node.outputs()[0]) => {
            let (tuple, pattern) =
                (rewriter.value(node.inputs()[0])?, rewriter.ty(node.outputs()[0]));
            Ok(Visit::Replace(vec![cast_fields(b, tuple, &pattern)?]))
        }
        _ => Ok(Visit::Keep),
    })?;
    flat.rewrite(false, |_, _, node| {
        Ok(if matches!(node.kind(), NodeKind::Tuple) { Visit::Drop } else { Visit::Keep })
    })
}

fn cast_fields(b: &mut Builder, tuple: Value, pattern: &Type) -> Result<Value> {
    // One field's sizes may use symbols that a later field binds, so all are bound first.
    if !pattern.sizes().iter().all(|&size| b.is_closed(size)) {
        let sizes = b.sizes(Type::Shape(b.ty(tuple).sizes()))?;
        b.match_cast(sizes, Type::Shape(pattern.sizes()))?;
    }
    let leaves = b.leaves(tuple)?.into_iter().zip(pattern.leaves());
    let casts: Result<Vec<Value>> = leaves.map(|(leaf, (_, ty))| b.match_cast(leaf, ty)).collect();
    b.gather(pattern, &mut casts?.into_iter())
}
