//! `MatMulNBits` and `GatherBlockQuantized`: weights of a few bits, with a scale for each block.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops::check::{Takes, dims_with_axis, require_dims, same_size};
use tensmith_ops::lists::replaced;
use tensmith_ops::{self as ops, BlockWeights, normalize_axis};

use super::{biased, unsupported};
use crate::node::Node;

/// How a node's codes are stored.
#[derive(Clone, Copy)]
struct Coding {
    bits: usize,
    block: usize,
}

impl Coding {
    fn read(n: &Node<'_>, block: usize) -> Result<Self> {
        let bits = n.get_or("bits", 4_usize)?;
        if ![2, 4, 8].contains(&bits) {
            return Err(unsupported(&format!("\"bits\" of {bits}"), "quantise to 2, 4 or 8 bits"));
        }
        Ok(Self { bits, block: block_size(block)? })
    }

    /// The code that stands for 0 unless a node says otherwise.
    fn middle(self) -> usize {
        1 << (self.bits - 1)
    }

    /// How many bytes `count` codes take.
    fn bytes(self, count: Expr) -> Expr {
        count.ceil_div(8 / self.bits)
    }

    /// The first `count` codes along the last axis of `bytes`, each of which has its first code in
    /// its lowest bits.
    fn unpack(self, b: &mut Builder, bytes: Value, count: Expr) -> Result<Value> {
        let dims = dims_with_axis(b, bytes, 0)?;
        let (last, each) = (dims.len() - 1, 8 / self.bits);
        same_size(b, "a packed dim and the bytes of its codes", dims[last], self.bytes(count))?;
        if each == 1 {
            return Ok(bytes);
        }
        b.compute_unchecked(&replaced(&dims, last, count), |k, i| {
            let shift = k.index(i[last] % each * self.bits).cast(DType::U8);
            (k.load(bytes, &replaced(i, last, i[last] / each)) >> shift) & ((1 << self.bits) - 1)
        })
    }

    /// A matrix of `rows` by `blocks` blocks. The operands may have any shape, so that an embedding
    /// and the output layer that it is tied to give the same nodes, which are then merged.
    fn matrix(
        self,
        b: &mut Builder,
        [rows, blocks]: [Expr; 2],
        (data, scales, zeros): (Value, Value, Option<Value>),
    ) -> Result<BlockWeights> {
        Takes::Floats.check(b, &[scales])?;
        let (scales, block) = (shaped(b, "scales", scales, &[rows, blocks])?, self.block.into());
        let (dtype, mut zero) = (b.dtype(data)?, self.middle());
        let codes = if dtype == DType::U8 {
            let bytes = shaped(b, "weights", data, &[rows, blocks, self.bytes(block)])?;
            self.unpack(b, bytes, block)?
        } else {
            // These types count from their own 0, which for a signed one is the middle code.
            zero = if dtype.is_signed() { zero } else { 0 };
            let codes = shaped(b, "weights", data, &[rows, blocks, block])?;
            ops::map(b, &[codes], |_, v| (v[0].cast(DType::I32) + zero as i64).cast(DType::U8))?
        };
        let mut offsets = Vec::new();
        if let Some(zeros) = zeros {
            let zeros = if b.dtype(zeros)? == DType::U8 {
                let bytes = shaped(b, "zero points", zeros, &[rows, self.bytes(blocks)])?;
                self.unpack(b, bytes, blocks)?
            } else {
                shaped(b, "zero points", zeros, &[rows, blocks])?
            };
            let usual = if dtype == DType::U8 { zero as i64 } else { 0 };
            let excess = ops::map(b, &[zeros], |_, v| match v[0].dtype().is_float() {
                true => v[0].cast(DType::F32) - usual,
                false => (v[0].cast(DType::I32) - usual).cast(DType::I8),
            })?;
            offsets = vec![scales, excess];
        }
        Ok(BlockWeights { codes, bits: self.bits, zero, scales: vec![scales], offsets })
    }
}

pub(super) fn block_size(block: usize) -> Result<usize> {
    if block < 16 || !block.is_power_of_two() {
        let cause = format!("\"block_size\" must be a power of two from 16, but is {block}");
        return Err(Error::invalid(cause));
    }
    Ok(block)
}

/// `x`, which tools write flat or not, in `dims`.
pub(super) fn shaped(b: &mut Builder, what: &str, x: Value, dims: &[Expr]) -> Result<Value> {
    let counts = [b.tensor(x)?.elements(), dims.iter().product()];
    let message = format!("the {what} have {{}} elements, where the node's sizes need {{}}");
    b.require(counts[0].equals(counts[1]), &message, &counts)?;
    b.reshape(x, dims)
}

pub(super) fn matmul(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [mut x, data, scales] = n.inputs()?;
    let coding = Coding::read(n, n.required("block_size")?)?;
    let (depth, rows): (usize, usize) = (n.required("K")?, n.required("N")?);
    if n.get_or("weight_prepacked", 0_i64)? != 0 {
        return Err(unsupported("\"weight_prepacked\"", "export the model for a CPU"));
    }
    if n.optional_input(4).is_some_and(|groups| !are_in_order(b, groups, depth, coding.block)) {
        let remedy = "quantise the model without reordering its activations";
        return Err(unsupported("a \"g_idx\" that reorders the blocks", remedy));
    }
    if b.dtype(data)? != DType::U8 {
        return Err(b.invalid(format!("the weights must be bytes, but are {}", b.ty(data))));
    }
    let (dtype, dims) = (Takes::Floats.check(b, &[x])?, dims_with_axis(b, x, 0)?);
    let (last, blocks) = (dims.len() - 1, Expr::from(depth.div_ceil(coding.block)));
    same_size(b, "the input's last dim and \"K\"", dims[last], depth.into())?;
    let weights = coding.matrix(b, [rows.into(), blocks], (data, scales, n.optional_input(3)))?;
    if depth % coding.block != 0 {
        let (short, whole) = (x, replaced(&dims, last, blocks * coding.block));
        x = b.compute_unchecked(&whole, |k, i| k.load_or_zero(short, i))?;
    }
    let x = ops::cast(b, x, DType::F32)?;
    let product = weights.matmul(b, x, n.get_or("accuracy_level", 0_i64)? == 4)?;
    let y = biased(b, product, n.optional_input(5))?;
    Ok(vec![ops::cast(b, y, dtype)?])
}

/// Whether `groups` is known to put each of `depth` weights in the block where it lies.
fn are_in_order(b: &Builder, groups: Value, depth: usize, block: usize) -> bool {
    b.as_constant(groups).is_some_and(|groups| {
        groups.len() >= depth && (0..depth).all(|at| groups.bits(at) == (at / block) as u64)
    })
}

pub(super) fn gather(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let ([data, indices, scales], zeros) = (n.inputs()?, n.optional_input(3));
    let (dtype, mut dims) = (b.dtype(data)?, dims_with_axis(b, data, 0)?);
    if ![DType::U8, DType::U4, DType::I4].contains(&dtype) {
        return Err(unsupported(&format!("data of {dtype}"), "quantise the table to integers"));
    }
    let mut coding = Coding::read(n, n.get_or("block_size", 128)?)?;
    let last = dims.len() - 1;
    match dtype {
        DType::U8 => dims[last] *= 8 / coding.bits,
        _ => coding.bits = 4,
    }
    Takes::Any.check(b, &[data, zeros.unwrap_or(data)])?;
    Takes::Integers.check(b, &[indices])?;
    let axis = normalize_axis(b, n.get_or("gather_axis", 0)?, dims.len())?;
    let blocked = normalize_axis(b, n.get_or("quantize_axis", 1)?, dims.len())?;

    // An index that is out of range gives zeros.
    let count = dims[axis];
    let exists = ops::map(b, &[indices], |k, index| {
        let index = index[0].cast(DType::I64);
        index.ge(k.index(-count)) & index.lt(k.index(count))
    })?;
    let indices = ops::map(b, &[indices, exists], |k, v| {
        let index = v[0].cast(DType::I64);
        v[1].select(index.lt(0).select(index + k.index(count), index), 0)
    })?;
    let is_matrix = (dims.len(), axis, blocked) == (2, 0, 1);
    let rows = if is_matrix && b.holds((dims[1] % coding.block).equals(0)) {
        let table = coding.matrix(b, [dims[0], dims[1] / coding.block], (data, scales, zeros))?;
        table.gather(b, indices)?
    } else {
        let operands = (data, scales, zeros);
        gather_elements(b, coding, operands, &dims, indices, [axis, blocked])?
    };
    let (dtype, rank) = (b.dtype(scales)?, b.rank(indices)?);
    Ok(vec![b.compute_unchecked(&b.dims(rows)?, |k, i| {
        k.load(exists, &i[axis..axis + rank]).select(k.load(rows, i), 0).cast(dtype)
    })?])
}

/// The slices along `axis` of a tensor of `dims`, whose blocks lie along the axis `blocked`.
fn gather_elements(
    b: &mut Builder,
    coding: Coding,
    (mut codes, scales, mut zeros): (Value, Value, Option<Value>),
    dims: &[Expr],
    indices: Value,
    [axis, blocked]: [usize; 2],
) -> Result<Value> {
    let (blocks, last) =
        (replaced(dims, blocked, dims[blocked].ceil_div(coding.block)), dims.len() - 1);
    Takes::Floats.check(b, &[scales])?;
    require_dims(b, scales, &blocks)?;
    let mut usual = 0;
    if b.dtype(codes)? == DType::U8 {
        codes = coding.unpack(b, codes, dims[last])?;
        zeros = zeros.map(|zeros| coding.unpack(b, zeros, blocks[last])).transpose()?;
        usual = coding.middle() as i64;
    }
    zeros.map(|zeros| require_dims(b, zeros, &blocks)).transpose()?;
    let listed = b.dims(indices)?;
    b.compute_unchecked(&[&dims[..axis], &listed, &dims[axis + 1..]].concat(), |k, i| {
        let (own, inner) = i[axis..].split_at(listed.len());
        let at = [&i[..axis], &[k.checked_index(k.load(indices, own), dims[axis])], inner].concat();
        let block = replaced(&at, blocked, at[blocked] / coding.block);
        let code = k.load(codes, &at).cast(DType::F32);
        let zero = zeros.map_or(code.like(usual), |zeros| k.load(zeros, &block).cast(DType::F32));
        (code - zero) * k.load(scales, &block).cast(DType::F32)
    })
}
