//! Products of floats that onnxruntime's graph optimiser has joined with their neighbours.

use tensmith_ir::{Builder, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::check::require_dims;

use super::{biased, standard};
use crate::node::Node;
use crate::ops::activation;

pub(super) fn conv(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut y = standard(b, n, "Conv", &[0, 1, 2].map(|position| n.optional_input(position)))?;
    if let Some(addend) = n.optional_input(3) {
        require_dims(b, addend, &b.dims(y)?)?;
        y = b.op(ops::Add, &[y, addend])?;
    }
    let numbers = n.get_or::<Vec<f64>>("activation_params", Vec::new())?;
    activated(b, n, y, [0, 1].map(|at| numbers.get(at).copied()))
}

pub(super) fn gemm(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let y = standard(b, n, "Gemm", &[0, 1, 2].map(|position| n.optional_input(position)))?;
    let (beta, gamma) = (n.get("activation_beta")?, n.get("activation_gamma")?);
    let second = if n.get("activation")? == Some("Selu") { gamma } else { beta };
    activated(b, n, y, [n.get("activation_alpha")?, second])
}

/// The node's activation of `x`, with the two numbers that it may take.
fn activated(
    b: &mut Builder,
    n: &Node<'_>,
    x: Value,
    [first, second]: [Option<f64>; 2],
) -> Result<Vec<Value>> {
    let both = first.zip(second);
    let both = both.ok_or_else(|| b.invalid("the activation needs two parameters"));
    Ok(vec![match n.get_or("activation", "")? {
        "" => x,
        "Celu" => b.op(ops::Celu { alpha: first.unwrap_or(1.0) }, &[x])?,
        "Clip" => {
            let ((least, most), dtype) = (both?, b.dtype(x)?);
            let operands = [x, b.number(dtype, least)?, b.number(dtype, most)?];
            standard(b, n, "Clip", &operands.map(Some))?
        }
        "HardSwish" => b.op(ops::HardSwish, &[x])?,
        "ParametricSoftplus" => both.and_then(|(alpha, beta)| {
            crate::ops::retired::parametric_softplus(b, x, alpha, beta)
        })?,
        "Selu" => both.and_then(|(alpha, gamma)| b.op(ops::Selu { alpha, gamma }, &[x]))?,
        name => activation::by_name(name, &mut first.into_iter(), &mut second.into_iter())?(b, x)?,
    }])
}

pub(super) fn matmul(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut operands = n.inputs::<2>()?;
    let flags = [["transBatchA", "transA"], ["transBatchB", "transB"]];
    for (x, [batch_comes_second, flips]) in operands.iter_mut().zip(flags) {
        let rank = b.rank(*x)?;
        if n.flag(batch_comes_second)? {
            if rank < 3 {
                return Err(b.invalid(format!("{batch_comes_second:?} needs 3 dims or more")));
            }
            *x = ops::move_axis(b, *x, 0, rank - 2)?;
        }
        if n.flag(flips)? && rank >= 2 {
            *x = ops::swap_axes(b, *x, rank - 2, rank - 1)?;
        }
    }
    Ok(vec![ops::gemm(b, operands[0], operands[1], None, n.float("alpha", 1.0)?, 0.0)?])
}

pub(super) fn matmul_gelu(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let product = b.op(ops::MatMul, &n.inputs::<2>()?)?;
    let sum = biased(b, product, n.optional_input(2))?;
    Ok(vec![b.op(ops::GeluTanh, &[sum])?])
}
