//! Products and lookups on block weights as panels.

use tensmith_ir::{Builder, Contraction, Expr, Op, PackedCodes, Packing, Result, Value};
use tensmith_ops::{BlockGather, BlockMatMul, BlockSizes, BlockWeights};

use super::panels::BlockPanels;

/// A back end's choices.
pub(crate) struct Form {
    /// The columns in a panel.
    pub width: i64,
    /// Whether codes of 8 bits count from -128. Narrower ones are the same bytes either way.
    pub has_signed_bytes: bool,
    /// Adds a product whose left factor is codes and their scales.
    pub rounded_product: fn(&mut Builder, [Value; 2], &Product<'_>) -> Result<Value>,
}

/// A contraction over blocks and their codes, whose last dim is the columns.
pub(crate) struct Product<'a> {
    pub panels: &'a BlockPanels,
    pub dims: Vec<Expr>,
    pub extents: [Expr; 2],
}

impl Product<'_> {
    pub fn record(&self, terms_per_lane: i64) -> Contraction {
        let (width, codes) = (self.panels.width, Some(self.panels.codes));
        let packing = Packing { width, terms_per_lane, codes, is_in_place: false };
        Contraction { column: self.dims.len() - 1, packing: Some(packing) }
    }
}

impl Form {
    /// As [`Backend::define`](crate::Backend::define).
    pub fn define(&self, op: &dyn Op, b: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        if let Some(op) = op.downcast::<BlockMatMul>() {
            let (left, weights, sizes) = op.operands(b, inputs)?;
            let panels = self.pack(b, &weights, sizes)?;
            return panels.map(|panels| self.product(b, left, &panels, sizes)).transpose();
        }
        let Some(op) = op.downcast::<BlockGather>() else { return Ok(None) };
        let (indices, weights, sizes) = op.operands(b, inputs)?;
        let Some(panels) = self.pack(b, &weights, sizes)? else { return Ok(None) };
        let dims = [b.dims(indices)?, vec![sizes.blocks, sizes.length.into()]].concat();
        let rows = b.compute_unchecked(&dims, |k, i| {
            let (at, inner) = i.split_at(i.len() - 2);
            panels.weight(k, [BlockGather::row(k, indices, at, sizes.rows), inner[0], inner[1]])
        });
        rows.map(Some)
    }

    fn pack(
        &self,
        b: &mut Builder,
        weights: &BlockWeights,
        sizes: BlockSizes,
    ) -> Result<Option<BlockPanels>> {
        if sizes.rows.as_const().is_none_or(|rows| rows < 2) || sizes.blocks.as_const().is_none() {
            return Ok(None);
        }
        let is_signed = weights.bits == 8 && self.has_signed_bytes;
        let codes = PackedCodes { bits: weights.bits as i64, is_signed };
        BlockPanels::pack(b, weights, sizes, self.width, codes).map(Some)
    }

    fn product(
        &self,
        b: &mut Builder,
        left: &[Value],
        panels: &BlockPanels,
        sizes: BlockSizes,
    ) -> Result<Value> {
        let mut dims = b.dims(left[0])?;
        dims.splice(dims.len() - 2.., [sizes.rows]);
        let column = dims.len() - 1;
        let product = Product { panels, dims, extents: [sizes.blocks, sizes.length.into()] };
        if let &[codes, scales] = left {
            return (self.rounded_product)(b, [codes, scales], &product);
        }
        b.contract(product.record(1), &product.dims, &product.extents, |k, i, r| {
            k.load(left[0], &[&i[..column], r].concat()) * panels.weight(k, [i[column], r[0], r[1]])
        })
    }
}
