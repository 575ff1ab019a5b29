//! Decides when a contraction of narrow integers may take several terms at once, with one of the
//! target's dot products.

use tensmith_ir::axes::linearize;
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{
    Builder, Compute, DType, DotProduct, Expr, Reduction, Result, Target, Tensor, Value,
};

use crate::analysis::strides::is_consecutive;

/// The dot product that a contraction will use.
#[derive(Clone, Copy)]
pub(super) struct Dot {
    pub product: DotProduct,
    /// The position of the left factor among the inputs.
    left_input: usize,
    /// How many terms of zero make the innermost reduced axis whole steps.
    added_terms: Expr,
    /// The condition that a term is none of those.
    pub term_exists: Expr,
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
    // Terms that are added meet zeros on the right. On the left they read on along its last dim.
    let can_add_terms = left.guard.is_true()
        && left.indices.last().is_some_and(|&index| is_consecutive(index, axis))
        && right.indices.iter().any(|index| index.uses(axis));
    let suits = |dot: &&DotProduct| {
        (dot.factors == [left.dtype, right.dtype] || widens(dot))
            && ((extent % dot.terms).is(0) || can_add_terms)
            && takes_weights(dot, known(right.input))
    };
    let product = *target.dot_products.iter().find(suits)?;
    let added_terms = -extent % product.terms;
    let term_exists = Expr::from(axis).less(extent).or(added_terms.is(0));
    Some(Dot { product, left_input: left.input, added_terms, term_exists })
}

impl Dot {
    /// A copy of the left factor, if that must be longer, or wider than bytes. The right factor stays
    /// narrow in memory, and is widened in registers.
    pub fn copy_left(self, b: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        if !widens(&self.product) && self.added_terms.is(0) {
            return Ok(None);
        }
        let (left, dtype) = (inputs[self.left_input], self.product.factors[0]);
        let mut dims = b.dims(left)?;
        let length = dims.pop().unwrap_or(1.into());
        dims.push(length + self.added_terms);
        let copy = b.compute_unchecked(&dims, |k, i| {
            k.load_if(left, i, i[i.len() - 1].less(length).or(self.added_terms.is(0))).cast(dtype)
        });
        copy.map(Some)
    }

    /// `compute` with the added terms.
    pub fn in_whole_steps(self, compute: &Compute) -> Compute {
        let mut extents = compute.reduced_extents().to_vec();
        if let Some(extent) = extents.last_mut() {
            *extent = extent.ceil_div(self.product.terms) * self.product.terms;
        }
        Compute::new(
            compute.dims().to_vec(),
            Some((Reduction::Sum, extents)),
            compute.body().clone(),
        )
        .with_contraction(compute.contraction())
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

/// An instruction whose sums saturate takes only weights that are known to be small.
pub(crate) fn takes_weights(dot: &DotProduct, weights: Option<&Tensor>) -> bool {
    let Some(most) = dot.largest_weight else { return true };
    let weights = weights.and_then(|weights| weights.as_slice::<i8>().ok());
    weights.is_some_and(|weights| weights.iter().all(|weight| (-most..=most).contains(weight)))
}
