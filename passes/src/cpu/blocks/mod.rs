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

mod panels;
pub(super) mod planes;

use tensmith_ir::{
    Builder, Contraction, DType, Expr, Op, PackedCodes, Packing, Reduction, Result, Target, Value,
};
use tensmith_ops::{BlockGather, BlockMatMul, BlockSizes, BlockWeights, map};

use panels::BlockPanels;

/// The vectors across a panel. Each has a sum of integers and a total for every row of a tile.
const PANEL_VECTORS: i64 = 2;

pub(super) fn define(
    target: &Target,
    op: &dyn Op,
    b: &mut Builder,
    inputs: &[Value],
) -> Result<Option<Value>> {
    if let Some(op) = op.downcast::<BlockMatMul>() {
        let (left, weights, sizes) = op.operands(b, inputs)?;
        let panels = pack(target, b, &weights, sizes)?;
        return panels.map(|panels| product(b, left, &panels, sizes)).transpose();
    }
    let Some(op) = op.downcast::<BlockGather>() else { return Ok(None) };
    let (indices, weights, sizes) = op.operands(b, inputs)?;
    let Some(panels) = pack(target, b, &weights, sizes)? else { return Ok(None) };
    let dims = [b.dims(indices)?, vec![sizes.blocks, sizes.length.into()]].concat();
    let rows = b.compute_unchecked(&dims, |k, i| {
        let (at, inner) = i.split_at(i.len() - 2);
        panels.weight(k, [BlockGather::row(k, indices, at, sizes.rows), inner[0], inner[1]])
    });
    rows.map(Some)
}

fn pack(
    target: &Target,
    b: &mut Builder,
    weights: &BlockWeights,
    sizes: BlockSizes,
) -> Result<Option<BlockPanels>> {
    if sizes.rows.as_const().is_none_or(|rows| rows < 2) || sizes.blocks.as_const().is_none() {
        return Ok(None);
    }
    // Narrower codes are the same bytes with a sign and without.
    let is_signed = weights.bits == 8 && target.quad_sum_factors() == Some([DType::I8; 2]);
    let codes = PackedCodes { bits: weights.bits as i64, is_signed };
    BlockPanels::pack(b, weights, sizes, PANEL_VECTORS * target.lanes(DType::F32), codes).map(Some)
}

fn product(
    b: &mut Builder,
    left: &[Value],
    panels: &BlockPanels,
    sizes: BlockSizes,
) -> Result<Value> {
    let mut dims = b.dims(left[0])?;
    dims.splice(dims.len() - 2.., [sizes.rows]);
    let (column, extents) = (dims.len() - 1, [sizes.blocks, sizes.length.into()]);
    let record = |terms_per_lane: i64| {
        let packing = Packing {
            width: panels.width,
            terms_per_lane,
            codes: Some(panels.codes),
            is_in_place: false,
        };
        Contraction { column, packing: Some(packing) }
    };
    let &[codes, scales] = left else {
        return b.contract(record(1), &dims, &extents, |k, i, r| {
            k.load(left[0], &[&i[..column], r].concat()) * panels.weight(k, [i[column], r[0], r[1]])
        });
    };
    let shifts = (panels.zero != 0).then(|| {
        let sums = sums_of_blocks(b, codes)?;
        map(b, &[sums], |_, sum| sum[0] * -panels.zero)
    });
    let sums = panels.has_offsets().then(|| {
        let sums = sums_of_blocks(b, codes)?;
        map(b, &[sums, scales], |_, x| x[0].cast(DType::F32) * -x[1])
    });
    let (shifts, negated_sums) = (shifts.transpose()?, sums.transpose()?);
    b.contract(record(planes::STEP), &dims, &extents, |k, i, r| {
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
