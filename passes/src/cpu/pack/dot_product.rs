//! Decides when a contraction of narrow integers may take several terms at once, with one of the
//! target's dot products.

use tensmith_ir::axes::linearize;
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Builder, Compute, DType, DotProduct, Result, Target, Tensor, Value};

use crate::analysis::strides::is_consecutive;

/// The dot product that a contraction will use.
#[derive(Clone, Copy)]
pub(super) struct Dot {
    pub product: DotProduct,
    /// The position of the left factor among the inputs.
    left_input: usize,
}

/// The fastest of the target's dot products that gives exactly the sum. `known` gives an input's
/// elements, if it is a constant.
pub(super) fn choose<'t>(
    b: &Builder,
    target: &Target,
    compute: &Compute,
    inputs: &[Value],
    known: &dyn Fn(usize) -> Option<&'t Tensor>,
) -> Option<Dot> {
    let (left, right) = compute.factors()?;
    let (left, right) = (widened_load(compute, left)?, widened_load(compute, right)?);
    let are_narrow = matches!(left.dtype, DType::U8 | DType::I8 | DType::I16)
        && matches!(right.dtype, DType::U8 | DType::I8);
    // The left factor's terms are loaded as one word, so they must lie together under one guard.
    let (axis, extent) = compute.axes().pop()?;
    let offset = linearize(left.indices, &b.ty(inputs[left.input]).sizes());
    if !are_narrow || !is_consecutive(offset, axis) || left.guard.uses(axis) {
        return None;
    }
    let suits = |dot: &&DotProduct| {
        (dot.factors == [left.dtype, right.dtype] || widens(dot))
            && (extent % dot.terms).is(0)
            && dot.largest_weight.is_none_or(|most| is_within(known(right.input), most))
    };
    Some(Dot { product: *target.dot_products.iter().find(suits)?, left_input: left.input })
}

impl Dot {
    /// A copy of the left factor in the dot product's dtype, if it takes wider ones than bytes.
    /// The right factor stays narrow in memory, and is widened in registers.
    pub fn widen_left(self, b: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        if !widens(&self.product) {
            return Ok(None);
        }
        let (left, wide) = (inputs[self.left_input], self.product.factors[0]);
        b.compute_unchecked(&b.ty(left).sizes(), |k, i| k.load(left, i).cast(wide)).map(Some)
    }
}

/// Whether any narrow factors can be widened to a dot product's.
fn widens(dot: &DotProduct) -> bool {
    dot.factors == [DType::I16; 2]
}

/// The load of a factor that is nothing but a load made an `i32`.
fn widened_load(compute: &Compute, factor: InstId) -> Option<Access<'_>> {
    match compute.body().insts()[factor] {
        (Inst::Cast(operand), DType::I32) => compute.body().load(operand),
        _ => None,
    }
}

fn is_within(weights: Option<&Tensor>, most: i8) -> bool {
    let weights = weights.and_then(|weights| weights.as_slice::<i8>().ok());
    weights.is_some_and(|weights| weights.iter().all(|weight| (-most..=most).contains(weight)))
}
