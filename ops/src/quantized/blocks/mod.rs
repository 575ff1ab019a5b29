//! Matrices of weights that are quantised in blocks along their rows, as language models' are.
//!
//! Every file format comes down to a [`BlockWeights`]. Its products and lookups are named operators,
//! so that a back end can store the codes as its kernels want them.

mod operators;
mod rounding;

use tensmith_ir::{Builder, DType, Expr, Result, Scalar, Scope, Value};

use crate::check::{dims_of, divided, same_size};
pub use operators::{BlockGather, BlockMatMul};
pub use rounding::{quantize_blocks, round_blocks};

/// **Unstable.** The most codes that are multiplied as one block. A longer one is several.
pub const BLOCK_LENGTH: usize = 32;

/// **Unstable.** A matrix whose elements are `product(scales) * (code - zero) - product(offsets)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockWeights {
    /// `u8[rows, blocks, length]`, of which only the low `bits` count. The length is 16, or a
    /// multiple of 32.
    pub codes: Value,
    /// From 2 to 8.
    pub bits: usize,
    /// The code that stands for 0.
    pub zero: usize,
    /// At least one factor. Each is `[rows, blocks / span]`: one number for `span` blocks in a row.
    pub scales: Vec<Value>,
    /// Factors like the scales. With none, nothing is subtracted.
    pub offsets: Vec<Value>,
}

/// **Unstable.** The sizes of a [`BlockWeights`].
#[derive(Clone, Copy, Debug)]
pub struct BlockSizes {
    /// The matrix's rows.
    pub rows: Expr,
    /// The blocks in a row.
    pub blocks: Expr,
    /// The codes in a block.
    pub length: usize,
}

impl BlockWeights {
    /// `x[.., columns]` times the transposed matrix, in `f32`. If it `rounds_x`, each block of `x` is
    /// first rounded to bytes, and the products are of integers.
    pub fn matmul(&self, b: &mut Builder, x: Value, rounds_x: bool) -> Result<Value> {
        let weights = self.in_short_blocks(b)?;
        let BlockSizes { blocks, length, .. } = weights.sizes(b)?;
        let mut dims = crate::check::dims_with_axis(b, x, 0)?;
        let depth = dims.pop().unwrap_or(0.into());
        same_size(b, "the inner dims of a matrix product", depth, blocks * length)?;
        let x = crate::cast(b, x, DType::F32)?;
        let x = b.reshape(x, &[&dims[..], &[blocks, length.into()]].concat())?;
        let left = if rounds_x { round_blocks(b, x)?.to_vec() } else { vec![x] };
        let op = BlockMatMul::new(self.bits, self.zero, self.scales.len()).rounded(rounds_x);
        b.op(op, &[left, weights.values()].concat())
    }

    /// The rows at `indices`, in `f32`. A negative index counts from the end.
    pub fn gather(&self, b: &mut Builder, indices: Value) -> Result<Value> {
        let weights = self.in_short_blocks(b)?;
        let op = BlockGather::new(self.bits, self.zero, self.scales.len());
        let rows = b.op(op, &[vec![indices], weights.values()].concat())?;
        let rank = b.rank(rows)?;
        crate::flatten(b, rows, rank - 2..rank)
    }

    /// The whole matrix, in `f32`.
    pub fn decode(&self, b: &mut Builder) -> Result<Value> {
        let BlockSizes { rows, blocks, length } = self.sizes(b)?;
        let dims = [rows, blocks, length.into()];
        let decoded = b.compute_unchecked(&dims, |k, i| self.element(k, [i[0], i[1], i[2]]))?;
        b.reshape(decoded, &[rows, blocks * length])
    }

    /// Its tensors, in the order in which operators take them.
    pub fn values(&self) -> Vec<Value> {
        [&[self.codes][..], &self.scales, &self.offsets].concat()
    }

    /// Its sizes, once they are checked.
    pub fn sizes(&self, b: &mut Builder) -> Result<BlockSizes> {
        let [rows, blocks, length] = dims_of(b, self.codes)?;
        let is_valid = |&n: &usize| n == BLOCK_LENGTH / 2 || (n > 0 && n % BLOCK_LENGTH == 0);
        let Some(length) = length.as_const().map(|n| n as usize).filter(is_valid) else {
            return Err(
                b.invalid(format!("a block has {length} codes, not 16 or a multiple of 32"))
            );
        };
        if b.dtype(self.codes)? != DType::U8 || self.scales.is_empty() {
            return Err(b.invalid("block weights need codes of u8, and a scale"));
        }
        if !(2..=8).contains(&self.bits) || self.zero >> self.bits != 0 {
            let Self { bits, zero, .. } = self;
            return Err(b.invalid(format!("codes cannot have {bits} bits and a zero of {zero}")));
        }
        for &factor in self.scales.iter().chain(&self.offsets) {
            let [own_rows, count] = dims_of(b, factor)?;
            same_size(b, "the rows of the codes and of their scales", own_rows, rows)?;
            divided(b, "the number of blocks", blocks, count)?;
        }
        Ok(BlockSizes { rows, blocks, length })
    }

    fn in_short_blocks(&self, b: &mut Builder) -> Result<Self> {
        let BlockSizes { rows, blocks, length } = self.sizes(b)?;
        let short = length.min(BLOCK_LENGTH);
        let codes = b.reshape(self.codes, &[rows, blocks * (length / short), short.into()])?;
        Ok(Self { codes, ..self.clone() })
    }

    /// A code, as an `i32`.
    fn code<'s>(&self, k: &'s Scope<'s>, at: [Expr; 3]) -> Scalar<'s> {
        k.load(self.codes, &at).cast(DType::I32) & ((1_i64 << self.bits) - 1)
    }

    /// The product of some `factors` for one block, if there are any.
    fn product<'s>(
        &self,
        k: &'s Scope<'s>,
        factors: &[Value],
        [row, block]: [Expr; 2],
    ) -> Option<Scalar<'s>> {
        let span = |factor: Value| k.dims(self.codes)[1] / k.dims(factor)[1];
        let load = |&factor: &Value| k.load(factor, &[row, block / span(factor)]).cast(DType::F32);
        factors.iter().map(load).reduce(|x, y| x * y)
    }

    fn element<'s>(&self, k: &'s Scope<'s>, at @ [row, block, _]: [Expr; 3]) -> Scalar<'s> {
        let steps = (self.code(k, at) - self.zero as i64).cast(DType::F32);
        let scaled = self.product(k, &self.scales, [row, block]).map_or(steps, |x| x * steps);
        self.product(k, &self.offsets, [row, block]).map_or(scaled, |offset| scaled - offset)
    }
}
