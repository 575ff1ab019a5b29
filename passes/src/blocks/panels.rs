//! Block weights as panels. The copies depend only on the weights, so they are made at compile time,
//! and a lookup and a product of one matrix share them.

use tensmith_ir::{Builder, DType, Expr, PackedCodes, Result, Scalar, Scope, Value};
use tensmith_ops::{BlockSizes, BlockWeights};

use super::planes::{Plane, STEP, in_each_byte, planes, words};
use crate::analysis::narrowing::exact_narrow_dtype;

/// What turns a byte from 0 to 255 into one from -128 to 127.
const SIGN_BIT: i64 = 128;

/// A matrix's rows are a contraction's columns, and are called so here.
pub(crate) struct BlockPanels {
    pub width: i64,
    pub codes: PackedCodes,
    /// The code that stands for 0, as codes are stored.
    pub zero: i64,
    blocks: Expr,
    planes: Vec<Plane>,
    /// `u32[panel, block, word, column in panel]`
    words: Value,
    /// Each is `[panel, block / span, column in panel]`.
    scales: Vec<Value>,
    offsets: Vec<Value>,
}

impl BlockPanels {
    pub fn pack(
        b: &mut Builder,
        weights: &BlockWeights,
        sizes: BlockSizes,
        width: i64,
        codes: PackedCodes,
    ) -> Result<Self> {
        let planes = planes(codes.bits, sizes.length as i64);
        let steps = steps(b, weights.codes, sizes, codes)?;
        let words = pack_words(b, steps, &planes, width)?;
        let mut factors = |all: &[Value]| -> Result<Vec<Value>> {
            all.iter().map(|&factor| pack_factor(b, factor, width)).collect()
        };
        let (scales, offsets) = (factors(&weights.scales)?, factors(&weights.offsets)?);
        let zero = weights.zero as i64 - if codes.is_signed { SIGN_BIT } else { 0 };
        Ok(Self { width, codes, zero, blocks: sizes.blocks, planes, words, scales, offsets })
    }

    /// The `n`-th code of a block, as an `i32`.
    pub fn code<'s>(&self, k: &'s Scope<'s>, [column, block, n]: [Expr; 3]) -> Scalar<'s> {
        let part = |plane: &Plane| {
            let (step, per_word) = (n / STEP, plane.steps_per_word());
            let at = [column / self.width, block, step / per_word + plane.first_word];
            let word = k.load(self.words, &[&at[..], &[column % self.width]].concat());
            let shift = k.index(n % STEP * 8 + step % per_word * plane.width).cast(DType::U32);
            ((word >> shift) & plane.mask()) << plane.position
        };
        let code = self.planes.iter().map(part).reduce(|low, high| low | high);
        let code = code.unwrap_or_else(|| k.int(DType::U32, 0));
        if self.codes.is_signed { code.cast(DType::I8) } else { code }.cast(DType::I32)
    }

    pub fn scale<'s>(&self, k: &'s Scope<'s>, at: [Expr; 2]) -> Scalar<'s> {
        self.product(k, &self.scales, at).unwrap_or_else(|| k.constant(DType::F32, 1.0))
    }

    pub fn offset<'s>(&self, k: &'s Scope<'s>, at: [Expr; 2]) -> Option<Scalar<'s>> {
        self.product(k, &self.offsets, at)
    }

    pub fn has_offsets(&self) -> bool {
        !self.offsets.is_empty()
    }

    pub fn weight<'s>(&self, k: &'s Scope<'s>, at @ [column, block, _]: [Expr; 3]) -> Scalar<'s> {
        let steps = (self.code(k, at) - self.zero).cast(DType::F32);
        let scaled = self.scale(k, [column, block]) * steps;
        self.offset(k, [column, block]).map_or(scaled, |offset| scaled - offset)
    }

    fn product<'s>(
        &self,
        k: &'s Scope<'s>,
        factors: &[Value],
        [column, block]: [Expr; 2],
    ) -> Option<Scalar<'s>> {
        let load = |&factor: &Value| {
            let span = self.blocks / k.dims(factor)[1];
            k.load(factor, &[column / self.width, block / span, column % self.width])
                .cast(DType::F32)
        };
        factors.iter().map(load).reduce(|x, y| x * y)
    }
}

/// `u32[column, block, step]`, with a step's codes in its bytes.
fn steps(b: &mut Builder, codes: Value, sizes: BlockSizes, form: PackedCodes) -> Result<Value> {
    let dims = [sizes.rows, sizes.blocks, (sizes.length as i64 / STEP).into()];
    b.compute_unchecked(&dims, |k, i| {
        let byte =
            |n: i64| k.load(codes, &[i[0], i[1], i[2] * STEP + n]).cast(DType::U32) << (8 * n);
        let word = (1..STEP).fold(byte(0), |word, n| word | byte(n));
        word ^ if form.is_signed { in_each_byte(SIGN_BIT) } else { 0 }
    })
}

fn pack_words(b: &mut Builder, steps: Value, planes: &[Plane], width: i64) -> Result<Value> {
    let [columns, blocks, _] = tensmith_ops::check::dims_of(b, steps)?;
    let dims = [columns.ceil_div(width), blocks, words(planes).into(), width.into()];
    b.compute_unchecked(&dims, |k, i| {
        let zero = k.int(DType::U32, 0);
        planes.iter().fold(zero, |other, plane| {
            let own = i[2] - plane.first_word;
            let is_own = own.within(plane.words);
            let part = |n: i64| {
                let at = [i[0] * width + i[3], i[1], own * plane.steps_per_word() + n];
                let step = k.load_if(steps, &at, is_own.and(k.in_bounds(steps, &at)));
                ((step >> plane.position) & in_each_byte(plane.mask())) << (n * plane.width)
            };
            let word = (1..plane.steps_per_word()).fold(part(0), |word, n| word | part(n));
            k.condition(is_own).select(word, other)
        })
    })
}

/// A factor stays as narrow as it is, or becomes narrower if that changes no number.
fn pack_factor(b: &mut Builder, factor: Value, width: i64) -> Result<Value> {
    let [columns, count] = tensmith_ops::check::dims_of(b, factor)?;
    let dtype = match b.dtype(factor)? {
        narrow if narrow.size() < DType::F32.size() => narrow,
        _ => b.as_constant(factor).and_then(|all| exact_narrow_dtype(&[all])).unwrap_or(DType::F32),
    };
    b.compute_unchecked(&[columns.ceil_div(width), count, width.into()], |k, i| {
        k.load_or_zero(factor, &[i[0] * width + i[2], i[1]]).cast(dtype)
    })
}
