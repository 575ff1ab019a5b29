//! Finds the constant behind a matrix of weights.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, DType, NodeKind, Result, Rewriter, Tensor, Value};
use tensmith_ops::{Cast, Gather, MatMul, Transpose, cast, swap_axes};

use crate::analysis::dataflow::Dataflow;

/// A constant matrix of floats, as an operator reads it: perhaps transposed, and perhaps widened.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'f> {
    /// What holds its elements.
    pub stored: &'f Tensor,
    /// The matrix before those steps, and whether it has the elements in another order than `stored`.
    pub source: Value,
    pub is_rearranged: bool,
    source_shape: [usize; 2],
    pub is_transposed: bool,
}

/// What tells one [`Matrix`] from another, without reading either.
pub(super) type Identity = (*const u8, DType, [usize; 2], bool, Option<Value>);

impl<'f> Matrix<'f> {
    fn of(flow: &Dataflow<'f>, mut source: Value) -> Option<Self> {
        let ty = |value: Value| flow.function.ty(value).as_tensor();
        let source_shape = |value: Value| <[usize; 2]>::try_from(ty(value)?.static_shape()?).ok();
        source_shape(source)?;
        let mut is_transposed = false;
        while let (node, Some(&input)) =
            (flow.node_of(source)?, flow.node_of(source)?.inputs().first())
        {
            let (from, to) = (ty(input)?.dtype(), ty(source)?.dtype());
            let widens = to.is_float() && (from == to || to.size() > from.size().max(2));
            match node.op::<Transpose>() {
                Some(transpose) => is_transposed ^= transpose.perm == [1, 0],
                None if node.op::<Cast>().is_some() && widens => {}
                None => break,
            }
            source = input;
        }
        let mut node = flow.node_of(source)?;
        while matches!(node.kind(), NodeKind::Reshape) || node.op::<Transpose>().is_some() {
            node = flow.node_of(node.inputs()[0])?;
        }
        let NodeKind::Constant(stored) = node.kind() else { return None };
        let (is_rearranged, source_shape) = (node.outputs() != [source], source_shape(source)?);
        let matrix = Self { stored, source, is_rearranged, source_shape, is_transposed };
        (stored.dtype().is_float() && !stored.is_empty()).then_some(matrix)
    }

    /// The weights of the node at `at` if it is a product with such, with a row for each result.
    pub fn of_product(flow: &Dataflow<'f>, at: usize) -> Option<Self> {
        let node = flow.nodes[at];
        node.op::<MatMul>().and_then(|_| Self::of(flow, node.inputs()[1])).map(Self::transposed)
    }

    /// The table of the node at `at`, if it looks up rows of one.
    pub fn of_lookup(flow: &Dataflow<'f>, at: usize) -> Option<Self> {
        let node = flow.nodes[at];
        node.op::<Gather>().filter(|op| op.axis == 0).and_then(|_| Self::of(flow, node.inputs()[0]))
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// Its rows and its columns.
    pub fn shape(self) -> [usize; 2] {
        [0, 1].map(|axis| self.source_shape[axis ^ usize::from(self.is_transposed)])
    }

    pub fn identity(self) -> Identity {
        let (start, order) =
            (self.stored.bytes().as_ptr(), self.is_rearranged.then_some(self.source));
        (start, self.stored.dtype(), self.source_shape, self.is_transposed, order)
    }

    /// Adds it to a function, as `dtype`.
    pub fn build(self, copier: &Copier<'_>, b: &mut Builder, dtype: DType) -> Result<Value> {
        let source = copier.copy(b, self.source)?;
        let matrix = if self.is_transposed { swap_axes(b, source, 0, 1)? } else { source };
        cast(b, matrix, dtype)
    }
}

/// Copies constant values to where a pass needs them, which may be before they were computed.
pub(crate) struct Copier<'a> {
    pub flow: &'a Dataflow<'a>,
    pub rewriter: &'a Rewriter<'a>,
}

impl Copier<'_> {
    /// Adds all the nodes that `value` comes from.
    pub fn copy(&self, b: &mut Builder, value: Value) -> Result<Value> {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![value]);
        while let Some(value) = pending.pop() {
            let at = self.flow.producer(value).filter(|&at| needed.insert(at));
            pending.extend(at.into_iter().flat_map(|at| self.flow.nodes[at].inputs()));
        }
        let (source, mut copies) = (b.source().to_owned(), FxHashMap::default());
        for node in needed.into_iter().map(|at| self.flow.nodes[at]) {
            let inputs: Vec<Value> = node.inputs().iter().map(|input| copies[input]).collect();
            b.set_source(node.source());
            copies
                .extend(node.outputs().iter().copied().zip(self.rewriter.copy(b, node, &inputs)?));
        }
        b.set_source(&source);
        Ok(copies[&value])
    }
}
