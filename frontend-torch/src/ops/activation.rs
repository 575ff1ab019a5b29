//! Activation functions, softmax and dropout.

use tensmith_ir::{Builder, DType, Error, Op, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, ReduceKind};

use super::{Output, Row, along, many, one, view, views};
use crate::node::Node;
use crate::number::Number;
use crate::promote::{Operand, Rule};
use crate::scalars;

pub(super) const ROWS: &[Row] = &[
    plain!("relu", ops::Relu, 1),
    float!("sigmoid special_expit", ops::Sigmoid, 1),
    float!("log_sigmoid log_sigmoid_forward", ops::LogSigmoid, 1),
    float!("silu", ops::Silu, 1),
    float!("mish", ops::Mish, 1),
    float!("selu", ops::Selu::SELF_NORMALIZING, 1),
    float!("hardswish", ops::HardSwish, 1),
    float!("hardsigmoid", ops::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }, 1),
    one("gelu", |b, n| match n.choice("approximate", &[("none", false), ("tanh", true)])? {
        false => b.op(ops::Gelu, &[n.input()?]),
        true => b.op(ops::GeluTanh, &[n.input()?]),
    }),
    one("relu6", |b, n| clamp(b, n.input()?, [Number::Float(0.0), Number::Float(6.0)])),
    one("hardtanh", |b, n| {
        let dtype = b.dtype(n.input()?)?;
        let [low, high] = ["min_val", "max_val"].map(|name| {
            // Unlike `clamp`, it keeps integers, and so drops a bound's fraction.
            let bound = match n.get(name)? {
                Number::Float(bound) if dtype.is_int() && bound.abs() < i64::MAX as f64 => {
                    Number::Int((bound as i64).into())
                }
                bound => bound,
            };
            scalars::bound(b, n, name, bound, dtype)
        });
        clamp(b, n.input()?, [low?, high?])
    }),
    one("leaky_relu", |b, n| match n.get::<f64>("negative_slope") {
        Ok(alpha) if alpha.is_finite() => b.op(ops::LeakyRelu { alpha }, &[n.input()?]),
        // PyTorch scales a zero too, which an infinite slope makes NaN.
        _ => Rule::Float.map(b, n, n.first()?, |[x, slope]| x.gt(0).select(x, x * slope)),
    }),
    one("rrelu", |b, n| {
        inference_only(n.get("training")?)?;
        let alpha = (n.get::<f64>("lower")? + n.get::<f64>("upper")?) / 2.0;
        b.op(ops::LeakyRelu { alpha }, &[n.input()?])
    }),
    one("prelu _prelu_kernel", |b, n| {
        let [x, mut slope] = n.first()?;
        if n.name == "prelu" {
            let mut dims = vec![1.into(); b.rank(x)?.saturating_sub(1)];
            dims.iter_mut().take(1).for_each(|channels| *channels = (-1).into());
            slope = ops::reshape(b, slope, &dims)?;
        }
        b.op(ops::PRelu, &[x, slope])
    }),
    one("celu", |b, n| b.op(ops::Celu { alpha: n.get("alpha")? }, &[n.input()?])),
    one("elu", |b, n| match (n.get("alpha")?, n.get("scale")?, n.get::<f64>("input_scale")?) {
        (alpha, 1.0, 1.0) => b.op(ops::Elu { alpha }, &[n.input()?]),
        (alpha, scale, inner) => Rule::Float
            .map(b, n, n.first()?, |[x]| x.gt(0).select(x, (x * inner).expm1() * alpha) * scale),
    }),
    one("softplus", |b, n| {
        Rule::Float.map(b, n, n.first()?, |[x, beta, threshold]| {
            (x * beta).gt(threshold).select(x, (x * beta).exp().log1p() / beta)
        })
    }),
    one("hardshrink", |b, n| {
        Rule::Exact.map(b, n, n.first()?, |[x, width]| x.abs().le(width).select(x.like(0), x))
    }),
    one("softshrink", |b, n| {
        Rule::Exact.map(b, n, n.first()?, |[x, width]| x - x.max(-width).min(width))
    }),
    one("threshold", |b, n| {
        let dtype = b.dtype(n.input()?)?;
        let limit =
            n.get::<Number>("threshold")?.tensor(b, tensmith_ir::scalar::compute_type(dtype))?;
        let value = n.get::<Number>("value")?.tensor(b, dtype)?;
        ops::map(b, &[n.input()?, limit, value], |_, v| v[0].widen().le(v[1]).select(v[2], v[0]))
    }),
    one("glu", |b, n| {
        let (x, axis) = (n.input()?, n.axis(b, "dim", n.input()?)?);
        let half = dims_of_ranks(b, x, 1..)?[axis] / 2;
        let halves = ops::split(b, x, axis, &[half, half])?;
        ops::map_wide(b, &halves, |_, v| v[0] * (1.0 / (1.0 + (-v[1]).exp())))
    }),
    many("softmax _softmax special_softmax", |b, n| softmax(b, n, |axis| ops::Softmax { axis })),
    many("log_softmax _log_softmax special_log_softmax", |b, n| {
        softmax(b, n, |axis| ops::LogSoftmax { axis })
    }),
    // Like attention, it gives zeros for a row that is masked out.
    many("_safe_softmax", |b, n| {
        along(b, n, |b, x, axis| {
            let x = ops::cast(b, x, n.get_or("dtype", b.dtype(x)?)?)?;
            let weights = b.op(ops::Softmax { axis }, &[x])?;
            let largest = ops::reduce(b, ReduceKind::Max, x, &[axis], true)?;
            let kept = ops::map(b, &[weights, largest], |_, v| {
                v[1].ne(f64::NEG_INFINITY).select(v[0], 0.0)
            });
            Ok(vec![kept?])
        })
    }),
    views("dropout", |b, n| match dropped(b, n)? {
        Some([kept, _]) => Ok(vec![Output::Fresh(kept)]),
        None => Ok(vec![Output::View(n.at(0)?, Vec::new())]),
    }),
    many("native_dropout", |b, n| match dropped(b, n)? {
        Some(results) => Ok(results.into()),
        None => Ok(vec![n.input()?, ops::fill(b, DType::Bool, 1.0, &b.dims(n.input()?)?)?]),
    }),
    view("alpha_dropout feature_dropout feature_alpha_dropout", |_, n| {
        inference_only(n.get::<bool>("train")? & (n.get::<f64>("p")? != 0.0)).map(|()| Vec::new())
    }),
];

/// The input after dropout and which elements were kept, unless nothing is dropped.
fn dropped(b: &mut Builder, n: &Node<'_, '_>) -> Result<Option<[Value; 2]>> {
    let (is_training, ratio) = (n.get_or("train", true)?, n.get::<f64>("p")?);
    let x = n.input()?;
    if !is_training || ratio == 0.0 {
        return Ok(None);
    }
    let ratio = b.number(DType::F64, ratio)?;
    ops::dropout(b, None, x, ratio).map(Some)
}

/// Refuses an operator that would draw random numbers because the model is being trained.
pub(super) fn inference_only(draws: bool) -> Result<()> {
    if draws {
        return Err(Error::unsupported("it is random, because the model is in training mode")
            .with_remedy("in the model's source, call `model.eval()` before exporting"));
    }
    Ok(())
}

fn clamp(b: &mut Builder, x: Value, bounds: [Number; 2]) -> Result<Value> {
    let dtype = b.dtype(x)?;
    let [low, high] = bounds.map(|bound| Operand::Number(bound).tensor(b, dtype));
    b.op(ops::Clamp, &[x, low?, high?])
}

fn softmax<T: Op>(b: &mut Builder, n: &Node<'_, '_>, op: fn(usize) -> T) -> Result<Vec<Value>> {
    along(b, n, |b, x, axis| {
        let own = if n.get_or("half_to_float", false)? { DType::F32 } else { b.dtype(x)? };
        let x = ops::cast(b, x, n.get_or("dtype", own)?)?;
        Ok(vec![b.op(op(axis), &[x])?])
    })
}
