//! The CPU's definitions of the operators on block weights, which keep the codes packed.
//!
//! A product with rounded activations becomes a contraction over blocks and their codes, with the term
//!
//! ```text
//! f32(x_code * code + [-zero * sum of x's codes]) * x_scale * scale - [sum of x] * offset
//! ```
//!
//! where what is in brackets counts at a block's first code alone. A block's sum is thus that first
//! term with the block's dot product in place of the one product, which is how kernels compute it.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Target, Value};
use tensmith_ops::map;

use crate::blocks::operators::{Form, Product};
use crate::blocks::planes;

/// The vectors across a panel. Each has a sum of integers and a total for every row of a tile.
const PANEL_VECTORS: i64 = 2;

pub(super) fn form(target: &Target) -> Form {
    Form {
        width: PANEL_VECTORS * target.lanes(DType::F32),
        has_signed_bytes: target.quad_sum_factors() == Some([DType::I8; 2]),
        rounded_product,
    }
}

fn rounded_product(
    b: &mut Builder,
    [codes, scales]: [Value; 2],
    product: &Product<'_>,
) -> Result<Value> {
    let (panels, column) = (product.panels, product.dims.len() - 1);
    let shifts = (panels.zero != 0).then(|| {
        let sums = sums_of_blocks(b, codes)?;
        map(b, &[sums], |_, sum| sum[0] * -panels.zero)
    });
    let sums = panels.has_offsets().then(|| {
        let sums = sums_of_blocks(b, codes)?;
        map(b, &[sums, scales], |_, x| x[0].cast(DType::F32) * -x[1])
    });
    let (shifts, negated_sums) = (shifts.transpose()?, sums.transpose()?);
    b.contract(product.record(planes::STEP), &product.dims, &product.extents, |k, i, r| {
        let (block, at) = ([&i[..column], &r[..1]].concat(), [i[column], r[0]]);
        let is_first = k.condition(r[1].equals(0));
        let x_code = k.load(codes, &[&i[..column], r].concat()).cast(DType::I32);
        let product = x_code * panels.code(k, [i[column], r[0], r[1]]);
        let product = shifts.map_or(product, |x| product + is_first.select(k.load(x, &block), 0));
        let term = product.cast(DType::F32) * (k.load(scales, &block) * panels.scale(k, at));
        match negated_sums.zip(panels.offset(k, at)) {
            Some((sums, offset)) => term + is_first.select(k.load(sums, &block) * offset, 0),
            None => term,
        }
    })
}

fn sums_of_blocks(b: &mut Builder, codes: Value) -> Result<Value> {
    let dims: Vec<Expr> = b.dims(codes)?;
    let (blocks, length) = dims.split_at(dims.len() - 1);
    b.reduce_unchecked(Reduction::Sum, blocks, length, |k, i, r| {
        k.load(codes, &[i, r].concat()).cast(DType::I32)
    })
}
