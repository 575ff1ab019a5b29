//! `Pack` and `Unpack`: codes as digits of groups, and groups as a stream of bits in words.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Tensor, Value};

use super::{Row, axis_of, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[row("Pack", 29, pack), row("Unpack", 29, unpack)];

struct Packing {
    axis: usize,
    radix: i64,
    /// How many codes a group has.
    digits: Expr,
    /// The weight of each digit.
    powers: Value,
    group_bits: i64,
    word_bits: i64,
}

impl Packing {
    fn read(b: &mut Builder, n: &Node<'_>, word: DType) -> Result<Self> {
        let (radix, digits) = match (n.get("bits")?, n.get("radix")?, n.get("group_size")?) {
            (Some(bits @ 1..=8_i64), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256_i64), Some(digits @ 1..64_i64)) => (radix, digits as u32),
            _ => {
                return Err(b.invalid("it needs a valid \"bits\", or \"radix\" and \"group_size\""));
            }
        };
        let limit =
            radix.checked_pow(digits).ok_or_else(|| b.invalid("a group exceeds 63 bits"))?;
        if !matches!(word, DType::U8 | DType::U32) {
            return Err(b.invalid(format!("words must be u8 or u32, not {word}")));
        }
        let powers: Vec<i64> = (0..digits).map(|digit| radix.pow(digit)).collect();
        Ok(Self {
            axis: axis_of(b, n, n.input(0)?, -1)?,
            radix,
            digits: powers.len().into(),
            powers: b.constant(Tensor::from_slice(&[powers.len()], &powers)?)?,
            group_bits: ((limit - 1).ilog2() + 1).into(),
            word_bits: word.bits().into(),
        })
    }

    /// The numbers of groups and of words that `count` codes take.
    fn sizes(&self, count: Expr) -> (Expr, Expr) {
        let groups = count.ceil_div(self.digits);
        (groups, (groups * self.group_bits).ceil_div(self.word_bits))
    }

    /// An index or some dims, with `entry` on the packed axis.
    fn with(&self, list: &[Expr], entry: Expr) -> Vec<Expr> {
        tensmith_ops::lists::replaced(list, self.axis, entry)
    }

    /// Cuts a stream of numbers of `from` bits into `count` numbers of `to` bits.
    fn regroup(&self, b: &mut Builder, x: Value, from: i64, to: i64, count: Expr) -> Result<Value> {
        b.reduce_unchecked(
            Reduction::Sum,
            &self.with(&b.dims(x)?, count),
            &[to.into()],
            |k, i, r| {
                let bit = i[self.axis] * to + r[0];
                let source = k.load_or_zero(x, &self.with(i, bit / from)).cast(DType::I64);
                ((source >> k.index(bit % from)) & 1) << k.index(r[0])
            },
        )
    }
}

fn pack(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (codes, word) = (n.input(0)?, n.get_or("output_type", DType::U8)?);
    let (p, dims) = (Packing::read(b, n, word)?, b.dims(codes)?);
    let (groups, words) = p.sizes(dims[p.axis]);
    let groups =
        b.reduce_unchecked(Reduction::Sum, &p.with(&dims, groups), &[p.digits], |k, i, r| {
            let code =
                k.load_or_zero(codes, &p.with(i, i[p.axis] * p.digits + r[0])).cast(DType::I64);
            code.checked(code.lt(p.radix), Fault::InvalidValue) * k.load(p.powers, r)
        })?;
    let words = p.regroup(b, groups, p.group_bits, p.word_bits, words)?;
    Ok(vec![tensmith_ops::cast(b, words, word)?])
}

fn unpack(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (words, count) = (n.input(0)?, b.read_int(n.input(1)?)?);
    let (p, dims) = (Packing::read(b, n, b.dtype(words)?)?, b.dims(words)?);
    let (groups, needed) = p.sizes(count);
    let fits = count.greater_eq(0).and(needed.equals(dims[p.axis]));
    b.require(fits, "{} codes do not take {} words", &[count, dims[p.axis]])?;
    let groups = p.regroup(b, words, p.word_bits, p.group_bits, groups)?;
    Ok(vec![b.compute_unchecked(&p.with(&dims, count), |k, i| {
        let group = k.load(groups, &p.with(i, i[p.axis] / p.digits));
        (group / k.load(p.powers, &[i[p.axis] % p.digits]) % p.radix).cast(DType::U8)
    })?])
}
