//! `MoE`: each token goes through the two layers of the few experts that its router prefers.

use std::sync::Arc;

use tensmith_ir::{Builder, Expr, Result, Value, arity};
use tensmith_ops::check::{Takes, dims_of, dims_of_ranks, divided, require_dims};
use tensmith_ops::{self as ops, ReduceKind};

use super::{refuse_inputs, unsupported};
use crate::node::Node;

const FOR_A_CPU: &str = "export the model for onnxruntime's CPU provider";

pub(super) fn build(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    refuse_inputs(n, &[(6, "fc3_experts_weights"), (7, "fc3_experts_bias")], FOR_A_CPU)?;
    // onnxruntime's CPU kernel takes no notice of it, and so computes another model.
    if n.flag("use_sparse_mixer")? {
        return Err(unsupported("\"use_sparse_mixer\"", "export the router as plain operators"));
    }
    let [x, logits, first] = n.inputs()?;
    Takes::Floats.check(b, &[x, logits])?;
    let (dims, [experts, _, _]) = (dims_of_ranks(b, x, 2..=3)?, dims_of(b, first)?);
    let (tokens, width) = (dims[..dims.len() - 1].iter().product::<Expr>(), dims[dims.len() - 1]);
    require_dims(b, logits, &[tokens, experts])?;
    let shares = b.op(ops::Softmax { axis: 1 }, &[logits])?;
    let k = n.get_or("k", 1_usize)?.into();
    let best = b.apply(Arc::new(ops::TopK { axis: 1, k, largest: true }), &[shares])?;
    let [mut shares, chosen] = arity(&best)?;
    if n.flag("normalize_routing_weights")? {
        let total = ops::reduce(b, ReduceKind::Sum, shares, &[1], true)?;
        shares = b.op(ops::Div, &[shares, total])?;
    }

    // `split-experts` turns a product with gathered matrices into one product for each expert.
    let layer = |b: &mut Builder, x: Value, position: usize| {
        let [_, outputs, inputs] = dims_of(b, n.input(position)?)?;
        require_dims(b, n.input(position)?, &[experts, outputs, inputs])?;
        let matrices = ops::gather(b, n.input(position)?, chosen, 0)?;
        let matrices = ops::swap_axes(b, matrices, 2, 3)?;
        let product = b.op(ops::MatMul, &[x, matrices])?;
        let Some(biases) = n.optional_input(position + 1) else { return Ok(product) };
        require_dims(b, biases, &[experts, outputs])?;
        let biases = ops::gather(b, biases, chosen, 0)?;
        let biases = ops::unsqueeze(b, biases, &[2])?;
        b.op(ops::Add, &[product, biases])
    };
    let rows = b.reshape(x, &[tokens, 1.into(), 1.into(), width])?;
    let inner = layer(b, rows, 2)?;
    let inner = activated(b, n, inner)?;
    let outputs = layer(b, inner, 4)?;
    require_dims(b, outputs, &[tokens, k, 1.into(), width])?;
    let shares = ops::unsqueeze(b, shares, &[2, 3])?;
    let weighted = b.op(ops::Mul, &[outputs, shares])?;
    let y = ops::reduce(b, ReduceKind::Sum, weighted, &[1], false)?;
    Ok(vec![b.reshape(y, &dims)?])
}

fn activated(b: &mut Builder, n: &Node<'_>, x: Value) -> Result<Value> {
    let (alpha, beta) = (n.float("activation_alpha", 1.0)?, n.float("activation_beta", 0.0)?);
    let (limit, fusion) =
        (n.float("swiglu_limit", f32::INFINITY)?, n.get_or("swiglu_fusion", 0_i64)?);
    if n.flag("swiglu_limit_after_activation")? {
        return Err(unsupported("\"swiglu_limit_after_activation\"", "use the original model"));
    }
    match n.get_or("activation_type", "relu")? {
        "relu" => b.op(ops::Relu, &[x]),
        "gelu" => b.op(ops::GeluTanh, &[x]),
        "silu" => b.op(ops::Silu, &[x]),
        "identity" => Ok(x),
        // Gates and linear parts take turns.
        "swiglu" if fusion == 1 => {
            let [tokens, k, one, both] = dims_of(b, x)?;
            let width = divided(b, "the first layer's width", both, 2.into())?;
            b.compute_unchecked(&[tokens, k, one, width], |k, i| {
                let [gate, linear] = [0, 1].map(|n| k.load(x, &[i[0], i[1], i[2], i[3] * 2 + n]));
                let gate = gate.min(limit);
                gate / (1.0 + (gate * -alpha).exp()) * (linear.max(-limit).min(limit) + beta)
            })
        }
        name => {
            let what = format!("the activation {name:?} with a \"swiglu_fusion\" of {fusion}");
            Err(unsupported(&what, FOR_A_CPU))
        }
    }
}
