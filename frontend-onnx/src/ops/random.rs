//! Random numbers and dropout.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Bernoulli", 15, |b, n| {
        let probabilities = n.input(0)?;
        let draws = ops::bernoulli(b, seed(n)?, probabilities)?;
        Ok(vec![ops::cast(b, draws, n.get_or("dtype", b.dtype(probabilities)?)?)?])
    }),
    row("Dropout", 1, dropout),
    row("Multinomial", 7, |b, n| {
        let count = n.get_or::<i64>("sample_size", 1)?.into();
        let classes = ops::multinomial(b, seed(n)?, n.input(0)?, count)?;
        Ok(vec![ops::cast(b, classes, n.get_or("dtype", DType::I32)?)?])
    }),
    row("RandomNormal", 1, |b, n| normal(b, n, declared(n)?)),
    row("RandomNormalLike", 1, |b, n| normal(b, n, like_input(b, n)?)),
    row("RandomUniform", 1, |b, n| uniform(b, n, declared(n)?)),
    row("RandomUniformLike", 1, |b, n| uniform(b, n, like_input(b, n)?)),
];

type Form = (DType, Vec<Expr>);

fn seed(n: &Node<'_>) -> Result<Option<u64>> {
    Ok(n.get("seed")?.map(f64::to_bits))
}

fn declared(n: &Node<'_>) -> Result<Form> {
    Ok((n.get_or("dtype", DType::F32)?, n.required("shape")?))
}

fn like_input(b: &Builder, n: &Node<'_>) -> Result<Form> {
    let x = n.input(0)?;
    Ok((n.get_or("dtype", b.dtype(x)?)?, b.dims(x)?))
}

fn normal(b: &mut Builder, n: &Node<'_>, (dtype, dims): Form) -> Result<Vec<Value>> {
    let (mean, deviation) = (n.float("mean", 0.0)?, n.float("scale", 1.0)?);
    Ok(vec![ops::random_normal(b, seed(n)?, dtype, &dims, mean, deviation)?])
}

fn uniform(b: &mut Builder, n: &Node<'_>, (dtype, dims): Form) -> Result<Vec<Value>> {
    let range = [n.float("low", 0.0)?, n.float("high", 1.0)?];
    Ok(vec![ops::random_uniform(b, seed(n)?, dtype, &dims, range)?])
}

fn dropout(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (ratio, is_training) = if n.opset < 12 {
        let is_training = n.opset < 7 && !n.get_or("is_test", false)?;
        (b.number(DType::F32, n.float("ratio", 0.5)?)?, is_training.into())
    } else {
        let ratio = n.optional_input(1).map_or_else(|| b.number(DType::F32, 0.5), Ok)?;
        (ratio, n.optional_input(2).map_or(Ok(false.into()), |mode| b.read_condition(mode))?)
    };
    let seed = n.get::<i64>("seed")?.map(i64::cast_unsigned);
    let mut results = b.branch(is_training, &mut |b, is_training| match is_training {
        true => Ok(ops::dropout(b, seed, x, ratio)?.into()),
        false => Ok(vec![x, ops::fill(b, DType::Bool, 1.0, &b.dims(x)?)?]),
    })?;
    if n.opset < 10 {
        results[1] = ops::cast(b, results[1], b.dtype(x)?)?;
    }
    Ok(results)
}
