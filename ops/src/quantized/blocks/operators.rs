//! The named operators on block weights.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Scope, Value, op};

use super::{BLOCK_LENGTH, BlockSizes, BlockWeights};
use crate::check::{Takes, dims_with_axis, require_dims};
use crate::index::position;

op! {
    /// **Unstable.** On the inputs `x, codes, scales.., offsets..`: `x[.., blocks, length]` times the
    /// transpose of a matrix that is quantised in blocks, in `f32`. The codes are
    /// `u8[rows, blocks, length]`, with a length of 16 or 32. Each scale and offset is
    /// `[rows, blocks / span]`, and a weight is `product(scales) * (code - zero) - product(offsets)`.
    pub struct BlockMatMul = "block_matmul" {
        /// How many low bits of a code count.
        bits: usize,
        /// The code that stands for 0.
        zero: usize,
        /// How many of the inputs after the codes are scales.
        scales: usize,
    }
    optional {
        /// Whether `x` is two inputs: codes of `i8`, and an `f32` scale for each block.
        rounded: bool = false,
    }
}

op! {
    /// **Unstable.** On the inputs `indices, codes, scales.., offsets..`: rows of a matrix like that of
    /// `block_matmul`, as `f32[indices.., blocks, length]`.
    pub struct BlockGather = "block_gather" {
        /// How many low bits of a code count.
        bits: usize,
        /// The code that stands for 0.
        zero: usize,
        /// How many of the inputs after the codes are scales.
        scales: usize,
    }
    optional {}
}

/// The first `own` inputs, and the weights that follow them.
fn split<'i>(
    b: &mut Builder,
    inputs: &'i [Value],
    own: usize,
    [bits, zero, scales]: [usize; 3],
) -> Result<(&'i [Value], BlockWeights, BlockSizes)> {
    let parts = || {
        let (own, weights) = inputs.split_at_checked(own)?;
        let (&codes, factors) = weights.split_first()?;
        let (scales, offsets) = factors.split_at_checked(scales)?;
        Some((
            own,
            BlockWeights { codes, bits, zero, scales: scales.into(), offsets: offsets.into() },
        ))
    };
    let (own, weights) = parts().ok_or_else(|| b.invalid("it has too few inputs"))?;
    let sizes = weights.sizes(b)?;
    if sizes.length > BLOCK_LENGTH {
        return Err(b.invalid(format!("a block has {} codes, not 16 or 32", sizes.length)));
    }
    Ok((own, weights, sizes))
}

impl BlockMatMul {
    /// Its checked inputs: those that are `x`, and the weights.
    pub fn operands<'i>(
        &self,
        b: &mut Builder,
        inputs: &'i [Value],
    ) -> Result<(&'i [Value], BlockWeights, BlockSizes)> {
        let own = if self.rounded { 2 } else { 1 };
        let (left, weights, sizes) = split(b, inputs, own, [self.bits, self.zero, self.scales])?;
        let mut dims = dims_with_axis(b, left[0], 1)?;
        dims.splice(dims.len() - 2.., [sizes.blocks, sizes.length.into()]);
        let dtypes: &[DType] = if self.rounded { &[DType::I8, DType::F32] } else { &[DType::F32] };
        for (n, (&x, &dtype)) in left.iter().zip(dtypes).enumerate() {
            if b.dtype(x)? != dtype {
                return Err(b.invalid(format!("expected {dtype}, found {}", b.ty(x))));
            }
            require_dims(b, x, &dims[..dims.len() - n])?;
        }
        Ok((left, weights, sizes))
    }
}

impl Op for BlockMatMul {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (left, weights, BlockSizes { rows, blocks, length }) = self.operands(b, inputs)?;
        let mut dims = b.dims(left[0])?;
        dims.splice(dims.len() - 2.., [rows]);
        let extents = [blocks, length.into()];
        Ok(vec![b.reduce_unchecked(Reduction::Sum, &dims, &extents, |k, i, r| {
            let (outer, row) = i.split_at(i.len() - 1);
            let x = k.load(left[0], &[outer, r].concat()).cast(DType::F32);
            let scale = left.get(1).map(|&scales| k.load(scales, &[outer, &r[..1]].concat()));
            scale.map_or(x, |scale| x * scale) * weights.element(k, [row[0], r[0], r[1]])
        })?])
    }
}

impl BlockGather {
    /// Its checked inputs: the indices, and the weights.
    pub fn operands(
        &self,
        b: &mut Builder,
        inputs: &[Value],
    ) -> Result<(Value, BlockWeights, BlockSizes)> {
        let (indices, weights, sizes) = split(b, inputs, 1, [self.bits, self.zero, self.scales])?;
        Takes::Integers.check(b, indices)?;
        Ok((indices[0], weights, sizes))
    }

    /// The row, checked to be one of `rows`, that the element of `indices` at `at` names.
    pub fn row(k: &Scope<'_>, indices: Value, at: &[Expr], rows: Expr) -> Expr {
        position(k, indices, at, rows)
    }
}

impl Op for BlockGather {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (indices, weights, BlockSizes { rows, blocks, length }) = self.operands(b, inputs)?;
        let dims = [b.dims(indices)?, vec![blocks, length.into()]].concat();
        Ok(vec![b.compute_unchecked(&dims, |k, i| {
            let (at, inner) = i.split_at(i.len() - 2);
            weights.element(k, [Self::row(k, indices, at, rows), inner[0], inner[1]])
        })?])
    }
}
