//! Random numbers. They have PyTorch's distributions, but not its sequence, and differ each run.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::create::new_dims;
use super::{Row, one, stretched};
use crate::node::Node;
use crate::promote::Operand;

pub(super) const ROWS: &[Row] = &[
    one("rand rand_like uniform", |b, n| {
        let range = [n.get_or("from", 0.0)?, n.get_or("to", 1.0)?];
        ops::random_uniform(b, None, n.result_dtype()?, &new_dims(b, n)?, range)
    }),
    one("randn randn_like", |b, n| {
        ops::random_normal(b, None, n.result_dtype()?, &new_dims(b, n)?, 0.0, 1.0)
    }),
    one("normal normal_functional", normal),
    one("randint randint_like", |b, n| {
        let (low, high) = (n.get_or::<Expr>("low", 0.into())?, n.get::<Expr>("high")?);
        let (dtype, units) = (
            n.result_dtype()?,
            ops::random_uniform(b, None, DType::F64, &new_dims(b, n)?, [0.0, 1.0])?,
        );
        ops::map(b, &[units], |k, unit| {
            let offset = (unit[0] * k.index(high - low).cast(DType::F64)).cast(DType::I64);
            (offset + k.index(low)).min(k.index(high - 1)).cast(dtype)
        })
    }),
    one("randperm", |b, n| {
        let keys = ops::random_uniform(b, None, DType::F64, &[n.get("n")?], [0.0, 1.0])?;
        let (_, order) = ops::sort(b, keys, 0, false)?;
        ops::cast(b, order, n.result_dtype()?)
    }),
    one("bernoulli", |b, n| {
        let (x, chances) = (n.input()?, n.get_or::<Operand>("p", n.at(0)?)?.tensor(b, DType::F64)?);
        let chances = stretched(b, chances, &b.dims(x)?)?;
        ops::bernoulli(b, None, chances).and_then(|drawn| ops::cast(b, drawn, b.dtype(x)?))
    }),
];

fn normal(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let dtype = n.result_dtype()?;
    let (mean, deviation) =
        (n.get::<Operand>("mean")?.tensor(b, dtype)?, n.get::<Operand>("std")?.tensor(b, dtype)?);
    let dims = match n.has("self") || n.has("size") {
        true => new_dims(b, n)?,
        false => ops::broadcast_dims(b, &b.dims(mean)?, &b.dims(deviation)?)?,
    };
    let standard = ops::random_normal(b, None, dtype, &dims, 0.0, 1.0)?;
    ops::map_wide(b, &[standard, deviation, mean], |_, v| v[0] * v[1] + v[2])
}
