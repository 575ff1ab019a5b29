//! `MatMulBnb4`: weights in bitsandbytes' formats, where a code picks one of 16 numbers.

use tensmith_ir::{Builder, DType, Expr, Result, Tensor, Value};
use tensmith_ops as ops;
use tensmith_ops::check::Takes;

use super::quantized::{block_size, shaped};
use crate::node::Node;

/// FP4's numbers without their sign, which is the code's highest bit, in twelfths.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// NF4's numbers, which are quantiles of a normal distribution.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

pub(super) fn matmul(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, bytes, scales] = n.inputs()?;
    let numbers: Vec<f32> = match n.required("quant_type")? {
        0_i64 => [12.0, -12.0].iter().flat_map(|by| FP4_TWELFTHS.map(|x| x / by)).collect(),
        1 => NF4.into(),
        other => return Err(b.invalid(format!("\"quant_type\" must be 0 or 1, but is {other}"))),
    };
    let numbers = b.constant(Tensor::from_vec(&[16], numbers)?)?;
    n.ignore("training_mode");
    let dtype = Takes::Floats.check(b, &[x, scales])?;
    if b.dtype(bytes)? != DType::U8 {
        return Err(b.invalid(format!("the weights must be bytes, but are {}", b.ty(bytes))));
    }
    let block = block_size(n.required("block_size")?)?;
    let dims = [n.required::<usize>("N")?, n.required("K")?].map(Expr::from);
    let count = dims[0] * dims[1];
    let bytes = shaped(b, "weights", bytes, &[count.ceil_div(2)])?;
    let scales = shaped(b, "scales", scales, &[count.ceil_div(block)])?;
    // Blocks run on from one row into the next, and a byte has its first code in its high bits.
    let mut weights = b.compute_unchecked(&dims, |k, i| {
        let at = i[0] * dims[1] + i[1];
        let shift = k.index(Expr::from(4) - at % 2 * 4).cast(DType::U8);
        let code = k.unchecked_index((k.load(bytes, &[at / 2]) >> shift) & 15);
        (k.load(numbers, &[code]) * k.load(scales, &[at / block]).cast(DType::F32)).cast(dtype)
    })?;
    if n.get_or("transB", true)? {
        weights = ops::swap_axes(b, weights, 0, 1)?;
    }
    Ok(vec![b.op(ops::MatMul, &[x, weights])?])
}
