//! A constant stack of matrices, and each of them as a constant of its own.

use std::sync::Arc;

use tensmith_ir::{Builder, DType, Node, NodeKind, Result, Tensor, Value};
use tensmith_ops::{Cast, Transpose, cast, swap_axes};

use crate::analysis::dataflow::Dataflow;

/// Each matrix adds its nodes to the function, so a longer stack is left to one computation.
const MAX_MATRICES: usize = 1024;

/// Weights lie a few views from their product. Looking no further keeps the time linear.
const MAX_VIEWS: usize = 8;

/// What some nodes do to each matrix of a stack, whose order they keep.
#[derive(Clone, Default)]
pub(super) struct View {
    pub is_transposed: bool,
    /// The dtypes that it passes through, in order.
    casts: Vec<DType>,
}

impl View {
    /// The earliest value of which `value` is a view, and that view.
    pub fn behind(flow: &Dataflow<'_>, mut value: Value) -> (Value, Self) {
        let mut view = Self::default();
        for _ in 0..MAX_VIEWS {
            match flow.node_of(value) {
                Some(node) if view.take_in(flow, node) => value = node.inputs()[0],
                _ => break,
            }
        }
        (value, view)
    }

    /// Puts `node` before the others, if it is such a node.
    fn take_in(&mut self, flow: &Dataflow<'_>, node: &Node) -> bool {
        let (&[input], &[output]) = (node.inputs(), node.outputs()) else { return false };
        let (from, to) = (flow.dims(input), flow.dims(output));
        let Some(batch) = from.len().checked_sub(2) else { return false };
        if let Some(Transpose { perm: order }) = node.op() {
            let keeps_order = order[..batch].iter().copied().eq(0..batch);
            self.is_transposed ^= keeps_order && order[batch] != batch;
            keeps_order
        } else if let Some(&Cast { to }) = node.op() {
            self.casts.insert(0, to);
            true
        } else {
            matches!(node.kind(), NodeKind::Reshape) && to.ends_with(&from[batch..])
        }
    }

    /// This view, and then `later`.
    pub fn then(mut self, later: Self) -> Self {
        self.is_transposed ^= later.is_transposed;
        self.casts.extend(later.casts);
        self
    }
}

pub(super) struct Stack {
    /// `[count, rows, columns]`, before the view.
    tensor: Tensor,
    pub view: View,
    /// What the model calls it.
    name: String,
}

impl Stack {
    /// The constant stack that `value` is a view of.
    pub fn find(flow: &Dataflow<'_>, value: Value) -> Option<Self> {
        let (constant, view) = View::behind(flow, value);
        let tensor = flow.tensor(constant).filter(|tensor| !tensor.is_empty())?;
        let (&[.., rows, columns], &[count, _, _]) = (tensor.shape(), flow.dims(value)) else {
            return None;
        };
        let count = usize::try_from(count.as_const()?).ok().filter(|&n| n <= MAX_MATRICES)?;
        let name = flow.node_of(constant)?.source().to_owned();
        Some(Self { tensor: tensor.reshaped(&[count, rows, columns]).ok()?, view, name })
    }

    pub fn count(&self) -> usize {
        self.tensor.shape()[0]
    }

    /// The rows and the columns of each matrix, in the view.
    pub fn sides(&self) -> [usize; 2] {
        let (shape, turn) = (self.tensor.shape(), usize::from(self.view.is_transposed));
        [shape[1 + turn], shape[2 - turn]]
    }

    /// One matrix in the view. Its constant shares the stack's bytes.
    pub fn matrix(&self, b: &mut Builder, index: usize) -> Result<Value> {
        struct Bytes(Tensor);
        impl AsRef<[u8]> for Bytes {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }
        let (all, size) = (&self.tensor, self.tensor.bytes().len() / self.count());
        let (owner, range) = (Arc::new(Bytes(all.clone())), index * size..(index + 1) * size);
        let source = b.source().to_owned();
        b.set_source(&self.name);
        let mut matrix =
            b.constant(Tensor::from_shared(all.dtype(), &all.shape()[1..], owner, range)?)?;
        b.set_source(&source);
        if self.view.is_transposed {
            matrix = swap_axes(b, matrix, 0, 1)?;
        }
        self.view.casts.iter().try_fold(matrix, |matrix, &dtype| cast(b, matrix, dtype))
    }
}
