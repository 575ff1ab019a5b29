//! A function that ends after one of its source nodes.

use std::collections::HashSet;

use tensmith_ir::{Function, Node, NodeKind, Result, Value, Visit};

/// The places between the source nodes of a function's outermost region.
pub(super) struct Cuts<'a> {
    function: &'a Function,
    /// How many nodes of the IR come before each cut.
    positions: Vec<usize>,
    /// For each value, the last node that needs it, or one past all nodes for an output.
    last_uses: Vec<usize>,
}

impl<'a> Cuts<'a> {
    pub fn of(function: &'a Function) -> Self {
        let nodes = function.body().nodes();
        let mut last_uses = vec![0; function.value_count()];
        let mut mark = |values: &[Value], at| values.iter().for_each(|v| last_uses[v.index()] = at);
        for (at, outer) in nodes.iter().enumerate() {
            within(outer, &mut |node| {
                mark(node.inputs(), at);
                node.regions().iter().for_each(|region| mark(region.results(), at));
            });
        }
        mark(function.body().results(), nodes.len());
        let ends_a_source =
            |at: &usize| nodes.get(*at).is_none_or(|next| next.source() != nodes[at - 1].source());
        Self { function, positions: (1..=nodes.len()).filter(ends_a_source).collect(), last_uses }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// The last source node before a cut.
    pub fn source(&self, cut: usize) -> String {
        self.function.body().nodes()[self.positions[cut] - 1].source().to_owned()
    }

    /// The nodes before a cut, giving all that the later ones need of them, the newest first.
    pub fn before(&self, cut: usize) -> Result<Function> {
        let position = self.positions[cut];
        let computed = self.function.body().nodes()[..position].iter().rev();
        let computed = computed.filter(|node| !matches!(node.kind(), NodeKind::Constant(_)));
        let needed = computed.flat_map(Node::outputs);
        let needed = needed.filter(|value| self.last_uses[value.index()] >= position);
        let outputs = needed.enumerate().map(|(n, &value)| (format!("value_{n}"), value));

        let whole = self.function.clone().with_outputs(outputs);
        let later: HashSet<*const Node> =
            whole.body().nodes()[position..].iter().map(std::ptr::from_ref).collect();
        whole.rewrite(false, |_, _, node| {
            Ok(if later.contains(&std::ptr::from_ref(node)) { Visit::Drop } else { Visit::Keep })
        })
    }
}

fn within<'a>(node: &'a Node, visit: &mut dyn FnMut(&'a Node)) {
    visit(node);
    node.regions().iter().for_each(|region| region.walk(visit));
}
