//! A function, with what follows from its layers told apart from what follows from its inputs alone.

use rustc_hash::FxHashSet;
use tensmith_ir::{Expr, Reduction, Value, symbols};

use crate::analysis::dataflow::Dataflow;

/// A product with fewer weights has nothing to save.
const MIN_WEIGHTS: i64 = 256;

pub(super) struct Graph<'a> {
    pub flow: &'a Dataflow<'a>,
    pub values: &'a [Value],
    /// What follows from a product with weights.
    pub from_layers: FxHashSet<Value>,
}

impl<'a> Graph<'a> {
    pub fn new(flow: &'a Dataflow<'a>, values: &'a [Value]) -> Self {
        let mut from_layers = FxHashSet::default();
        for (at, node) in flow.nodes.iter().enumerate() {
            let follows = node.inputs().iter().any(|input| from_layers.contains(input));
            if follows || !node.regions().is_empty() || is_layer(flow, at) {
                from_layers.extend(node.outputs());
            }
        }
        Self { flow, values, from_layers }
    }

    /// Whether a size can be used anywhere in the function.
    pub fn is_known_on_entry(&self, size: Expr) -> bool {
        let on_entry = self.flow.function.body().binds();
        size.symbols()
            .iter()
            .all(|symbol| symbols::is_kernel_local(*symbol) || on_entry.contains(symbol))
    }
}

/// Whether the node at `at` is a product with weights.
pub(super) fn is_layer(flow: &Dataflow<'_>, at: usize) -> bool {
    let is_many = |&value: &Value| {
        let count = flow.dims(value).iter().product::<Expr>().as_const();
        flow.is_constant(value) && count.is_some_and(|count| count >= MIN_WEIGHTS)
    };
    let node = flow.nodes[at];
    flow.compute(at).is_some_and(|compute| compute.reduction() == Some(Reduction::Sum))
        && node.inputs().iter().any(is_many)
        && !flow.is_constant(node.outputs()[0])
}
