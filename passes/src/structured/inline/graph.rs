//! The function as inlining sees it, in which a reshape is a computation too.

use std::borrow::Cow;

use tensmith_ir::scalar::Inst;
use tensmith_ir::{Compute, Function, NodeKind, Result, Value};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::reshapes::reshape_as_map;
use crate::options::Options;

/// Through how many maps a value is traced to what it is stored as.
const MAX_TRACED_MAPS: usize = 8;

pub(super) struct Graph<'f> {
    pub flow: Dataflow<'f>,
    pub estimates: Estimates,
    computes: Vec<Option<Cow<'f, Compute>>>,
    /// Whether a node is a map that a reduction could compute for nothing, as its epilogue.
    pub follows_reduction: Vec<bool>,
}

impl<'f> Graph<'f> {
    pub fn new(function: &'f Function, options: &Options) -> Result<Self> {
        let flow = Dataflow::without_packed(function);
        let computes = flow.nodes.iter().enumerate().map(|(at, node)| match node.kind() {
            NodeKind::Reshape => {
                Ok(reshape_as_map(&flow, node.inputs()[0], node.outputs()[0])?.map(Cow::Owned))
            }
            _ => Ok(flow.compute(at).map(Cow::Borrowed)),
        });
        let computes = computes.collect::<Result<_>>()?;
        let estimates = Estimates::new(function, options);
        let mut graph = Self { flow, estimates, computes, follows_reduction: Vec::new() };
        for at in 0..graph.flow.nodes.len() {
            graph.follows_reduction.push(graph.could_be_epilogue(at));
        }
        Ok(graph)
    }

    /// The node at a position as a computation, if it is one or a reshape.
    pub fn compute(&self, at: usize) -> Option<&Compute> {
        self.computes[at].as_deref()
    }

    pub fn reduces(&self, at: usize) -> bool {
        self.compute(at).is_some_and(|compute| compute.reduction().is_some())
    }

    fn map(&self, at: usize) -> Option<&Compute> {
        self.compute(at).filter(|compute| compute.reduction().is_none())
    }

    /// Whether a map is the one reader of about as many results of a reduction, or of such a map.
    fn could_be_epilogue(&self, at: usize) -> bool {
        let Some(map) = self.map(at) else { return false };
        self.flow.nodes[at].inputs().iter().any(|&input| {
            let leads_there =
                |producer: usize| self.follows_reduction[producer] || self.reduces(producer);
            2 * self.elements(input) > self.estimates.product(map.dims())
                && self.flow.consumers(input).len() == 1
                && self.flow.producer(input).is_some_and(leads_there)
        })
    }

    pub fn elements(&self, value: Value) -> i64 {
        self.estimates.product(self.flow.dims(value))
    }

    pub fn bytes(&self, value: Value) -> i64 {
        self.estimates.of(self.flow.bytes(value))
    }

    /// The fewest bytes from which `value` can be had, seen through a few maps. A broadcast has
    /// those of what it repeats.
    pub fn stored_bytes(&self, mut value: Value) -> i64 {
        let mut least = self.bytes(value);
        for _ in 0..MAX_TRACED_MAPS {
            let Some(map) = self.flow.producer(value).filter(|&at| self.map(at).is_some()) else {
                break;
            };
            let inputs = self.flow.nodes[map].inputs();
            least = least
                .min(inputs.iter().map(|&input| self.bytes(input)).fold(0, i64::saturating_add));
            let Some(&largest) = inputs.iter().max_by_key(|&&input| self.bytes(input)) else {
                break;
            };
            value = largest;
        }
        least
    }
}

/// Whether it only rearranges its input, or is one number.
pub(super) fn is_view(compute: &Compute) -> bool {
    compute.reduction().is_none()
        && match compute.body().insts() {
            [(Inst::Load { guard, .. }, _)] => guard.is_true(),
            [(Inst::Const(_), _)] => true,
            _ => false,
        }
}
