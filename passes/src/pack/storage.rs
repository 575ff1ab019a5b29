//! The dtype in which a contraction's right factor is stored.

use tensmith_ir::scalar::{Inst, InstId};
use tensmith_ir::{Compute, DType, Node, Tensor, Value};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::narrowing::exact_narrow_dtype;
use crate::options::Options;

/// With up to this many rows a product waits for its weights, and widening them costs nothing.
const FEW_ROWS: i64 = 2;
/// Smaller weights come from cache.
const MIN_STREAMED_BYTES: usize = 256 << 10;
/// Through how many copies weights are traced to their constants.
const MAX_COPIES: usize = 3;

pub(crate) struct Storage<'a> {
    pub flow: &'a Dataflow<'a>,
    pub options: &'a Options,
    pub estimates: Estimates,
}

impl Storage<'_> {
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
