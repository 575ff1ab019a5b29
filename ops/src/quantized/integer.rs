//! Contractions of 8-bit integers, exact in `i32`.
//!
//! The operands meet as they are stored, so that a kernel can use vector integer instructions. Zero
//! points are applied afterwards: `Σ(x - p)(w - q) = Σxw - pΣw - q(Σx - depth * p)`.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op};

use super::affine::one_for_each;
use crate::check::{Takes, dims_of_rank, dims_with_axis, single};
use crate::{
    Broadcast, Conv, Pad, PadMode, convolve, fill, map, matrix_product, removed, replaced,
};

op! {
    /// [`MatMul`](crate::MatMul) of `u8` or `i8` operands, accumulated in `i32`.
    pub struct IntegerMatMul = "integer_matmul";
}

impl Op for IntegerMatMul {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [left, right] = arity(inputs)?;
        check_bytes(b, inputs)?;
        Ok(vec![matrix_product(b, left, right, DType::I32)?])
    }
}

op! {
    /// [`Conv`] of `u8` or `i8` operands, without padding, accumulated in `i32`.
    pub struct IntegerConv = "integer_conv" {
        /// The distance between windows, for each spatial axis.
        strides: Vec<usize>,
        /// The distance between taps.
        dilations: Vec<usize>,
        /// The number of independent groups of channels.
        groups: usize,
    }
}

impl Op for IntegerConv {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, weight] = arity(inputs)?;
        check_bytes(b, inputs)?;
        Ok(vec![convolve(b, &self.unpadded(), x, weight, DType::I32)?])
    }
}

impl IntegerConv {
    /// The convolution with the same windows.
    pub fn unpadded(&self) -> Conv {
        let Self { strides, dilations, groups } = self.clone();
        let none = vec![0.into(); strides.len()];
        Conv { strides, dilations, pads_before: none.clone(), pads_after: none, groups }
    }
}

/// **Unstable.** The matrix product of two 8-bit tensors less their zero points, in `i32`.
///
/// A zero point has one element, or one for each row of `left` or column of `right`: as a vector,
/// or with the operand's dims and 1 for the contracted one.
pub fn integer_matmul(
    b: &mut Builder,
    [left, right]: [Value; 2],
    [left_zero, right_zero]: [Option<Value>; 2],
) -> Result<Value> {
    let product = b.op(IntegerMatMul, &[left, right])?;
    let (left_zero, right_zero) = (needed(b, left, left_zero)?, needed(b, right, right_zero)?);
    if left_zero.is_none() && right_zero.is_none() {
        return Ok(product);
    }
    let ([left, right], matrices) = as_matrices(b, [left, right], product)?;
    let (across, down) = (b.rank(left)? - 1, b.rank(right)? - 2);
    let left_zero = left_zero.map(|zero| per_line(b, zero, left, across)).transpose()?;
    let right_zero = right_zero.map(|zero| per_line(b, zero, right, down)).transpose()?;
    let mut total = matrices;
    if let Some(zero) = left_zero {
        let columns = line_sums(b, right, down, None)?;
        total = less_product(b, total, zero, columns)?;
    }
    if let Some(zero) = right_zero {
        let rows = line_sums(b, left, across, left_zero)?;
        total = less_product(b, total, zero, rows)?;
    }
    b.reshape(total, &b.dims(product)?)
}

/// **Unstable.** The convolution of two 8-bit tensors less their zero points, in `i32`. The input's
/// zero point has one element; the weight's may have one for each output channel.
pub fn integer_conv(
    b: &mut Builder,
    op: &Conv,
    [x, weight]: [Value; 2],
    [x_zero, weight_zero]: [Option<Value>; 2],
) -> Result<Value> {
    let filter = dims_of_rank(b, "the weight", weight, dims_with_axis(b, x, 1)?.len())?;
    let x_zero = needed(b, x, x_zero)?;
    let x_zero = x_zero.map(|zero| single(b, "the input's zero point", zero)).transpose()?;
    let [before, after] =
        [&op.pads_before, &op.pads_after].map(|pads| [&[0.into(); 2], &pads[..]].concat());
    let pad_inputs: Vec<Value> = [x].into_iter().chain(x_zero).collect();
    let padded = b.op(Pad { mode: PadMode::Constant, before, after }, &pad_inputs)?;
    let (strides, dilations) = (op.strides.clone(), op.dilations.clone());
    let raw = IntegerConv { strides, dilations, groups: op.groups };
    let mut weight_zero = needed(b, weight, weight_zero)?;
    // With one output to a group, the sums of the windows would cost as much as the convolution.
    let (weight, mut total) = match weight_zero.take_if(|_| filter[0] == op.groups.into()) {
        Some(zero) => {
            check_bytes(b, &[x, weight])?;
            let centred = centred_filters(b, weight, zero)?;
            (centred, convolve(b, &raw.unpadded(), padded, centred, DType::I32)?)
        }
        None => (weight, b.op(raw.clone(), &[padded, weight])?),
    };
    let dims = b.dims(total)?;
    if let Some(zero) = x_zero {
        let sums = b.reduce_unchecked(Reduction::Sum, &filter[..1], &filter[1..], |k, i, r| {
            k.load(weight, &[i, r].concat()).cast(DType::I32)
        })?;
        let sums = per_channel(b, sums, total)?;
        total = less_product(b, total, zero, sums)?;
    }
    if let Some(zero) = weight_zero {
        let ones = fill(b, DType::I8, 1.0, &replaced(&filter, 0, op.groups))?;
        let windows = b.op(raw, &[padded, ones])?;
        let depth: Expr = filter[1..].iter().product();
        let per_group = b.simplify(filter[0] / op.groups).maximum(1);
        let sums = b.compute_unchecked(&dims, |k, i| {
            let sum = k.load(windows, &replaced(i, 1, i[1] / per_group));
            x_zero.map_or(sum, |zero| {
                sum - k.load(zero, &[]).cast(DType::I32) * k.index(depth).cast(DType::I32)
            })
        })?;
        let zero = per_channel(b, zero, total)?;
        total = less_product(b, total, zero, sums)?;
    }
    Ok(total)
}

/// `weight - zero` in `i16`, where `zero` has one element, or one for each filter.
fn centred_filters(b: &mut Builder, weight: Value, zero: Value) -> Result<Value> {
    let dims = b.dims(weight)?;
    let image = b.reshape(weight, &[&[1.into()], &dims[..]].concat())?;
    let zero = per_channel(b, zero, image)?;
    map(b, &[weight, zero], |_, v| v[0].cast(DType::I16) - v[1].cast(DType::I16))
}

fn check_bytes(b: &Builder, operands: &[Value]) -> Result<()> {
    operands.iter().try_for_each(|&operand| match b.dtype(operand)? {
        DType::U8 | DType::I8 => Ok(()),
        other => Err(b.invalid(format!("expected u8 or i8, found {other}"))),
    })
}

/// The zero point of `x`, unless it is known to be 0.
fn needed(b: &Builder, x: Value, zero_point: Option<Value>) -> Result<Option<Value>> {
    Takes::Any.check(b, &[x, zero_point.unwrap_or(x)])?;
    let is_zero = |zero| b.as_constant(zero).is_some_and(|t| t.bytes().iter().all(|&n| n == 0));
    Ok(zero_point.filter(|&zero| !is_zero(zero)))
}

/// The operands of a matrix product and its result, with the axes that vectors lack.
pub(super) fn as_matrices(
    b: &mut Builder,
    [mut left, mut right]: [Value; 2],
    product: Value,
) -> Result<([Value; 2], Value)> {
    let mut dims = b.dims(product)?;
    if let [depth] = b.dims(right)?[..] {
        right = b.reshape(right, &[depth, 1.into()])?;
        dims.push(1.into());
    }
    if let [depth] = b.dims(left)?[..] {
        left = b.reshape(left, &[1.into(), depth])?;
        dims.insert(dims.len() - 1, 1.into());
    }
    Ok(([left, right], b.reshape(product, &dims)?))
}

/// A scale or zero point that is the same along the `contracted` axis of `matrix`, shaped to
/// broadcast against the product.
pub(super) fn per_line(
    b: &mut Builder,
    parameter: Value,
    matrix: Value,
    contracted: usize,
) -> Result<Value> {
    let lines = replaced(&b.dims(matrix)?, contracted, 1);
    let parameter = match b.dims(parameter)?[..] {
        [length] if length.is(1) => b.reshape(parameter, &[])?,
        [length] if contracted == lines.len() - 1 => b.reshape(parameter, &[length, 1.into()])?,
        _ => parameter,
    };
    Broadcast::new(b, &b.dims(parameter)?, &lines)?;
    Ok(parameter)
}

/// A tensor with one element, or one for each channel of `image`, shaped to broadcast against it.
pub(super) fn per_channel(b: &mut Builder, parameter: Value, image: Value) -> Result<Value> {
    if b.simplify(b.tensor(parameter)?.elements()).is(1) {
        return b.reshape(parameter, &[]);
    }
    let mut dims = removed(&b.dims(image)?, 0);
    let what = "the dims of a scale or zero point and the output channels";
    let parameter = one_for_each(b, what, parameter, dims[0])?;
    dims[1..].fill(1.into());
    b.reshape(parameter, &dims)
}

/// The sums of `matrix - zero` along `axis`, which stays.
fn line_sums(b: &mut Builder, matrix: Value, axis: usize, zero: Option<Value>) -> Result<Value> {
    let dims = b.dims(matrix)?;
    let sums =
        b.reduce_unchecked(Reduction::Sum, &replaced(&dims, axis, 1), &[dims[axis]], |k, i, r| {
            k.load(matrix, &replaced(i, axis, r[0])).cast(DType::I32)
        })?;
    let Some(zero) = zero else { return Ok(sums) };
    map(b, &[sums, zero], |k, v| {
        v[0] - v[1].cast(DType::I32) * k.index(dims[axis]).cast(DType::I32)
    })
}

fn less_product(b: &mut Builder, total: Value, zero: Value, sums: Value) -> Result<Value> {
    // By itself, the product is known while compiling if its factors are.
    let product = map(b, &[zero, sums], |_, v| v[0].cast(DType::I32) * v[1])?;
    map(b, &[total, product], |_, v| v[0] - v[1])
}
