//! Who gives and who takes each value of a function.

use smallvec::SmallVec;
use tensmith_ir::{Compute, Expr, Function, Node, NodeKind, Region, Tensor, Value};

use crate::analysis::constants::is_closed;

/// A function's nodes in one list, each before those of its regions, with the uses of each value.
pub(crate) struct Dataflow<'f> {
    pub function: &'f Function,
    pub nodes: Vec<&'f Node>,
    /// A number for the region of each node; the outermost is 0.
    pub regions: Vec<usize>,
    producers: Vec<Option<usize>>,
    consumers: Vec<SmallVec<[usize; 2]>>,
    leaves_region: Vec<bool>,
    constant: Vec<bool>,
    hides_packed: bool,
}

impl<'f> Dataflow<'f> {
    pub fn new(function: &'f Function) -> Self {
        let count = function.value_count();
        let mut flow = Self {
            function,
            nodes: Vec::new(),
            regions: Vec::new(),
            producers: vec![None; count],
            consumers: vec![SmallVec::new(); count],
            leaves_region: vec![false; count],
            constant: vec![false; count],
            hides_packed: false,
        };
        flow.add_region(function.body(), &mut 0);
        flow
    }

    /// For a pass that reshapes computations. One that a back end has packed already is not shown as
    /// one, so it keeps its form, and its inputs theirs.
    pub fn without_packed(function: &'f Function) -> Self {
        Self { hides_packed: true, ..Self::new(function) }
    }

    fn add_region(&mut self, region: &'f Region, regions: &mut usize) {
        let id = *regions;
        *regions += 1;
        for node in region.nodes() {
            let at = self.nodes.len();
            self.nodes.push(node);
            self.regions.push(id);
            for input in node.inputs().iter().map(|input| input.index()) {
                if self.consumers[input].last() != Some(&at) {
                    self.consumers[input].push(at);
                }
                self.leaves_region[input] |=
                    self.producers[input].is_some_and(|p| self.regions[p] != id);
            }
            // Named operators have no code of their own to run at compile time.
            let is_constant = !matches!(node.kind(), NodeKind::Op(_))
                && node.inputs().iter().all(|&input| self.is_constant(input))
                && is_closed(self.function, node);
            for &output in node.outputs() {
                self.producers[output.index()] = Some(at);
                self.constant[output.index()] = is_constant;
            }
            node.regions().iter().for_each(|inner| self.add_region(inner, regions));
        }
        region.results().iter().for_each(|result| self.leaves_region[result.index()] = true);
    }

    /// The position of the node that gives `value`.
    pub fn producer(&self, value: Value) -> Option<usize> {
        self.producers[value.index()]
    }

    /// The node that gives `value`.
    pub fn node_of(&self, value: Value) -> Option<&'f Node> {
        self.producer(value).map(|at| self.nodes[at])
    }

    /// The positions of the nodes that take `value`.
    pub fn consumers(&self, value: Value) -> &[usize] {
        &self.consumers[value.index()]
    }

    /// The computation of the node at a position.
    pub fn compute(&self, node: usize) -> Option<&'f Compute> {
        match self.nodes[node].kind() {
            NodeKind::Compute(compute) if !(self.hides_packed && compute.is_packed()) => {
                Some(compute)
            }
            _ => None,
        }
    }

    /// Whether `value` is its region's result, or is used in another region.
    pub fn leaves_region(&self, value: Value) -> bool {
        self.leaves_region[value.index()]
    }

    /// Whether something other than a computation of its own region needs `value`, as it is.
    pub fn is_pinned(&self, value: Value) -> bool {
        self.leaves_region(value)
            || self.consumers(value).iter().any(|&n| self.compute(n).is_none())
    }

    /// Whether `value` can be computed at compile time.
    pub fn is_constant(&self, value: Value) -> bool {
        self.constant[value.index()]
    }

    /// The tensor that `value` is, if it is a constant node's.
    pub fn tensor(&self, value: Value) -> Option<&'f Tensor> {
        match self.node_of(value)?.kind() {
            NodeKind::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// A tensor's dims.
    pub fn dims(&self, value: Value) -> &'f [Expr] {
        self.function.ty(value).as_tensor().map_or(&[], |ty| ty.dims())
    }

    /// A tensor's size.
    pub fn bytes(&self, value: Value) -> Expr {
        let tensor = self.function.ty(value).as_tensor();
        tensor.map_or(0.into(), |ty| ty.elements() * ty.dtype().size())
    }
}
