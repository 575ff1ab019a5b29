//! Loss functions.

use std::f64::consts::TAU;

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, LossReduction, ReduceKind};

use super::image::numbered;
use super::math::x_log_y;
use super::vector_norm::distance;
use super::{Row, one, reduce, with_rank};
use crate::node::Node;
use crate::number::Number;
use crate::promote::{Operand, Rule};

const ONE: Operand = Operand::Number(Number::Float(1.0));

pub(super) const ROWS: &[Row] = &[
    one("l1_loss", |b, n| loss(b, n, n.first()?, |[x, y]| (x - y).abs())),
    one("mse_loss", |b, n| loss(b, n, n.first()?, |[x, y]| (x - y) * (x - y))),
    one("smooth_l1_loss", |b, n| {
        loss(b, n, [n.at(0)?, n.at(1)?, n.get("beta")?], |[x, y, beta]| {
            let gap = (x - y).abs();
            gap.lt(beta).select(gap * gap * 0.5 / beta, gap - beta * 0.5)
        })
    }),
    one("huber_loss", |b, n| {
        loss(b, n, [n.at(0)?, n.at(1)?, n.get("delta")?], |[x, y, delta]| {
            let gap = (x - y).abs();
            gap.lt(delta).select(gap * gap * 0.5, delta * (gap - delta * 0.5))
        })
    }),
    one("soft_margin_loss", |b, n| loss(b, n, n.first()?, |[x, y]| (-x * y).exp().log1p())),
    one("hinge_embedding_loss", |b, n| {
        loss(b, n, n.first()?, |[x, y, margin]| {
            y.ne(1).select((margin - x).max(0), 0.0) + y.ne(-1).select(x, 0.0)
        })
    }),
    one("margin_ranking_loss", |b, n| {
        loss(b, n, n.first()?, |[x, other, y, margin]| (-y * (x - other) + margin).max(0))
    }),
    one("kl_div", |b, n| match n.get("log_target")? {
        true => loss(b, n, n.first()?, |[x, y]| y.exp() * (y - x)),
        false => loss(b, n, n.first()?, |[x, y]| x_log_y(y, y) - y * x),
    }),
    one("poisson_nll_loss", |b, n| {
        let (is_log, is_full, epsilon) =
            (n.get("log_input")?, n.get("full")?, n.get::<f64>("eps")?);
        loss(b, n, n.first()?, |[x, y]| {
            let loss = if is_log { x.exp() - y * x } else { x - y * (x + epsilon).log() };
            let stirling = y * y.log() - y + (y * TAU).log() * 0.5;
            if is_full { loss + y.le(1).select(y.like(0), stirling) } else { loss }
        })
    }),
    one("binary_cross_entropy", |b, n| {
        loss(b, n, [n.at(0)?, n.at(1)?, n.get_or("weight", ONE)?], |[x, y, weight]| {
            let x = x.checked(x.ge(0) & x.le(1), tensmith_ir::scalar::Fault::InvalidValue);
            ((y - 1.0) * (-x).log1p().max(-100) - y * x.log().max(-100)) * weight
        })
    }),
    one("binary_cross_entropy_with_logits", |b, n| {
        let operands = [n.at(0)?, n.at(1)?, n.get_or("weight", ONE)?, n.get_or("pos_weight", ONE)?];
        loss(b, n, operands, |[x, y, weight, positive]| {
            let log_sigmoid = x.min(0) - (-x.abs()).exp().log1p();
            ((1.0 - y) * x - ((positive - 1.0) * y + 1.0) * log_sigmoid) * weight
        })
    }),
    one("cosine_embedding_loss", |b, n| {
        let [x, other] = n.first::<Operand, 2>()?;
        let [both, own, others] = [[x, other], [x, x], [other, other]].map(|pair| {
            let products = Rule::Float.op(b, n, ops::Mul, &pair)?;
            ops::reduce(b, ReduceKind::Sum, products, &[-1], false).map(Operand::Tensor)
        });
        loss(b, n, [both?, own?, others?, n.at(2)?, n.at(3)?], |[both, own, others, y, margin]| {
            let cosine = both / ((own + 1e-12) * (others + 1e-12)).sqrt();
            y.eq(1).select(1.0 - cosine, y.eq(-1).select((cosine - margin).max(0), 0.0))
        })
    }),
    one("triplet_margin_loss", |b, n| {
        let ([anchor, near, far], p, epsilon) = (n.first()?, n.get("p")?, n.get("eps")?);
        let other = if n.get("swap")? { near } else { anchor };
        let [near, far, other] = [[anchor, near], [anchor, far], [other, far]]
            .map(|pair| distance(b, n, pair, p, epsilon, false).map(Operand::Tensor));
        loss(b, n, [near?, far?, other?, n.get("margin")?], |[near, far, other, margin]| {
            (margin + near - far.min(other)).max(0)
        })
    }),
    one("multi_margin_loss", multi_margin),
    one("nll_loss nll_loss2d nll_loss_nd", |b, n| likelihood(b, n, n.input()?)),
    one("cross_entropy_loss", cross_entropy),
];

fn reduction(n: &Node<'_, '_>) -> Result<LossReduction> {
    numbered(n, "reduction", [LossReduction::None, LossReduction::Mean, LossReduction::Sum])
}

fn combined(b: &mut Builder, n: &Node<'_, '_>, losses: Value) -> Result<Value> {
    match reduction(n)? {
        LossReduction::Mean => reduce::all_axes(b, ReduceKind::Mean, losses),
        LossReduction::Sum => reduce::all_axes(b, ReduceKind::Sum, losses),
        _ => Ok(losses),
    }
}

fn loss<const N: usize>(
    b: &mut Builder,
    n: &Node<'_, '_>,
    operands: [Operand; N],
    formula: impl for<'s> FnOnce([Scalar<'s>; N]) -> Scalar<'s>,
) -> Result<Value> {
    Rule::Float.map(b, n, operands, formula).and_then(|losses| combined(b, n, losses))
}

/// The negative log-likelihood of the targets. One sample may come without a batch axis.
fn likelihood(b: &mut Builder, n: &Node<'_, '_>, logs: Value) -> Result<Value> {
    let op = ops::NegativeLogLikelihood {
        reduction: reduction(n)?,
        ignored: Some(n.get("ignore_index")?),
    };
    let inputs = [Some(with_rank(b, logs, 2)?), Some(with_rank(b, n.at(1)?, 1)?), n.get("weight")?];
    let losses = b.op(op, &inputs.into_iter().flatten().collect::<Vec<_>>())?;
    if b.rank(logs)? == 1 { b.reshape(losses, &[]) } else { Ok(losses) }
}

fn cross_entropy(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let ([x, target], smoothing) = (n.first()?, n.get::<f64>("label_smoothing")?);
    let (dims, dtype) = (dims_of_ranks(b, x, 1..)?, b.dtype(x)?);
    let axis = usize::from(dims.len() > 1);
    let logs = b.op(ops::LogSoftmax { axis }, &[x])?;
    let are_classes = !b.dtype(target)?.is_float();
    if are_classes && smoothing == 0.0 {
        return likelihood(b, n, logs);
    }
    // Each sample has a distribution over the classes: the target's, mixed with a uniform one.
    let weights = n
        .get::<Option<Value>>("weight")?
        .map_or_else(|| ops::fill(b, dtype, 1.0, &[dims[axis]]), Ok)?;
    let (weights, ignored) = (b.reshape(weights, &[dims[axis]])?, n.get::<i64>("ignore_index")?);
    let samples = [&dims[..axis], &dims[axis + 1..]].concat();
    let target = b.reshape(target, if are_classes { &samples } else { &dims })?;
    let terms = b.compute_unchecked(&dims, |k, i| {
        let (log, weight) = (k.load(logs, i).widen(), k.load(weights, &[i[axis]]).widen());
        let uniform = smoothing / k.index(dims[axis]).cast(log.dtype());
        let term = |share: Scalar<'_>| {
            -log * weight * (k.scalar(share.id()).cast(log.dtype()) * (1.0 - smoothing) + uniform)
        };
        if !are_classes {
            return term(k.load(target, i));
        }
        let class = k.load(target, &[&i[..axis], &i[axis + 1..]].concat()).cast(DType::I64);
        class.ne(ignored).select(term(class.eq(k.index(i[axis]))), 0.0)
    })?;
    let losses = ops::reduce(b, ReduceKind::Sum, terms, &[axis], false)?;
    if !are_classes || reduction(n)? != LossReduction::Mean {
        return combined(b, n, losses).and_then(|loss| ops::cast(b, loss, dtype));
    }
    let weight = b.reduce_unchecked(Reduction::Sum, &[], &samples, |k, _, r| {
        let class = k.load(target, r).cast(DType::I64);
        let at = k.checked_index(class.ne(ignored).select(class, 0), dims[axis]);
        class.ne(ignored).select(k.load(weights, &[at]).widen(), 0.0)
    })?;
    let total = reduce::all_axes(b, ReduceKind::Sum, losses)?;
    ops::map(b, &[total, weight], |_, v| (v[0] / v[1]).cast(dtype))
}

fn multi_margin(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (x, p, margin) =
        (with_rank(b, n.input()?, 2)?, n.get::<f64>("p")?, n.get::<f64>("margin")?);
    let (dims, dtype): (Vec<Expr>, _) = (dims_of_ranks(b, x, 2..=2)?, b.dtype(x)?);
    let target = b.reshape(n.at(1)?, &dims[..1])?;
    let weights = n
        .get::<Option<Value>>("weight")?
        .map_or_else(|| ops::fill(b, dtype, 1.0, &dims[1..]), Ok)?;
    let weights = b.reshape(weights, &dims[1..])?;
    let losses = b.reduce_unchecked(Reduction::Sum, &dims[..1], &dims[1..], |k, i, r| {
        let class = k.checked_index(k.load(target, i), dims[1]);
        let excess =
            (margin - k.load(x, &[i[0], class]).widen() + k.load(x, &[i[0], r[0]]).widen()).max(0);
        let term = ops::power(excess, p) * k.load(weights, &[class]).widen();
        k.condition(class.differs(r[0])).select(term / k.index(dims[1]).cast(term.dtype()), 0.0)
    })?;
    let losses = b.reshape(losses, &b.dims(n.at(1)?)?)?;
    combined(b, n, losses).and_then(|loss| ops::cast(b, loss, dtype))
}
