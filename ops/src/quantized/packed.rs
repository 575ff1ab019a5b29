//! The block formats of GGUF files, apart from those that index a large codebook.

use tensmith_ir::{
    Builder, DType, Expr, Op, Result, Scalar, Scope, Tensor, Value, arity, op, word_enum,
};

use crate::BlockWeights;
use crate::check::{dims_of_rank, divided, same_size};

word_enum! {
    /// How a block of numbers is stored, by its name in GGUF.
    pub enum PackedFormat {
        Q1_0 = "q1_0", Q2_0 = "q2_0", Q4_0 = "q4_0", Q4_1 = "q4_1", Q5_0 = "q5_0", Q5_1 = "q5_1",
        Q8_0 = "q8_0", Q8_1 = "q8_1", Q2K = "q2_k", Q3K = "q3_k", Q4K = "q4_k", Q5K = "q5_k",
        Q6K = "q6_k", Q8K = "q8_k", Iq4Nl = "iq4_nl", Iq4Xs = "iq4_xs", Tq1_0 = "tq1_0",
        Tq2_0 = "tq2_0", Mxfp4 = "mxfp4", Nvfp4 = "nvfp4",
    }
}

/// What the 4-bit codes of the non-linear formats stand for.
const NON_LINEAR_LEVELS: [f32; 16] =
    [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];

/// Twice the value of each 4-bit float.
const DOUBLED_FLOATS: [f32; 16] =
    [0., 1., 2., 3., 4., 6., 8., 12., 0., -1., -2., -3., -4., -6., -8., -12.];

op! {
    /// Decodes a vector of bytes that holds blocks of quantised numbers, in `f32`.
    pub struct DequantizePacked = "dequantize_packed" {
        /// How a block is stored.
        format: PackedFormat,
        /// The result's dims. The last holds a whole number of blocks.
        dims: Vec<Expr>,
        /// The result's dtype.
        to: DType,
    }
}

impl Op for DequantizePacked {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [bytes] = arity(inputs)?;
        if b.dtype(bytes)? != DType::U8 || !self.to.is_float() {
            return Err(b.invalid(format!("cannot decode {} to {}", b.ty(bytes), self.to)));
        }
        let Some((&last, rows)) = self.dims.split_last() else {
            return Err(b.invalid("the result must have at least one dim"));
        };
        let (bytes, _) = self.format.by_block(b, bytes, rows.iter().product(), last)?;
        let (blocks, (elements, _)) = (b.dims(bytes)?[0], self.format.block_sizes());
        let is_float = matches!(self.format, PackedFormat::Mxfp4 | PackedFormat::Nvfp4);
        let levels = if is_float { &DOUBLED_FLOATS } else { &NON_LINEAR_LEVELS };
        let levels = b.constant(Tensor::from_slice(&[levels.len()], levels)?)?;
        let decoded = b.compute_unchecked(&[blocks, elements.into()], |k, i| {
            self.format.decode(Block { k, bytes, number: i[0] }, levels, i[1]).cast(self.to)
        })?;
        Ok(vec![b.reshape(decoded, &self.dims)?])
    }
}

/// One number for each few elements of a block.
#[derive(Clone, Copy)]
enum Factor {
    /// The `f16` at this byte.
    Half(usize),
    MinusHalf(usize),
    /// Six bits for each 32 elements: from the first byte on, and at this shift in the last four.
    SixBits(usize, i64),
    /// An `i8` for each 16 elements, from this byte on.
    Signed(usize),
}

/// A format as [`BlockWeights`] has it.
struct Linear {
    bits: usize,
    zero: usize,
    /// The elements that share all their factors.
    length: usize,
    scales: &'static [Factor],
    offsets: &'static [Factor],
}

impl PackedFormat {
    /// **Unstable.** A matrix that `bytes` hold, row by row. The format must be one of `q4_0`, `q4_1`,
    /// `q5_0`, `q5_1`, `q8_0`, `q4_k`, `q5_k` and `q6_k`.
    pub fn blocks(
        self,
        b: &mut Builder,
        bytes: Value,
        rows: impl Into<Expr>,
        columns: impl Into<Expr>,
    ) -> Result<BlockWeights> {
        let (rows, columns) = (rows.into(), columns.into());
        let linear = self.linear().filter(|_| b.dtype(bytes).is_ok_and(|own| own == DType::U8));
        let Some(Linear { bits, zero, length, scales, offsets }) = linear else {
            return Err(b.invalid(format!(
                "cannot multiply by {} as {}",
                b.ty(bytes),
                self.word()
            )));
        };
        let (bytes, in_row) = self.by_block(b, bytes, rows, columns)?;
        let (blocks, elements) = (rows * in_row, self.block_sizes().0);
        let codes = b.compute_unchecked(&[blocks, elements.into()], |k, i| {
            self.code(Block { k, bytes, number: i[0] }, i[1]).cast(DType::U8)
        })?;
        let codes = b.reshape(codes, &[rows, columns / length, length.into()])?;
        let mut tensors = |factors: &[Factor]| -> Result<Vec<Value>> {
            let mut tensor = |factor: Factor| {
                let count = factor.span().map_or(1, |span| elements / span);
                let all = b.compute_unchecked(&[blocks, count.into()], |k, i| {
                    factor.read(Block { k, bytes, number: i[0] }, i[1])
                })?;
                b.reshape(all, &[rows, in_row * count])
            };
            factors.iter().map(|&factor| tensor(factor)).collect()
        };
        Ok(BlockWeights { codes, bits, zero, scales: tensors(scales)?, offsets: tensors(offsets)? })
    }

    /// The bytes of a matrix with a row for each block, and the blocks in a row of the matrix.
    fn by_block(
        self,
        b: &mut Builder,
        bytes: Value,
        rows: Expr,
        columns: Expr,
    ) -> Result<(Value, Expr)> {
        let (elements, size) = self.block_sizes();
        let in_row = divided(b, "the last dim", columns, elements.into())?;
        let (length, blocks) = (dims_of_rank(b, "the data", bytes, 1)?[0], in_row * rows);
        same_size(b, "the number of bytes and that of the result's blocks", length, blocks * size)?;
        Ok((b.reshape(bytes, &[blocks, size.into()])?, in_row))
    }

    fn linear(self) -> Option<Linear> {
        use Factor::{Half, MinusHalf, Signed, SixBits};
        const K_SCALES: &[Factor] = &[Half(0), SixBits(4, 0)];
        const K_OFFSETS: &[Factor] = &[Half(2), SixBits(8, 4)];
        let (bits, zero, length, scales, offsets): (_, _, _, &[_], &[_]) = match self {
            Self::Q4_0 => (4, 8, 32, &[Half(0)], &[]),
            Self::Q4_1 => (4, 0, 32, &[Half(0)], &[MinusHalf(2)]),
            Self::Q5_0 => (5, 16, 32, &[Half(0)], &[]),
            Self::Q5_1 => (5, 0, 32, &[Half(0)], &[MinusHalf(2)]),
            Self::Q8_0 => (8, 128, 32, &[Half(0)], &[]),
            Self::Q4K => (4, 0, 32, K_SCALES, K_OFFSETS),
            Self::Q5K => (5, 0, 32, K_SCALES, K_OFFSETS),
            Self::Q6K => (6, 32, 16, &[Half(208), Signed(192)], &[]),
            _ => return None,
        };
        Some(Linear { bits, zero, length, scales, offsets })
    }

    /// Code `j` of a block whose format is [`Linear`].
    fn code(self, block: Block<'_>, j: Expr) -> Scalar<'_> {
        let field = |start: usize, bits, lanes| block.field(start.into(), bits, lanes, j);
        match self {
            Self::Q4_0 => field(2, 4, 16),
            Self::Q4_1 => field(4, 4, 16),
            Self::Q5_0 => field(6, 4, 16) | field(2, 1, 1) << 4,
            Self::Q5_1 => field(8, 4, 16) | field(4, 1, 1) << 4,
            Self::Q4K => field(16, 4, 32),
            Self::Q5K => field(48, 4, 32) | field(16, 1, 32) << 4,
            Self::Q6K => field(0, 4, 64) | field(128, 2, 32) << 4,
            _ => block.byte(j + 2) ^ 128,
        }
    }

    /// **Unstable.** The elements and the bytes of a block.
    pub fn block_sizes(self) -> (usize, usize) {
        match self {
            Self::Q1_0 => (128, 18),
            Self::Q2_0 => (64, 18),
            Self::Q4_0 | Self::Iq4Nl => (32, 18),
            Self::Q4_1 => (32, 20),
            Self::Q5_0 => (32, 22),
            Self::Q5_1 => (32, 24),
            Self::Q8_0 => (32, 34),
            Self::Q8_1 => (32, 36),
            Self::Q2K => (256, 84),
            Self::Q3K => (256, 110),
            Self::Q4K => (256, 144),
            Self::Q5K => (256, 176),
            Self::Q6K => (256, 210),
            Self::Q8K => (256, 292),
            Self::Iq4Xs => (256, 136),
            Self::Tq1_0 => (256, 54),
            Self::Tq2_0 => (256, 66),
            Self::Mxfp4 => (32, 17),
            Self::Nvfp4 => (64, 36),
        }
    }

    /// Element `j` of a block. `levels` says what the codes of a non-linear format stand for.
    fn decode(self, block: Block<'_>, levels: Value, j: Expr) -> Scalar<'_> {
        let k = block.k;
        if let Some(Linear { zero, scales, offsets, .. }) = self.linear() {
            let product = |factors: &[Factor]| {
                let read = |own: &Factor| own.read(block, own.span().map_or(0.into(), |n| j / n));
                factors.iter().map(read).map(real).reduce(|x, y| x * y)
            };
            let steps = real(self.code(block, j) - zero as i64);
            let scaled = product(scales).map_or(steps, |scale| scale * steps);
            return product(offsets).map_or(scaled, |offset| scaled - offset);
        }
        let field = |start: usize, bits, lanes, at| block.field(start.into(), bits, lanes, at);
        let half = |start| block.half(start).widen();
        let signed = |at| block.byte(at).cast(DType::I8).cast(DType::F32);
        let level = |code: Scalar<'_>| {
            k.load(levels, &[k.bind(code.cast(DType::I64).id(), Some(16.into()))])
        };
        match self {
            Self::Q1_0 => field(2, 1, 1, j).ne(0).select(half(0), -half(0)),
            Self::Q2_0 => half(0) * real(field(2, 2, 1, j) - 1),
            Self::Q8_1 => half(0) * signed(j + 4),
            Self::Q8K => block.word(0, 4).bitcast(DType::F32) * signed(j + 4),
            Self::Q2K => {
                let scales = block.byte(j / 16);
                half(80) * real(scales & 15) * real(field(16, 2, 32, j))
                    - half(82) * real(scales >> 4)
            }
            Self::Q3K => {
                let scale = field(96, 4, 8, j / 16) | field(104, 2, 4, j / 16) << 4;
                let code = field(32, 2, 32, j) | field(0, 1, 32, j) << 2;
                half(108) * real(scale - 32) * real(code - 4)
            }
            Self::Iq4Nl => half(0) * level(field(2, 4, 16, j)),
            Self::Iq4Xs => {
                let scale = field(4, 4, 1, j / 32) | field(2, 2, 1, j / 32) << 4;
                half(0) * real(scale - 32) * level(field(8, 4, 16, j))
            }
            Self::Tq1_0 => {
                // A byte is a fraction in base 3; runs of 32, 16 and 4 bytes hold the digits.
                let by_run =
                    |a: Expr, b: Expr, c: Expr| j.less(160).select(a, j.less(240).select(b, c));
                let byte = block.byte(by_run(j % 32, j % 16 + 32, j % 4 + 48));
                let digit = k.index(by_run(j / 32, j / 16 - 10, j / 4 - 60)).cast(DType::I32);
                let shifted = (1..5).fold(byte, |x, n: i64| digit.ge(n).select(x * 3, x)) & 255;
                half(52) * real(((shifted * 3) >> 8) - 1)
            }
            Self::Tq2_0 => half(64) * real(field(0, 2, 32, j) - 1),
            Self::Mxfp4 => {
                // Half of 2^(e - 127), which is subnormal for the two lowest exponents.
                let e = block.byte(0.into());
                let bits = e.lt(2).select(e.like(1 << 21) << e, (e - 1) << 23);
                bits.bitcast(DType::F32) * level(field(1, 4, 16, j))
            }
            _ => {
                // The scale of `nvfp4` is an unsigned 8-bit float, whose NaN is 0 or a number.
                let e = block.byte(j / 16);
                let (exponent, mantissa) = ((e >> 3) & 15, e & 7);
                let units = exponent.eq(0).select(mantissa << 1, (mantissa + 8) << exponent);
                let scale = real(e.ne(127).select(units, 0)) / 2048.0;
                scale * level(field(4, 4, 8, j))
            }
        }
    }
}

fn real(integer: Scalar<'_>) -> Scalar<'_> {
    integer.cast(DType::F32)
}

/// One block's bytes. Integers are read as `i32`.
#[derive(Clone, Copy)]
struct Block<'s> {
    k: &'s Scope<'s>,
    bytes: Value,
    number: Expr,
}

impl<'s> Block<'s> {
    fn byte(self, at: Expr) -> Scalar<'s> {
        self.k.load(self.bytes, &[self.number, at]).cast(DType::I32)
    }

    /// A little-endian integer of `size` bytes.
    fn word(self, start: usize, size: usize) -> Scalar<'s> {
        let shifted = |n: usize| self.byte((start + n).into()) << (8 * n as i64);
        (1..size).fold(self.byte(start.into()), |word, n| word | shifted(n))
    }

    /// Field `at` of `bits` bits. Each run of `lanes` bytes gives all its lowest fields first.
    fn field(self, start: Expr, bits: usize, lanes: usize, at: Expr) -> Scalar<'s> {
        let per_byte = 8 / bits;
        let byte = self.byte(start + at / (lanes * per_byte) * lanes + at % lanes);
        let shift = self.k.index(at / lanes % per_byte * bits).cast(DType::I32);
        (byte >> shift) & ((1_i64 << bits) - 1)
    }

    fn half(self, start: usize) -> Scalar<'s> {
        self.word(start, 2).cast(DType::U16).bitcast(DType::F16)
    }
}

impl Factor {
    /// The elements that share one of its numbers, unless all of a block's do.
    fn span(self) -> Option<usize> {
        match self {
            Self::Half(_) | Self::MinusHalf(_) => None,
            Self::SixBits(..) => Some(32),
            Self::Signed(_) => Some(16),
        }
    }

    /// Its `n`-th number in a block, in the narrowest dtype that holds it.
    fn read(self, block: Block<'_>, n: Expr) -> Scalar<'_> {
        match self {
            Self::Half(start) => block.half(start),
            Self::MinusHalf(start) => (-block.half(start).widen()).cast(DType::F16),
            Self::Signed(start) => block.byte(n + start).cast(DType::I8),
            Self::SixBits(start, shift) => {
                // The last four borrow the top bits of the first four's bytes.
                let (own, late) = (block.byte(n % 4 + start), block.byte(n % 4 + 12));
                let borrowed = (late >> shift) & 15 | (own >> 6) << 4;
                block.k.condition(n.less(4)).select(own & 63, borrowed).cast(DType::U8)
            }
        }
    }
}
