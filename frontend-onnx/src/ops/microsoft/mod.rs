//! onnxruntime's own operators, which its optimisers and quantisers write. Their meaning is what
//! its kernels for a CPU do.

mod attention;
mod codes;
mod embedding;
mod experts;
mod four_bit_floats;
mod fused;
mod grouped_attention;
mod images;
mod integer_products;
mod masks;
mod multi_head_attention;
mod norm;
mod quantized;
mod rotary;
mod tensors;

use tensmith_frontend::operators::Unsupported;
use tensmith_ir::{Builder, Error, Op, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{dims_with_axis, require_dims};

use super::{Build, Row, plain, row, same_as, standard};
use crate::node::Node;

pub(crate) const DOMAIN: &str = "com.microsoft";

pub(super) const ROWS: &[Row] = &[
    own("Attention", attention::of_floats),
    own("BiasAdd", |b, n| {
        let sum = biased(b, n.input(0)?, Some(n.input(1)?))?;
        Ok(vec![b.op(ops::Add, &[sum, n.input(2)?])?])
    }),
    own("BiasGelu", |b, n| with_bias(b, n, Some(n.input(1)?), ops::Gelu)),
    own("BiasSplitGelu", tensors::split_gelu),
    own("CDist", tensors::distances),
    own("ConvTransposeWithDynamicPads", images::conv_with_dynamic_pads),
    own("CropAndResize", images::crop_and_resize),
    own("DequantizeLinear", |b, n| same_as(b, n, "DequantizeLinear", 3)),
    own("DynamicQuantizeMatMul", integer_products::dynamic),
    own("EmbedLayerNormalization", embedding::of_floats),
    own("ExpandDims", tensors::expand_dims),
    own("FastGelu", |b, n| with_bias(b, n, n.optional_input(1), ops::GeluTanh)),
    own("FusedConv", fused::conv),
    own("FusedGemm", fused::gemm),
    own("FusedMatMul", fused::matmul),
    own("GatherBlockQuantized", quantized::gather),
    own("GatherND", |b, n| same_as(b, n, "GatherND", 2)),
    own("Gelu", |b, n| plain(b, n, ops::Gelu)),
    own("GemmFastGelu", fused::matmul_gelu),
    own("GridSample", |b, n| same_as(b, n, "GridSample", 2)),
    own("GroupNorm", |b, n| Ok(vec![images::group_norm(b, n, n.input(0)?)?])),
    own("GroupQueryAttention", grouped_attention::build),
    own("Inverse", |b, n| Ok(vec![ops::linalg::inverse(b, n.input(0)?)?])),
    own("MatMulBnb4", four_bit_floats::matmul),
    own("MatMulInteger16", integer_products::of_sixteen_bits),
    own("MatMulIntegerToFloat", integer_products::to_float),
    own("MatMulNBits", quantized::matmul),
    own("MaxpoolWithMask", images::max_pool_with_mask),
    own("MoE", experts::build),
    own("MultiHeadAttention", multi_head_attention::build),
    own("NhwcConv", images::conv),
    own("NhwcMaxPool", images::max_pool),
    own("Pad", tensors::pad),
    own("QAttention", attention::of_codes),
    own("QEmbedLayerNormalization", embedding::of_codes),
    own("QGemm", integer_products::gemm),
    own("QLinearAdd", |b, n| codes::binary(b, n, ops::Add)),
    own("QLinearAveragePool", codes::pool),
    own("QLinearConcat", codes::concat),
    own("QLinearConv", integer_products::conv),
    own("QLinearGlobalAveragePool", codes::global_pool),
    own("QLinearLeakyRelu", |b, n| codes::unary(b, n, "LeakyRelu")),
    own("QLinearMul", |b, n| codes::binary(b, n, ops::Mul)),
    own("QLinearReduceMean", codes::mean),
    own("QLinearSigmoid", |b, n| codes::unary(b, n, "Sigmoid")),
    own("QLinearSoftmax", codes::softmax),
    own("QLinearWhere", codes::select),
    own("QuantizeLinear", |b, n| same_as(b, n, "QuantizeLinear", 3)),
    own("QuickGelu", |b, n| {
        Ok(vec![super::activation::swish(b, n.input(0)?, n.float("alpha", 1.702)?)?])
    }),
    own("Range", tensors::range),
    own("RotaryEmbedding", rotary::build),
    own("SkipGroupNorm", images::group_norm_after_sum),
    own("SkipLayerNormalization", |b, n| norm::after_sum(b, n, true)),
    own("SkipSimplifiedLayerNormalization", |b, n| norm::after_sum(b, n, false)),
    own("TransposeMatMul", fused::matmul),
    own("Trilu", |b, n| same_as(b, n, "Trilu", 2)),
    own("UnfoldTensor", tensors::unfold),
    own("Unique", tensors::unique),
    // onnxruntime declares these in the default domain.
    row("MemcpyFromHost", 1, |_, n| Ok(vec![n.input(0)?])),
    row("MemcpyToHost", 1, |_, n| Ok(vec![n.input(0)?])),
    row("SimplifiedLayerNormalization", 1, norm::simplified),
];

/// A row of the domain `com.microsoft`, which has only ever had one version.
pub(super) const fn own(name: &'static str, build: Build) -> Row {
    row(name, 1, build).domain(DOMAIN).until(1)
}

/// Refuses a file whose channels and filters onnxruntime has cut into blocks for one kind of CPU.
/// The file does not say how long a block is.
pub(crate) fn refuse_blocked_layouts(unsupported: &Unsupported) -> Result<()> {
    if !unsupported.names().any(|name| name.starts_with("com.microsoft.nchwc.")) {
        return Ok(());
    }
    let cause = "onnxruntime saved this model at the level ORT_ENABLE_ALL, with operators of the \
                 domain com.microsoft.nchwc whose weights are laid out for one kind of CPU";
    Err(Error::unsupported(cause)
        .with_remedy("use the original model, or save it at the level ORT_ENABLE_EXTENDED")
        .with_operators(unsupported.names()))
}

fn with_bias(
    b: &mut Builder,
    n: &Node<'_>,
    bias: Option<Value>,
    activation: impl Op,
) -> Result<Vec<Value>> {
    let x = biased(b, n.input(0)?, bias)?;
    Ok(vec![b.op(activation, &[x])?])
}

/// `x` plus a bias that has one element for each of its last axis. The graph optimiser also fuses
/// one that has dims of 1 before that.
fn biased(b: &mut Builder, x: Value, bias: Option<Value>) -> Result<Value> {
    let Some(bias) = bias else { return Ok(x) };
    let dims = dims_with_axis(b, x, 0)?;
    let outer = Vec::from_iter(0..dims_with_axis(b, bias, 0)?.len() - 1);
    let bias = if outer.is_empty() { bias } else { ops::squeeze(b, bias, &outer)? };
    require_dims(b, bias, &dims[dims.len() - 1..])?;
    let bias = ops::cast(b, bias, b.dtype(x)?)?;
    b.op(ops::Add, &[x, bias])
}

/// Refuses a node that has one of these inputs, each given with its name.
fn refuse_inputs(n: &Node<'_>, inputs: &[(usize, &str)], remedy: &str) -> Result<()> {
    match inputs.iter().find(|(position, _)| n.optional_input(*position).is_some()) {
        Some((_, name)) => Err(unsupported(&format!("the input {name:?}"), remedy)),
        None => Ok(()),
    }
}

fn unsupported(what: &str, remedy: &str) -> Error {
    Error::unsupported(format!("{what} is not supported")).with_remedy(remedy)
}

/// The attribute `scale` of an attention, where 0 asks for the usual one.
fn attention_scale(n: &Node<'_>) -> Result<Option<f64>> {
    Ok(n.get::<f64>("scale")?.filter(|&scale| scale != 0.0))
}

/// `[batch, tokens, heads * length]` as `[batch, heads, tokens, length]`.
fn heads_first(b: &mut Builder, x: Value, heads: usize) -> Result<Value> {
    let x = ops::split_heads(b, x, heads)?;
    ops::swap_axes(b, x, 1, 2)
}
