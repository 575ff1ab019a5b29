//! onnxruntime's own operators, which its tools write into transformers. Their meaning is what its
//! kernels for a CPU do.

mod grouped_attention;
mod multi_head_attention;
mod norm;
mod quantized;
mod rotary;

use tensmith_ir::{Builder, Error, Op, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{dims_with_axis, require_dims};

use super::{Build, Row, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    own("BiasGelu", |b, n| with_bias(b, n, Some(n.input(1)?), ops::Gelu)),
    own("FastGelu", |b, n| with_bias(b, n, n.optional_input(1), ops::GeluTanh)),
    own("GatherBlockQuantized", quantized::gather),
    own("Gelu", |b, n| plain(b, n, ops::Gelu)),
    own("GroupQueryAttention", grouped_attention::build),
    own("MatMulNBits", quantized::matmul),
    own("MultiHeadAttention", multi_head_attention::build),
    own("QuickGelu", |b, n| {
        Ok(vec![super::activation::swish(b, n.input(0)?, n.float("alpha", 1.702)?)?])
    }),
    own("RotaryEmbedding", rotary::build),
    // onnxruntime declares this one in the default domain.
    row("SimplifiedLayerNormalization", 1, norm::simplified),
    own("SkipLayerNormalization", |b, n| norm::after_sum(b, n, true)),
    own("SkipSimplifiedLayerNormalization", |b, n| norm::after_sum(b, n, false)),
];

/// A row of the domain `com.microsoft`, which has only ever had one version.
const fn own(name: &'static str, build: Build) -> Row {
    row(name, 1, build).domain("com.microsoft").until(1)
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

/// `x` plus a bias that has one element for each of its last axis.
fn biased(b: &mut Builder, x: Value, bias: Option<Value>) -> Result<Value> {
    let Some(bias) = bias else { return Ok(x) };
    let dims = dims_with_axis(b, x, 0)?;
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
