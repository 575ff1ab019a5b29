//! Decides when an 8-bit contraction may take several terms at once, in vector instructions that
//! multiply neighbouring elements and add the products.

use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Compute, DType, Expr, Target, Tensor};

use super::axes::linearize;
use super::contraction::Contraction;

/// Two products of a `u8` and a weight of at most this size fit in an `i16`.
const MAX_PAIRED_WEIGHT: i8 = 64;

/// The loads of a contraction whose factors are both widened from narrow integers, if the left one
/// is consecutive along the last reduced axis, and that axis is whole runs of `run`.
pub(crate) fn narrow_factors<'c>(
    compute: &'c Compute,
    contraction: Contraction,
    dims_of: &dyn Fn(usize) -> Vec<Expr>,
    run: i64,
) -> Option<(Access<'c>, Access<'c>)> {
    let insts = compute.body().insts();
    let widened = |id: InstId| match insts[id] {
        (Inst::Cast(narrow), DType::I32) => match &insts[narrow] {
            (Inst::Load { input, indices, guard }, dtype) => {
                Some(Access { input: *input, indices, guard: *guard, dtype: *dtype })
            }
            _ => None,
        },
        _ => None,
    };
    let (left, right) = (widened(contraction.left)?, widened(contraction.right)?);
    let (axis, extent) = compute.axes().pop()?;
    let (step, _) = linearize(left.indices, &dims_of(left.input)).linear_in(axis)?;
    let fits = matches!(left.dtype, DType::U8 | DType::I8 | DType::I16)
        && matches!(right.dtype, DType::U8 | DType::I8);
    (fits && step.is(1) && !left.guard.uses(axis) && (extent % run).is(0)).then_some((left, right))
}

/// Whether `target` can sum four products of these factors at once, exactly. `weights` is the right
/// factor, if it is known.
pub(crate) fn sums_four(target: &Target, factors: [DType; 2], weights: Option<&Tensor>) -> bool {
    target.quad_sum_factors() == Some(factors) || pairs_cannot_saturate(factors[0], weights)
}

/// Whether a pair of products of `left` and these weights cannot saturate 16 bits.
fn pairs_cannot_saturate(left: DType, weights: Option<&Tensor>) -> bool {
    let weights =
        weights.filter(|_| left == DType::U8).and_then(|weights| weights.as_slice::<i8>().ok());
    weights.is_some_and(|weights| {
        weights.iter().all(|weight| (-MAX_PAIRED_WEIGHT..=MAX_PAIRED_WEIGHT).contains(weight))
    })
}
