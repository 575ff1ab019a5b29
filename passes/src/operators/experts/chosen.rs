//! A batch of products with matrices that were gathered from a stack. Sorting the batch by matrix
//! makes it a product of groups.

use tensmith_ir::{Builder, Expr, Node, Result, Rewriter, Value};
use tensmith_ops::{self as ops, Gather, SearchSorted};

use super::dispatch::by_group;
use super::stack::{Stack, View};
use crate::analysis::dataflow::Dataflow;

/// Smaller matrices are cheaper to read by index than a trip of the loop is.
const MIN_ELEMENTS: usize = 1024;

/// The operand of a matrix product that is `stack[indices]`. Values are the old function's.
pub(super) struct Chosen {
    /// Its view makes each matrix the right factor, whichever side it was on.
    stack: Stack,
    indices: Value,
    /// The operand's position.
    side: usize,
}

impl Chosen {
    pub fn find(flow: &Dataflow<'_>, product: &Node) -> Option<Self> {
        [1, 0].into_iter().find_map(|side| {
            let (gathered, mut view) = View::behind(flow, product.inputs()[side]);
            let gather = flow.node_of(gathered)?;
            gather.op::<Gather>().filter(|it| it.axis == 0)?;
            let (mut stack, indices) = (Stack::find(flow, gather.inputs()[0])?, gather.inputs()[1]);
            view.is_transposed ^= side == 0;
            stack.view = stack.view.then(view);
            let is_large = stack.sides().iter().product::<usize>() >= MIN_ELEMENTS;
            (is_large && flow.tensor(indices).is_none()).then_some(Self { stack, indices, side })
        })
    }

    pub fn multiply(&self, old: &Rewriter<'_>, b: &mut Builder, product: &Node) -> Result<Value> {
        let (own, x) =
            (old.ty(product.inputs()[self.side]).sizes(), product.inputs()[1 - self.side]);
        let own = &own[..own.len() - 2];
        let x = self.as_rows(b, old.value(x)?)?;
        let dims = b.dims(x)?;
        let (other, matrix) = dims.split_at(dims.len() - 2);
        let batch = ops::broadcast_dims(b, own, other)?;
        let (count, height) = (batch.iter().product::<Expr>(), matrix[0]);
        let [depth, columns] = self.stack.sides().map(Expr::from);
        let mut flat = |x, from: &[Expr], inner: &[Expr]| {
            let x = b.reshape(x, &[from, inner].concat())?;
            let x = ops::expand(b, x, &[&batch, inner].concat())?;
            b.reshape(x, &[&[count], inner].concat())
        };
        let (indices, x) = (flat(old.value(self.indices)?, own, &[])?, flat(x, other, matrix)?);

        // Gathering the matrices' numbers checks the indices, and counts them from the start.
        let numbers = b.compute(&[self.stack.count().into()], |k, i| k.index(i[0]))?;
        let indices = ops::gather(b, numbers, indices, 0)?;
        let (sorted, order) = ops::sort(b, indices, 0, false)?;
        let (_, back) = ops::sort(b, order, 0, false)?;
        let ends = b.op(SearchSorted { right: true }, &[sorted, numbers])?;
        let ends = ops::map(b, &[ends], |k, end| end[0] * k.index(height))?;
        let x = ops::gather(b, x, order, 0)?;
        let x = b.reshape(x, &[count * height, depth])?;

        let y = by_group(b, x, &self.stack, ends)?;
        let y = b.reshape(y, &[count, height, columns])?;
        let mut y = ops::gather(b, y, back, 0)?;
        if self.side == 0 {
            y = ops::swap_axes(b, y, 1, 2)?;
        }
        b.reshape(y, &old.ty(product.outputs()[0]).sizes())
    }

    /// The other operand, as the left factor.
    fn as_rows(&self, b: &mut Builder, x: Value) -> Result<Value> {
        match b.rank(x)? {
            1 => ops::unsqueeze(b, x, &[0]),
            rank if self.side == 0 => ops::swap_axes(b, x, rank - 2, rank - 1),
            _ => Ok(x),
        }
    }
}
