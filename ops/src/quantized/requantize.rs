//! Contractions whose operands and result are all quantised.

use tensmith_ir::{Builder, DType, Result, Value};

use super::integer::{as_matrices, per_channel, per_line};
use crate::check::{Takes, single};
use crate::{Add, Conv, MatMul, along_axis, encode, integer_conv, integer_matmul, map};

/// **Unstable.** What a tensor's codes mean: `(code - zero_point) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Quantization {
    /// The distance between neighbouring codes.
    pub scale: Value,
    /// The code of 0, in the codes' dtype.
    pub zero_point: Value,
}

/// **Unstable.** The matrix product of 8-bit codes, as codes of `result`. The operands' scales may
/// vary as their zero points do in [`integer_matmul`].
pub fn quantized_matmul(
    b: &mut Builder,
    operands: [Value; 2],
    [left, right]: [Quantization; 2],
    result: Quantization,
) -> Result<Value> {
    let product = if b.dtype(operands[0])?.is_float() || b.dtype(operands[1])?.is_float() {
        let left = centred(b, operands[0], left.zero_point, 1)?;
        let right = centred(b, operands[1], right.zero_point, 2)?;
        b.op(MatMul, &[left, right])?
    } else {
        integer_matmul(b, operands, [Some(left.zero_point), Some(right.zero_point)])?
    };
    let (operands, matrices) = as_matrices(b, operands, product)?;
    let scales = [
        per_line(b, left.scale, operands[0], b.rank(operands[0])? - 1)?,
        per_line(b, right.scale, operands[1], b.rank(operands[1])? - 2)?,
    ];
    let codes = requantize(b, matrices, scales, result)?;
    b.reshape(codes, &b.dims(product)?)
}

/// **Unstable.** The convolution of 8-bit codes, as codes of `result`. The weight's scale may vary
/// by output channel. The bias is `i32`, in units of the product of the two scales.
pub fn quantized_conv(
    b: &mut Builder,
    op: &Conv,
    operands: [Value; 2],
    [input, weight]: [Quantization; 2],
    bias: Option<Value>,
    result: Quantization,
) -> Result<Value> {
    let zero_points = [Some(input.zero_point), Some(weight.zero_point)];
    let mut total = integer_conv(b, op, operands, zero_points)?;
    if let Some(bias) = bias {
        let bias = along_axis(b, "the bias", bias, total, 1)?;
        total = b.op(Add, &[total, bias])?;
    }
    let scales =
        [single(b, "the input's scale", input.scale)?, per_channel(b, weight.scale, total)?];
    requantize(b, total, scales, result)
}

/// `codes - zero_point` in `f32`, where the contracted axis is that far from the end.
fn centred(b: &mut Builder, codes: Value, zero_point: Value, from_end: usize) -> Result<Value> {
    Takes::Numbers.check(b, &[codes, zero_point])?;
    let zero_point = match b.rank(codes)? {
        rank @ 2.. => per_line(b, zero_point, codes, rank - from_end)?,
        _ => single(b, "a vector's zero point", zero_point)?,
    };
    map(b, &[codes, zero_point], |_, v| v[0].cast(DType::F32) - v[1].cast(DType::F32))
}

fn requantize(
    b: &mut Builder,
    total: Value,
    [first, second]: [Value; 2],
    result: Quantization,
) -> Result<Value> {
    let scale = single(b, "the result's scale", result.scale)?;
    let zero_point = single(b, "the result's zero point", result.zero_point)?;
    Takes::Floats.check(b, &[first, second, scale])?;
    let to = Takes::Numbers.check(b, &[zero_point])?;
    if to.size() > 2 {
        return Err(b.invalid(format!("cannot quantise to {to}")));
    }
    let factor =
        map(b, &[first, second, scale], |_, v| v[0].widen() * v[1].widen() / v[2].widen())?;
    map(b, &[total, factor, zero_point], |_, v| {
        encode(v[0].cast(v[1].dtype()) * v[1], Some(v[2]), to, true)
    })
}
