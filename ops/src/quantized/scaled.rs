//! Products of codes whose results are floats.

use tensmith_ir::{Builder, DType, Result, Value};

use crate::check::Takes;
use crate::{Broadcast, dynamic_quantize, integer_matmul, map};

/// **Unstable.** The matrix product of what 8-bit codes stand for, in `f32`. The scales are as in
/// [`scaled_total`], and the zero points as in [`integer_matmul`].
pub fn scaled_matmul(
    b: &mut Builder,
    operands: [Value; 2],
    scales: [Value; 2],
    zero_points: [Option<Value>; 2],
) -> Result<Value> {
    let total = integer_matmul(b, operands, zero_points)?;
    scaled_total(b, total, scales)
}

/// **Unstable.** [`scaled_matmul`] with `x`, which is `f32`, quantised over its own range first.
pub fn dynamic_matmul(
    b: &mut Builder,
    x: Value,
    weights: Value,
    scale: Value,
    zero_point: Option<Value>,
) -> Result<Value> {
    let [codes, own_scale, own_zero] = dynamic_quantize(b, x)?;
    scaled_matmul(b, [codes, weights], [own_scale, scale], [Some(own_zero), zero_point])
}

/// **Unstable.** A sum of products of codes times its operands' scales, in `f32`. Each scale has one
/// element, or broadcasts to the sum.
pub fn scaled_total(b: &mut Builder, total: Value, mut scales: [Value; 2]) -> Result<Value> {
    for scale in &mut scales {
        Takes::Floats.check(b, &[*scale])?;
        if b.tensor(*scale)?.elements().is(1) {
            *scale = b.reshape(*scale, &[])?;
        }
        Broadcast::new(b, &b.dims(*scale)?, &b.dims(total)?)?;
    }
    let scale = map(b, &scales, |_, v| v[0].cast(DType::F32) * v[1].cast(DType::F32))?;
    map(b, &[total, scale], |_, v| v[0].cast(DType::F32) * v[1])
}
