//! Finds the states that only gain rows, and the order in which each is best stored.

use rustc_hash::FxHashSet;
use tensmith_ir::runtime::program::CacheLayout;
use tensmith_ir::{Expr, Facts, Node, NodeKind, Value};
use tensmith_ops::{Cast, Concat, MatMul};

use crate::analysis::dataflow::Dataflow;

/// Attention's product lies a few reshapes from its cache. Looking no further keeps the time linear.
const MAX_FOLLOWED: usize = 64;

/// A concatenation whose first operand is a state.
#[derive(Clone, Copy)]
pub(super) struct Growth<'f> {
    pub node: &'f Node,
    pub axis: usize,
}

impl<'f> Growth<'f> {
    /// The node that makes `next` from `past`, if there is one.
    pub fn find(flow: &Dataflow<'f>, past: Value, next: Value) -> Option<Self> {
        let node = flow.node_of(original(flow, next))?;
        let axis = node.op::<Concat>()?.axis;
        let grows = node.inputs().len() > 1
            && original(flow, node.inputs()[0]) == past
            && flow.dims(past)[axis].as_const().is_none();
        grows.then_some(Self { node, axis })
    }

    /// Some of the new rows. Their other dims are the cache's.
    pub fn rows(self) -> Value {
        self.node.inputs()[1]
    }

    /// Positions go last if they are the columns of a matrix product, as attention's keys' are.
    pub fn layout(self, flow: &Dataflow<'_>, facts: &Facts) -> CacheLayout {
        let present = self.node.outputs()[0];
        let positions = flow.dims(present)[self.axis];
        // An exporter may spell the positions in another way, but a head's width is a number.
        let are_columns = |dims: &[Expr]| match *dims {
            [.., depth, columns] => {
                (depth.as_const().is_some() && columns.as_const().is_none())
                    || facts.holds(columns.equals(positions))
            }
            _ => false,
        };
        let (mut pending, mut seen) = (vec![present], FxHashSet::default());
        while let Some(value) = pending.pop().filter(|_| seen.len() < MAX_FOLLOWED) {
            for user in flow.consumers(value).iter().map(|&at| flow.nodes[at]) {
                if user.op::<MatMul>().is_none() {
                    pending.extend(user.outputs().iter().filter(|&&output| seen.insert(output)));
                } else if user.inputs()[1] == value && are_columns(flow.dims(value)) {
                    return CacheLayout { axis: self.axis, positions_last: true };
                }
            }
        }
        CacheLayout { axis: self.axis, positions_last: false }
    }
}

/// Whether a node gives its operand as it is, perhaps under other names for its dims.
pub(super) fn is_alias(flow: &Dataflow<'_>, node: &Node) -> bool {
    let (&[input], &[output]) = (node.inputs(), node.outputs()) else { return false };
    let (from, to) = (flow.function.ty(input), flow.function.ty(output));
    match node.kind() {
        NodeKind::MatchCast => from.same_form(to),
        NodeKind::Reshape => from == to,
        _ => node.op::<Cast>().is_some() && from == to,
    }
}

/// What `value` is an alias of, or itself.
pub(super) fn original(flow: &Dataflow<'_>, mut value: Value) -> Value {
    while let Some(node) = flow.node_of(value)
        && is_alias(flow, node)
    {
        value = node.inputs()[0];
    }
    value
}
