//! Quantisation, in both of its spellings.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops::{self as ops, PackedFormat, Quantization};

use super::linear::conv;
use super::{Row, row};
use crate::node::Node;
use crate::tensor;

pub(super) const ROWS: &[Row] = &[
    row("ConvInteger", 10, |b, n| {
        let [x, weight] = n.inputs()?;
        let op = conv(b, n, x, weight)?;
        Ok(vec![ops::integer_conv(b, &op, [x, weight], zero_points(n))?])
    }),
    row("DequantizeLinear", 10, dequantize),
    row("DequantizePacked", 29, dequantize_packed),
    row("DynamicQuantizeLinear", 11, |b, n| Ok(ops::dynamic_quantize(b, n.input(0)?)?.into())),
    row("MatMulInteger", 10, |b, n| Ok(vec![ops::integer_matmul(b, n.inputs()?, zero_points(n))?])),
    row("QLinearConv", 10, |b, n| {
        let (operands, [input, weight, result]) = quantized_operands(n)?;
        let (op, bias) = (conv(b, n, operands[0], operands[1])?, n.optional_input(8));
        Ok(vec![ops::quantized_conv(b, &op, operands, [input, weight], bias, result)?])
    }),
    row("QLinearMatMul", 10, |b, n| {
        let (operands, [left, right, result]) = quantized_operands(n)?;
        Ok(vec![ops::quantized_matmul(b, operands, [left, right], result)?])
    }),
    row("QuantizeLinear", 10, quantize),
];

fn zero_points(n: &Node<'_>) -> [Option<Value>; 2] {
    [n.optional_input(2), n.optional_input(3)]
}

/// The two operands, and what their codes and the result's mean.
fn quantized_operands(n: &Node<'_>) -> Result<([Value; 2], [Quantization; 3])> {
    let inputs = n.inputs::<8>()?;
    let from = |at: usize| Quantization { scale: inputs[at], zero_point: inputs[at + 1] };
    Ok(([inputs[0], inputs[3]], [1, 4, 6].map(from)))
}

/// An element type, for which 0 means that it is not given.
fn optional_dtype(n: &Node<'_>, name: &str) -> Result<Option<DType>> {
    n.get::<i64>(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()
}

/// The inputs, the axis and the block size.
fn affine(b: &Builder, n: &Node<'_>) -> Result<(Vec<Value>, usize, Option<usize>)> {
    let [x, scale] = n.inputs()?;
    let (axis, rank) = (n.get_or("axis", 1)?, b.rank(x)?);
    // One scale needs no axis, and the default may be one that the tensor lacks.
    let is_whole = rank <= 1 || b.tensor(scale)?.elements().is(1);
    let axis =
        ops::normalize_axis(b, axis, rank).or_else(|e| if is_whole { Ok(0) } else { Err(e) })?;
    let block = n.get::<usize>("block_size")?.filter(|&size| size != 0);
    Ok(([x, scale].into_iter().chain(n.optional_input(2)).collect(), axis, block))
}

fn quantize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (inputs, axis, block) = affine(b, n)?;
    let of_zero_point = inputs.get(2).map(|&zero| b.dtype(zero)).transpose()?;
    let to = optional_dtype(n, "output_dtype")?.or(of_zero_point).unwrap_or(DType::U8);
    let precision = optional_dtype(n, "precision")?.unwrap_or(match b.dtype(inputs[1])? {
        DType::F8E8M0 => DType::F32,
        dtype if dtype.is_int() => DType::F64,
        dtype => dtype,
    });
    let saturate = n.get_or("saturate", true)?;
    Ok(vec![b.op(ops::Quantize { to, axis, block, precision, saturate }, &inputs)?])
}

fn dequantize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (inputs, axis, block) = affine(b, n)?;
    let to = optional_dtype(n, "output_dtype")?.unwrap_or(b.dtype(inputs[1])?);
    Ok(vec![b.op(ops::Dequantize { to, axis, block }, &inputs)?])
}

fn dequantize_packed(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let name: &str = n.required("format")?;
    let format = name.strip_prefix("gguf:").and_then(PackedFormat::from_word).ok_or_else(|| {
        let known: Vec<&str> = PackedFormat::ALL.iter().map(|format| format.word()).collect();
        Error::unsupported(format!("the format {name:?} is not supported"))
            .with_remedy(format!("quantise to one of GGUF's {}", known.join(", ")))
    })?;
    let (dims, to) = (n.required("shape")?, n.get_or("output_dtype", DType::F32)?);
    Ok(vec![b.op(ops::DequantizePacked { format, dims, to }, &[n.input(0)?])?])
}
