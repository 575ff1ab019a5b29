//! Which values are computed from constants alone.

use rustc_hash::FxHashSet;
use tensmith_ir::{Function, Node, NodeKind, Sym, Value};

/// The symbols that a node needs in scope.
pub(crate) fn symbols(function: &Function, node: &Node) -> Vec<Sym> {
    let in_types = node.outputs().iter().flat_map(|&value| function.ty(value).symbols());
    in_types.chain(node.kind().symbols()).collect()
}

/// Whether a node's results follow from its inputs alone. A computation that may fail has to stay
/// where it is, and fail only if it is reached.
pub(crate) fn is_closed(function: &Function, node: &Node) -> bool {
    let is_pure = match node.kind() {
        NodeKind::Constant(_) | NodeKind::Op(_) | NodeKind::Reshape => true,
        NodeKind::Compute(compute) => !compute.body().is_fallible(),
        _ => false,
    };
    is_pure && symbols(function, node).is_empty()
}

/// The values that are computed from constants alone.
pub(crate) fn constant_values(function: &Function) -> FxHashSet<Value> {
    let mut constants = FxHashSet::default();
    function.body().walk(&mut |node| {
        if node.inputs().iter().all(|input| constants.contains(input)) && is_closed(function, node)
        {
            constants.extend(node.outputs());
        }
    });
    constants
}
