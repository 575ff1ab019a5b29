//! Whether a contraction's right factor is stored again, and in which dtype.

use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::scalar::{Inst, InstId};
use tensmith_ir::{Compute, DType, Expr, Node, Tensor, Value};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::narrowing::exact_narrow_dtype;
use crate::options::Options;

/// With up to this many rows a product waits for its weights, and widening them costs nothing.
const FEW_ROWS: i64 = 2;
/// Smaller weights come from cache.
const MIN_STREAMED_BYTES: usize = 256 << 10;
/// A right factor of up to this many elements is copied within the cache.
const MAX_CACHED_ELEMENTS: i64 = 32 << 10;
/// With this many rows, several blocks of them would each pack the same panels.
const MANY_ROWS: i64 = 1024;
/// Several reduced axes are not cut into parts, so tasks pack them only if they are this short.
const MAX_WHOLE_DEPTH: i64 = 256;
/// Through how many copies weights are traced to their constants.
const MAX_COPIES: usize = 3;

pub(super) struct Storage<'a> {
    pub flow: &'a Dataflow<'a>,
    pub options: &'a Options,
    pub estimates: Estimates,
}

impl Storage<'_> {
    /// Whether tasks should pack the `right` factor for themselves. A whole copy is better if it is
    /// made seldom, if it stays in cache anyway, or if it lets the contraction join a chain.
    pub fn stays_in_place(&self, node: &Node, compute: &Compute, right: InstId) -> bool {
        let (flow, body) = (self.flow, compute.body());
        let Some(load) = body.loads_of(right).next().filter(|_| compute.has_plain_right()) else {
            return false;
        };
        let (factor, used) = (node.inputs()[load.input], body.symbols_of(right));
        let (own, rows): (Vec<Axis>, Vec<Axis>) =
            compute.axes().into_iter().partition(|(axis, _)| used.contains(axis));
        let region = |value: Value| flow.producer(value).map_or(0, |at| flow.regions[at]);
        let is_small = volume(&own).less_eq(MAX_CACHED_ELEMENTS).is_true();
        // As in attention, where the rows are as many as the columns or the terms.
        let is_among_tokens = compute.dims().len() > 2
            && rows
                .iter()
                .any(|row| row.1.as_const().is_none() && own.iter().any(|axis| axis.1 == row.1));
        let depth = compute.reduced_extents().iter().filter(|extent| !extent.is(1));
        !flow.is_constant(factor)
            && region(factor) == region(node.outputs()[0])
            && !is_small
            && !is_among_tokens
            && !volume(&rows).greater_eq(MANY_ROWS).is_true()
            && (depth.clone().count() == 1
                || depth.product::<Expr>().less_eq(MAX_WHOLE_DEPTH).is_true())
    }

    /// The narrow float for the `right` factor: the one that was asked for, unless it overflows, or
    /// else one that changes no weight.
    pub fn narrow_dtype(&self, node: &Node, compute: &Compute, right: InstId) -> Option<DType> {
        let weights =
            self.constants(node.inputs()[compute.body().load(right)?.input], MAX_COPIES)?;
        if let Some(asked) = self.options.weights.filter(|dtype| dtype.is_float()) {
            return weights.iter().all(|weights| fits_in(weights, asked)).then_some(asked);
        }
        let rows = self.estimates.product(compute.dims().split_last()?.1);
        // A model with state mostly takes one step, whatever its dims could be.
        let waits = rows <= FEW_ROWS || !self.flow.function.states().is_empty();
        let bytes: usize = weights.iter().map(|weights| weights.bytes().len()).sum();
        (waits && bytes >= MIN_STREAMED_BYTES).then(|| exact_narrow_dtype(&weights))?
    }

    /// The constants whose elements are all that `value` has, besides zeros.
    fn constants(&self, value: Value, copies: usize) -> Option<Vec<&Tensor>> {
        if let Some(tensor) = self.flow.tensor(value) {
            return Some(vec![tensor]);
        }
        let at =
            self.flow.producer(value).filter(|_| copies > 0 && self.flow.is_constant(value))?;
        let copy = self.flow.compute(at).filter(|compute| compute.reduction().is_none())?;
        let moves = |(inst, _): &(Inst, DType)| {
            matches!(inst, Inst::Load { .. } | Inst::Select(..) | Inst::Index(_))
        };
        let inputs = copy.body().insts().iter().all(moves).then(|| self.flow.nodes[at].inputs())?;
        let all: Option<Vec<_>> =
            inputs.iter().map(|&input| self.constants(input, copies - 1)).collect();
        all.map(|all| all.concat())
    }
}

/// Whether `weights` are `f32`s of which none overflows `narrow`.
fn fits_in(weights: &Tensor, narrow: DType) -> bool {
    let largest =
        |all: &[f32]| all.iter().filter(|w| w.is_finite()).fold(0.0, |most, w| w.abs().max(most));
    weights
        .as_slice::<f32>()
        .is_ok_and(|all| narrow.decode(narrow.encode(largest(all).into())).is_finite())
}
