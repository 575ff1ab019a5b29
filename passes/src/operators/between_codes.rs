//! Keeps what lies between two quantised layers in codes, or at least cheap.
//!
//! - The largest of dequantised codes is the largest code, dequantised.
//! - Codes that are dequantised and quantised again in the same way stay as they are.
//! - A quantised layer's result is multiplied by the reciprocal of its scale. A division would take
//!   longer than a short sum.

use tensmith_ir::{Builder, DType, Expr, Function, Node, NodeKind, Result, Value, Visit};
use tensmith_ops::{self as ops, Dequantize, MaxPool, Quantize};

use crate::analysis::dataflow::Dataflow;

/// Through how many nodes a layer's result is traced to its codes.
const MAX_TRACED: usize = 6;

/// The operators of a layer, after which a quantisation may multiply. A mean is none: it often lies
/// exactly between two codes.
const LAYER_OPERATORS: &[&str] =
    &["conv", "matmul", "add", "mul", "relu", "clamp", "min", "max", "hard_swish", "leaky_relu"];

/// The one scale and zero point of a tensor of bytes, if they are known and ordinary.
#[derive(Clone, Copy, PartialEq)]
struct Coding {
    dtype: DType,
    scale: f32,
    zero_point: f64,
}

impl Coding {
    fn of(flow: &Dataflow<'_>, node: &Node) -> Option<Self> {
        let dtype = match (node.op::<Quantize>(), node.op::<Dequantize>()) {
            (Some(op), _) if op.precision == DType::F32 => op.to,
            (_, Some(op)) if op.to == DType::F32 => {
                flow.function.ty(node.inputs()[0]).as_tensor()?.dtype()
            }
            _ => return None,
        };
        let number =
            |value: &Value| Some(flow.tensor(*value).filter(|all| all.len() == 1)?.to_f64s()[0]);
        let scale = number(&node.inputs()[1])? as f32;
        let zero_point = node.inputs().get(2).map_or(Some(0.0), number)?;
        let is_ordinary = (1e-30..1e30).contains(&scale) && matches!(dtype, DType::U8 | DType::I8);
        is_ordinary.then_some(Self { dtype, scale, zero_point })
    }
}

fn dequantisation<'f>(flow: &Dataflow<'f>, value: Value) -> Option<(&'f Node, Coding)> {
    let node = flow.node_of(value).filter(|node| node.op::<Dequantize>().is_some())?;
    Some((node, Coding::of(flow, node)?))
}

pub(super) fn run(function: &Function) -> Result<Function> {
    let mut has_codes = false;
    function.body().walk(&mut |node| has_codes |= node.op::<Dequantize>().is_some());
    if has_codes { requantize(&pool_codes(function)?) } else { Ok(function.clone()) }
}

fn pool_codes(function: &Function) -> Result<Function> {
    let flow = Dataflow::new(function);
    function.rewrite(false, |rewriter, b, node| {
        let pool = node.op::<MaxPool>().filter(|pool| {
            !pool.with_indices && always_meets_the_image(pool, flow.dims(node.inputs()[0]))
        });
        let Some((decode, _)) = pool.and_then(|_| dequantisation(&flow, node.inputs()[0])) else {
            return Ok(Visit::Keep);
        };
        let mut inputs = rewriter.values(decode.inputs())?;
        inputs[0] = rewriter.copy(b, node, &inputs[..1])?[0];
        let op = Dequantize { to: DType::F32, axis: 0, block: None };
        Ok(Visit::Replace(vec![b.op(op, &inputs)?]))
    })
}

/// A window of nothing but padding gives minus infinity, for which there is no code.
fn always_meets_the_image(pool: &MaxPool, dims: &[Expr]) -> bool {
    // Rounding up gives even an empty image a window.
    if pool.ceil_mode && !dims[2..].iter().all(|dim| dim.greater(0).is_true()) {
        return false;
    }
    let is_short = |pads: &[Expr]| {
        pads.iter().zip(&pool.kernel).all(|(pad, &kernel)| (*pad * 2).less(kernel).is_true())
    };
    is_short(&pool.pads_before)
        && is_short(&pool.pads_after)
        && pool.dilations.iter().all(|n| n.is(1))
}

fn requantize(function: &Function) -> Result<Function> {
    let flow = Dataflow::new(function);
    function.rewrite(false, |rewriter, b, node| {
        let Some((op, coding)) =
            node.op::<Quantize>().and_then(|op| Some((op, Coding::of(&flow, node)?)))
        else {
            return Ok(Visit::Keep);
        };
        let (x, mut inputs) = (node.inputs()[0], rewriter.values(node.inputs())?);
        if let Some((decode, _)) = dequantisation(&flow, x).filter(|(_, own)| *own == coding) {
            return Ok(Visit::Replace(vec![rewriter.value(decode.inputs()[0])?]));
        }
        if b.dtype(inputs[0])? != DType::F32 || !is_of_a_layer(&flow, x, MAX_TRACED) {
            return Ok(Visit::Keep);
        }
        (inputs[0], inputs[1]) =
            (scaled(b, inputs[0], coding.scale.recip())?, b.number(DType::F32, 1.0)?);
        Ok(Visit::Replace(vec![b.op(op.clone(), &inputs)?]))
    })
}

fn scaled(b: &mut Builder, x: Value, factor: f32) -> Result<Value> {
    let factor = b.number(DType::F32, factor.into())?;
    b.op(ops::Mul, &[x, factor])
}

/// Whether `value` is what a layer's operators have made of dequantised codes.
fn is_of_a_layer(flow: &Dataflow<'_>, value: Value, steps: usize) -> bool {
    let Some(node) = flow.node_of(value).filter(|_| steps > 0) else { return false };
    matches!(node.kind(), NodeKind::Op(op) if LAYER_OPERATORS.contains(&op.name()))
        && node
            .inputs()
            .iter()
            .any(|&x| dequantisation(flow, x).is_some() || is_of_a_layer(flow, x, steps - 1))
}
