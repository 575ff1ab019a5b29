//! The range of keys that each query's mask leaves, so that the others can be skipped.
//!
//! A key is hidden if its score is far below any real one when its product is 0, and the formula is of
//! a kind in which the product cannot undo that. The ranges are ordinary reductions of the mask alone,
//! so all heads and all layers that have one mask share them.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::TOTAL;
use tensmith_ir::scalar::{BinaryOp, Body, Inst, UnaryOp};
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Scope, Value};

use super::find::{Attention, key};
use super::inputs::Inputs;

/// Masks hide with minus infinity or the least finite number. A milder one, such as -10,000, could
/// be outweighed by a product, and so hides nothing for sure.
const HIDDEN: f64 = -1e30;

/// Two tensors of `i32` over some of an attention's axes. Where the first is not below the second, no
/// key is visible, and the softmax is then over all of them.
pub(crate) struct Visible {
    pub axes: Vec<Axis>,
    pub first: Value,
    pub end: Value,
}

impl Visible {
    /// `None` if no key could be skipped.
    pub fn add(
        b: &mut Builder,
        inputs: &Inputs<'_>,
        attention: &Attention,
    ) -> Result<Option<Self>> {
        let scope = Scope::default();
        let Some(is_hidden) = hidden_keys(&scope, attention) else { return Ok(None) };
        let formula = scope.finish(is_hidden)?;
        let is_used = |axis: &Axis| formula.exprs().any(|e| e.uses(axis.0));
        if !is_used(&(key(), attention.keys)) {
            return Ok(None);
        }
        let axes: Vec<Axis> = attention.axes.iter().copied().filter(is_used).collect();
        let most = i64::from(i32::MAX);
        b.require(attention.keys.less(most), "attention cannot take {} keys", &[attention.keys])?;
        let mut bound = |kind: Reduction, position: Expr, if_hidden: i64| {
            let position = scope.index(position).cast(DType::I32);
            let term = scope.finish(is_hidden.select(position.like(if_hidden), position))?;
            inputs.reduce(b, &term, &axes, kind, (key(), attention.keys))
        };
        let (first, end) =
            (bound(Reduction::Min, key().into(), most)?, bound(Reduction::Max, key() + 1, 0)?);
        Ok(Some(Self { axes, first, end }))
    }
}

/// Whether a key is hidden from a query. `None` if the mask alone cannot tell.
pub(crate) fn hidden_keys<'s>(scope: &'s Scope<'s>, attention: &Attention) -> Option<Scalar<'s>> {
    let bias = scope.splice(&attention.score, &|_| None, &|e| e, &mut |load| match load.input {
        TOTAL => scope.constant(DType::F32, 0.0),
        _ => scope.read(load),
    });
    only_masks_can_hide(&attention.score).then(|| bias.le(HIDDEN))
}

/// Whether the product is only scaled, capped, added to and chosen on its way to the score.
fn only_masks_can_hide(score: &Body) -> bool {
    let mut has_product: Vec<bool> = Vec::new();
    let is_fixed = |id| score.symbols_of(id).into_iter().all(|symbol| symbol != key());
    score.insts().iter().all(|(inst, _)| {
        let is_product = matches!(inst, Inst::Load { input: TOTAL, .. });
        let has_it = inst.operands().into_iter().any(|operand| has_product[operand]);
        has_product.push(is_product || has_it);
        !has_it
            || match *inst {
                Inst::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Max, ..) => true,
                Inst::Binary(BinaryOp::Mul, a, b) if has_product[b] => {
                    !has_product[a] && is_fixed(a)
                }
                Inst::Binary(BinaryOp::Mul | BinaryOp::Div, _, b) => !has_product[b] && is_fixed(b),
                Inst::Select(condition, ..) => !has_product[condition],
                Inst::Unary(UnaryOp::Tanh, _) => true,
                _ => false,
            }
    })
}
