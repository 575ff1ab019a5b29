//! Which of the interpreter's errors a compiled program must give too.
//!
//! An element that nothing reads need not be computed, and its error goes with it. A check on
//! sizes always stays, and so does every element of a value that reaches an output whole.

use rustc_hash::FxHashSet;
use tensmith_ir::runtime::Value;
use tensmith_ir::{Function, Node, NodeKind, Visit, interpret};
use tensmith_ops::GroupedMatMul;

/// Operators that read every element of an operand that is as large as their result.
const READ_ALL: &[&str] = &["add", "sub", "relu", "tanh", "gelu", "transpose", "softmax"];

const NEEDED: &str = "needed";

/// Whether the interpreter fails on these inputs at a node whose error may not be lost.
pub(crate) fn must_fail(function: &Function, inputs: &[Value]) -> bool {
    let needed = needed_nodes(function);
    let marked = function.rewrite(false, |_, b, node| {
        b.set_source(if needed.contains(&std::ptr::from_ref(node)) { NEEDED } else { "" });
        Ok(Visit::Keep)
    });
    let outcome = marked.and_then(|marked| interpret(&marked, inputs));
    outcome.is_err_and(|error| error.node() == Some(NEEDED))
}

fn needed_nodes(function: &Function) -> FxHashSet<*const Node> {
    let mut whole: FxHashSet<_> = function.body().results().iter().copied().collect();
    let elements = |value| function.ty(value).as_tensor().map(|ty| ty.elements());
    let mut needed = FxHashSet::default();
    for node in function.body().nodes().iter().rev().filter(|node| node.regions().is_empty()) {
        let is_output = matches!(node.outputs(), [output] if whole.contains(output));
        // A product of no terms reads nothing, not even which matrix each row would take.
        let has_no_terms = node.op::<GroupedMatMul>().is_some()
            && elements(node.inputs()[1]).is_some_and(|count| count.is(0));
        if (is_output && !has_no_terms) || matches!(node.kind(), NodeKind::Check { .. }) {
            needed.insert(std::ptr::from_ref(node));
        }
        let reads_all = match node.kind() {
            NodeKind::Op(op) => READ_ALL.contains(&op.name()),
            kind => matches!(kind, NodeKind::Reshape),
        };
        if is_output && reads_all {
            let inputs = node.inputs().iter().copied();
            whole.extend(inputs.filter(|&input| elements(input) == elements(node.outputs()[0])));
        }
    }
    needed
}
