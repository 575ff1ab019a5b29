//! What each tensor was made from, where `docs/numerics.md` lets a back end leave work out for that.
//!
//! Work that is left out changes only what is not finite, so such an element has no known value.

use rustc_hash::FxHashMap;
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId, UnaryOp};
use tensmith_ir::{Compute, Tensor};

use crate::rounding::Bounded;

/// A mask hides a key with this or less.
const HIDDEN: f64 = -1e30;

#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// Maps made it from an exponential, as they make a softmax's weights.
    pub exponential: bool,
    /// Maps made it from a guarded load, so its zeros may be padding.
    pub padding: bool,
    /// Maps made it from a contraction, as they make an attention's scores.
    product: bool,
    /// Anything made it from an attention.
    attention: bool,
}

impl Origin {
    fn or(self, other: Self) -> Self {
        Self {
            exponential: self.exponential || other.exponential,
            padding: self.padding || other.padding,
            product: self.product || other.product,
            attention: self.attention || other.attention,
        }
    }
}

/// By storage, which reshapes and control flow pass on. Holding the tensor keeps the key unique.
#[derive(Default)]
pub(crate) struct Origins(FxHashMap<*const u8, (Tensor, Origin)>);

impl Origins {
    /// The origin of each instruction of `body`.
    pub fn within(&self, body: &Body, inputs: &[&Tensor]) -> Vec<Origin> {
        let mut origins: Vec<Origin> = Vec::new();
        for (inst, _) in body.insts() {
            let own = match inst {
                Inst::Load { input, guard, .. } => {
                    let known = self.0.get(&inputs[*input].bytes().as_ptr());
                    let stored = known.map(|&(_, origin)| origin).unwrap_or_default();
                    Origin { padding: stored.padding || !guard.is_true(), ..stored }
                }
                Inst::Unary(UnaryOp::Exp, _) => Origin { exponential: true, ..Origin::default() },
                _ => Origin::default(),
            };
            origins.push(inst.operands().into_iter().map(|id| origins[id]).fold(own, Origin::or));
        }
        origins
    }

    /// Notes the origin of `result`, whose formula or term has the origin `term`.
    pub fn add(&mut self, compute: &Compute, is_contraction: bool, term: Origin, result: &Tensor) {
        let origin = match compute.reduction() {
            None => term,
            Some(_) => Origin {
                product: is_contraction,
                attention: term.attention || (is_contraction && term.exponential),
                ..Origin::default()
            },
        };
        self.0.entry(result.bytes().as_ptr()).or_insert((result.clone(), origin));
    }
}

/// Whether `op` has an operand that is not finite and need not be computed: the product for a hidden
/// key, or a token that is multiplied by zero.
pub(crate) fn may_skip_operand(
    op: BinaryOp,
    [a, b]: [InstId; 2],
    results: &[Bounded],
    origins: &[Origin],
) -> bool {
    [(a, b), (b, a)].into_iter().any(|(skipped, mask)| {
        !results[skipped].value().is_finite()
            && match op {
                BinaryOp::Add => origins[skipped].product && results[mask].value() <= HIDDEN,
                BinaryOp::Mul => origins[skipped].attention && results[mask].value() == 0.0,
                _ => false,
            }
    })
}
